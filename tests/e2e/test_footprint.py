"""What torchtriage keeps on disk and in memory, and how often it runs the toolchain."""

import os
import subprocess

import pytest
from harness import PYTHON, ROOT, shared_cache, triage, write_program

# Its weights are too many to copy, and its backend adds 1 to the result if asked to.
HEAVY = """
    import resource, sys, torch

    def backend(graph, inputs):
        wrong = sys.argv[1] == "wrong"
        return lambda *arguments: [result + wrong for result in graph.forward(*arguments)]

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10

    model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(20))).requires_grad_(False)
    weights, x = sum(weight.nbytes for weight in model.parameters()), torch.randn(2, 2048)
    expected = model(x)
    torch.compile(torch.sin, backend="eager")(x)
    before = peak()
    torch.compile(model, backend=backend)(x)
    print("copied:", peak() - before > weights, "changed:", not torch.equal(model(x), expected))
"""


def test_large_weights_are_checked_in_place_and_never_stored(tmp_path):
    command = write_program(tmp_path, HEAVY)
    healthy = triage(tmp_path, [*command, "right"], "--check-results", out="healthy")
    assert (healthy.process.returncode, healthy.report["notes"]) == (0, [])
    assert "copied: False changed: False" in healthy.process.stdout

    wrong = triage(tmp_path, [*command, "wrong"], "--check-results", "--no-minimize")
    assert wrong.failure["class"] == "wrong_result"
    assert "changed: False" in wrong.process.stdout
    assert sum(file.stat().st_size for file in wrong.out.rglob("*.pt")) < 1 << 20


def test_weights_are_fetched_when_made_up_ones_will_not_do(tmp_path):
    program = """
        import torch

        def backend(graph, inputs):
            def run(*arguments):
                wrong = any((argument == 41.5).any() for argument in arguments)
                return [result + 1000 * wrong for result in graph.forward(*arguments)]

            return run

        model = torch.nn.Linear(600, 600, bias=False).requires_grad_(False)
        model.weight[17, 400] = 41.5
        torch.compile(model, backend=backend)(torch.ones(2, 600))
    """
    run = triage(tmp_path, write_program(tmp_path, program), "--check-results", "--jobs", "4")
    assert (run.out / "state/weights").is_dir()
    assert run.failure["repro"]["form"] == "dynamo" and "torch.tensor(" in run.code()
    assert not list(run.out.rglob("*.pt"))


def test_a_healthy_program_writes_nothing_more_after_its_first_steps(tmp_path):
    program = """
        import pathlib, torch

        model = torch.compile(torch.nn.Linear(8, 8), backend="aot_eager")
        for step in range(300):
            model(torch.randn(4, 8)).sum().backward()
            if step in (2, 299):
                print(sum(file.stat().st_size for file in pathlib.Path("out/state").rglob("*") if file.is_file()))
    """
    run = triage(tmp_path, write_program(tmp_path, program))
    early, late = map(int, run.process.stdout.split()[:2])
    assert 0 < early == late
    assert not (run.out / "state").exists()


