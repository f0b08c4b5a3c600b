"""Failures of the real compiler stack."""

import re
import shlex

import pytest
from harness import PYTHON, ROOT, tool, triage, write_program


def test_a_real_bug_becomes_a_short_repro_that_stands_alone(tmp_path):
    result = triage(tmp_path, [PYTHON, ROOT / "samples/inductor_error.py"])
    assert result.verdict == ("inductor_error", "compiler", "forward")
    assert result.failure["first_failing_backend"] == "inductor"
    assert any("high =" in line["code"] for line in result.failure["repro"]["origins"])
    assert result.statements() <= 10
    assert "to view Float as ComplexFloat" in result.run_repro().stderr
    assert "return" in result.process.stdout and "\033" not in result.process.stdout + result.process.stderr


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """Several faults in one run, so that Inductor starts up once for all of them."""
    program = """
        import torch, torch._inductor.config
        from torch import nn

        def test_kernel():
            layers = [layer for act in (nn.Tanh(), nn.ReLU(), nn.Tanh()) for layer in (nn.Linear(8, 8), act)]
            with torch._inductor.config.patch({"cpp.inject_relu_bug_TESTING_ONLY": "runtime_error"}):
                torch.compile(nn.Sequential(*layers))(torch.randn(4, 8))

        def check(graph):
            if any(node.target is torch.ops.aten.cos.default for node in graph.nodes):
                raise NotImplementedError("planted fault")

        def test_backward():
            x = torch.randn(4, requires_grad=True)
            with torch._inductor.config.patch(post_grad_custom_pre_pass=check):
                torch.compile(lambda x: (x + 1).sin() * 2)(x).sum().backward()

        def test_opaque():
            opaque = torch.compiler.allow_in_graph(lambda x: x.relu().abs())
            with torch._inductor.config.patch({"cpp.inject_relu_bug_TESTING_ONLY": "compile_error"}):
                torch.compile(lambda x: opaque(x + 1))(torch.randn(4))

        def test_accuracy():
            f, x = lambda x: x.exp().relu().sum(0), torch.randn(3, 4)
            with torch._inductor.config.patch({"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}):
                torch.testing.assert_close(torch.compile(f)(x), f(x))
    """
    folder = tmp_path_factory.mktemp("suite")
    write_program(folder, program, name="test_suite.py")
    return triage(folder, [PYTHON, "-m", "pytest", "-q", "test_suite.py"], cpp=True)


def test_a_kernel_that_throws_is_found_in_a_deep_model(suite):
    index = suite.find("unhandled error")
    assert suite.verdict_on(index) == ("runtime_error", "compiler", "forward")
    assert suite.report["failures"][index]["reduction"]["trials"] <= 20
    assert "return F.relu(x)\n\n\nx = torch.ones(2)\ntorch.compile(f)(x)\n" in suite.code(index)


def test_a_pass_that_fails_on_the_backward_graph(suite):
    index = suite.find("planted fault")
    assert suite.verdict_on(index) == ("inductor_error", "compiler", "backward")
    assert "return x.sin()" in suite.code(index)
    assert "torch.compile(f)(x).sum().backward()" in suite.code(index)


def test_the_aten_graph_serves_where_the_dynamo_graph_cannot_be_written(suite):
    index = suite.find("C++ compile error")
    assert suite.verdict_on(index) == ("codegen_error", "compiler", "forward")
    assert "return x.relu()" in suite.code(index)


def test_the_cpp_of_a_wrong_result_passes_once_its_kernel_is_mended(suite, tmp_path):
    index = suite.find("not close")
    assert suite.verdict_on(index) == ("wrong_result", "compiler", "forward")
    source = suite.cpp(index)
    assert len(source.splitlines()) <= 150 and "at::relu(" in source
    relu = "at::vec::clamp_min(tmp0, decltype(tmp0)(0))" if "at::vec::" in source else "tmp0 < 0 ? 0 : tmp0"
    mended, count = re.subn(r"(auto tmp1 = )tmp0 \+ .*;", rf"\1{relu};", source)
    assert count == 1, source
    assert suite.run_cpp(index, tmp_path, mended).returncode == 0


def test_the_cpp_of_a_kernel_that_throws_or_does_not_compile(suite, tmp_path):
    assert "unhandled error" in suite.cpp(suite.find("unhandled error"))
    index = suite.find("C++ compile error")
    assert "Python.h" not in suite.cpp(index) and suite.report["failures"][index]["repro"]["cpp_run"] is None
    assert "error:" in suite.run_cpp(index, tmp_path, suite.cpp(index)).stderr


def test_a_fault_in_a_python_pass_gets_no_cpp(suite):
    repro = suite.report["failures"][suite.find("planted fault")]["repro"]
    assert repro["cpp"] is None and "Python" in repro["no_cpp"]


def test_a_compiler_that_crashes(tmp_path):
    compiler = str(ROOT / "samples/crashing_cxx.sh")
    result = triage(tmp_path, [PYTHON, ROOT / "samples/codegen_segfault.py"], CXX=compiler)
    assert result.verdict == ("codegen_segfault", "compiler", "forward")
    assert "return torch.erfc(x)" in result.code()
    assert result.failure["repro"]["needs"] == ["CXX=" + shlex.quote(compiler)]


def test_pytorchs_own_minifier_launcher_is_a_target(tmp_path):
    program = """
        import torch, torch._inductor.config
        from torch._dynamo.repro.after_aot import run_repro

        torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = "compile_error"

        class Repro(torch.nn.Module):
            def forward(self, x):
                return (torch.ops.aten.relu.default(torch.ops.aten.sin.default(x)),)

        def load_args(reader):
            reader.tensor(reader.storage(None, 32), (8,), is_leaf=True)

        load_args._version = 0
        with torch.no_grad():
            run_repro(Repro(), load_args, command="minify", tracing_mode="real")
    """
    result = triage(tmp_path, write_program(tmp_path, program, name="minifier_launcher.py"))
    assert result.verdict[:2] == ("codegen_error", "compiler")
    assert "return x.relu()" in result.code()


def test_a_broken_toolchain_is_the_environment(tmp_path):
    command = write_program(tmp_path, "import torch; torch.compile(lambda x: x.sin())(torch.ones(3))")
    result = triage(tmp_path, command, CXX="/no/such/compiler")
    assert result.verdict[:2] == ("environment", "environment")
    assert result.failure["repro"] is None and result.failure["no_repro"]["step"] == "replay"


def test_doctor_names_what_is_missing_and_the_fix(tmp_path):
    done = tool("doctor", "--python", PYTHON, folder=tmp_path, env={"CXX": "/no/such/compiler", "PATH": "/usr/bin"})
    assert done.returncode == 1
    assert "ok      torch" in done.stdout and "missing compiler" in done.stdout and "fix: install" in done.stdout
    assert "ok      hooks" in done.stdout


def test_doctor_lists_a_hook_that_is_missing(tmp_path):
    program = """
        from torchtriage_agent import compat_hooks

        (hook,) = (hook for hook in compat_hooks.HOOKS if hook.purpose == "kernels")
        hook.needs.append("gone")
    """
    write_program(tmp_path, program, name="sitecustomize.py")
    environment = {"CXX": "/no/such/compiler", "PATH": "/usr/bin", "PYTHONPATH": str(tmp_path)}
    done = tool("doctor", "--python", PYTHON, folder=tmp_path, env=environment)
    assert done.returncode == 1 and re.search(r"missing hook +hooking kernels: \S+ has no gone in torch", done.stdout)
