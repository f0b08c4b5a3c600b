"""Crashes, hangs and failures that do not show every time."""

import subprocess

from harness import PLANTED, PYTHON, ROOT, triage, write_program

FLAKY = """
import random

def guilty(graph, inputs):
    return calls(graph, "erf") and random.Random(f"{seed} {torch.initial_seed()} {graph.code}").random() < 1 / 3

def model(x):
    for _ in range(3):
        x = (x.sin() + 1).relu() * 2
    return x.erf().cos().sum()

torch.compile(model, backend=backend)(torch.ones(4))
"""


def test_a_crash_that_needs_the_data_of_a_later_call(tmp_path):
    program = """
        import ctypes, torch

        def log(x):
            return ctypes.string_at(0) if (x == 7).any() else x.log()

        def backend(graph, inputs):
            for node in graph.graph.find_nodes(op="call_method", target="log"):
                node.op, node.target = "call_function", log
            graph.recompile()
            return graph.forward

        compiled = torch.compile(lambda x: (x * 2 + 1).log().sum(), backend=backend)
        for step in range(5):
            compiled(torch.full((100,), float(step)))
    """
    result = triage(tmp_path, write_program(tmp_path, program))
    assert result.verdict == ("runtime_crash", "compiler", "forward")
    assert "SIGSEGV" in result.failure["message"]
    assert [frame["function"] for frame in result.failure["stack"]][-2:] == ["log", "string_at"]
    assert result.failure["repro"]["ops"] == ["log"] and "torch.tensor([7.0" in result.code()
    assert result.run_repro().returncode == -11


def test_a_hang_becomes_a_loop_that_stops_itself(tmp_path):
    program = """
        import time, torch

        def backend(graph, inputs):
            time.sleep(2 ** len(graph.graph.find_nodes(op="call_method", target="sin")) / 200)
            return graph.forward

        def model(x):
            x = x.exp()
            for _ in range(24):
                x = x.sin() + 1
            return x.sum()

        torch.compile(model, backend=backend)(torch.ones(4))
    """
    result = triage(tmp_path, write_program(tmp_path, program), "--timeout", "35")
    assert result.verdict == ("compile_hang", "compiler", "forward")
    assert result.failure["cause"]["kind"] == "growth"
    assert "for _ in range(" in result.code() and result.failure["repro"]["ops"] == ["sin"]
    assert "signal.alarm(30)" in result.code() and "in backend" in (result.out / "repro.log").read_text()


def test_a_slow_program_is_no_hang(tmp_path):
    program = """
        import time, torch

        torch.compile(torch.sin, backend="eager")(torch.ones(2))
        time.sleep(600)
    """
    failure = triage(tmp_path, write_program(tmp_path, program), "--timeout", "35").failure
    assert (failure["class"], failure["user_line"]["code"]) == ("timeout", "time.sleep(600)")


def test_a_failure_that_shows_one_run_in_three(tmp_path):
    result = triage(tmp_path, write_program(tmp_path, PLANTED, "seed = 0", FLAKY), "--attempts", "40")
    assert result.failure["repro"]["ops"] == ["erf"] and result.statements() < 20
    flaky = result.failure["flaky"]
    assert 0 < flaky["failed"] < flaky["runs"]
    assert f"fails {flaky['failed']} of {flaky['runs']} runs" in result.process.stdout


def test_a_sample_that_faulthandler_gave_up_on_gets_the_whole_stack(tmp_path):
    program = """
        import faulthandler, os, signal
        from torchtriage_agent import sampling

        file = os.open("samples", os.O_RDWR | os.O_CREAT)
        sampling.on_signal(signal.SIGURG, file)
        faulthandler.unregister(signal.SIGURG)

        def sample_after(dump):
            os.write(file, dump)
            signal.raise_signal(signal.SIGURG)

        sample_after(b"whole\\n")
        sample_after(b"  <invalid frame>\\n")
    """
    _, script = write_program(tmp_path, program)
    environment = {"PYTHONPATH": str(ROOT / "src/agent"), "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([PYTHON, script], cwd=tmp_path, env=environment, check=True)
    last_words = [line.split()[-1] for line in (tmp_path / "samples").read_text().splitlines()]
    assert last_words == ["whole", "frame>", "sample_after", "<module>"]