def test_a_library_is_built_unless_a_trial_or_the_job_has_just_built_it(tmp_path):
    program = """
        import os, pathlib, sys, time, types

        class CppBuilder:
            def __init__(self, folder, letter):
                pathlib.Path(folder).mkdir(exist_ok=True)
                self.file = pathlib.Path(folder, "c" + letter * 51 + ".main.so")

            def get_target_file_path(self):
                return str(self.file)

            def build(self):
                print(self.file.name[1], end="")
                if self.file.name[1] == "x":
                    raise SystemError
                self.file.write_text(self.file.name[1])

        sys.modules["torch._inductor.cpp_builder"] = types.SimpleNamespace(CppBuilder=CppBuilder)
        from torchtriage_agent.compat_toolchain import share_libraries

        # Of the job's libraries, one is from before the job and one is still being written.
        for letter in "jow":
            library = pathlib.Path("job", letter * 2, "c" + letter * 51 + ".main.so")
            library.parent.mkdir(parents=True)
            library.write_text(letter)
            if letter == "o":
                os.utime(library, (0, 0))
            if letter == "w":
                library.with_name(library.stem + "_CxxBuild").mkdir()

        share_libraries(".", "job", time.time() - 600)
        for folder in ("first", "second"):
            for letter in "abjowx":
                builder = CppBuilder(folder, letter)
                try:
                    builder.build()
                except SystemError:
                    continue
                assert builder.file.read_text() == letter
    """
    environment = {"PYTHONPATH": str(ROOT / "src/agent"), "PYTHONDONTWRITEBYTECODE": "1"}
    _, script = write_program(tmp_path, program)
    run = subprocess.run([PYTHON, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("abowxx", "")


def test_a_kernel_is_linked_without_pytorchs_libraries_and_still_names_them(tmp_path):
    program = """
        import pathlib, subprocess, sys, types

        LIBRARY = "c" + "k" * 51 + ".main.so"

        class CppBuilder:
            _compiler = "g++"

            def get_target_file_path(self):
                return LIBRARY

            def get_command_line(self):
                return f"g++ -shared -xc++ /dev/null -o {LIBRARY} -ltorch -ltorch_cpu -ltorch_python"

            def build(self):
                subprocess.run(self.get_command_line(), shell=True, check=True)

        sys.modules["torch._inductor.cpp_builder"] = types.SimpleNamespace(CppBuilder=CppBuilder)
        from torchtriage_agent.compat_toolchain import share_libraries

        pathlib.Path("kept").mkdir()
        share_libraries("kept", "job", 0)
        CppBuilder().build()
        assert b"\\0libtorch_cpu.so\\0" in pathlib.Path(LIBRARY).read_bytes()
    """
    environment = {"PYTHONPATH": str(ROOT / "src/agent"), "PYTHONDONTWRITEBYTECODE": "1", "PATH": os.environ["PATH"]}
    _, script = write_program(tmp_path, program)
    subprocess.run([PYTHON, script], cwd=tmp_path, env=environment, check=True)


@pytest.mark.oldest
def test_kernels_can_be_built_in_the_background_or_left_out(tmp_path):
    program = """
        import torch, torch._inductor.compile_fx
        from torchtriage_agent import compat_kernels

        def f(x):
            return (x.sin() @ x).cos()

        x = torch.rand(3, 3)
        before = x.clone()
        compat_kernels.build_at_once(2)
        torch.testing.assert_close(torch.compile(f)(x), f(x))

        compat_kernels.skip()
        assert torch.compile(lambda x: (x.exp() @ x) + x.tan().sum())(x).count_nonzero() == 0
        assert torch.equal(x, before)

        if hasattr(torch._inductor, "aoti_compile_and_package"):
            torch._inductor.aoti_compile_and_package(torch.export.export(torch.nn.Tanh(), (x,)))
            raise AssertionError("a package was built")
    """
    agent = {"PYTHONPATH": str(ROOT / "src/agent"), "PYTHONDONTWRITEBYTECODE": "1"}
    environment = {**os.environ, **shared_cache(tmp_path), **agent, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    subprocess.run(write_program(tmp_path, program), cwd=tmp_path, env=environment, check=True)


def test_a_trial_that_dies_with_the_lock_of_the_progress_bars_blocks_no_other(tmp_path):
    program = """
        import os, tqdm
        from torchtriage_agent.worker import fork

        tqdm.tqdm.get_lock()
        for _ in range(2):
            if fork() == 0:
                tqdm.tqdm.get_lock().acquire()
                os._exit(0)
            assert os.wait()[1] == 0
    """
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "src/agent"), "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run(write_program(tmp_path, program), cwd=tmp_path, env=environment, check=True, timeout=120)
