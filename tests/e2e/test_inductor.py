"""Failures of the real compiler stack."""

from harness import PYTHON, ROOT, tool, triage, write_program


def test_a_real_bug_becomes_a_short_repro_that_stands_alone(tmp_path):
    result = triage(tmp_path, [PYTHON, ROOT / "samples/inductor_error.py"])
    assert result.verdict == ("inductor_error", "compiler", "forward")
    assert result.failure["first_failing_backend"] == "inductor"
    assert any("softmax" in line["code"] for line in result.failure["repro"]["origins"])
    assert len([line for line in result.code().splitlines() if line]) <= 10
    assert "KeyError: 'buf" in result.run_repro().stderr
    assert "return" in result.process.stdout and "\033" not in result.process.stdout + result.process.stderr


def test_a_kernel_that_throws_is_found_in_a_deep_model(tmp_path):
    program = """
        import torch, torch._inductor.config
        from torch import nn
        torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = "runtime_error"
        layers = [layer for act in (nn.Tanh(), nn.ReLU(), nn.Tanh()) for layer in (nn.Linear(8, 8), act)]
        torch.compile(nn.Sequential(*layers))(torch.randn(4, 8))
    """
    result = triage(tmp_path, write_program(tmp_path, program))
    assert result.verdict == ("runtime_error", "compiler", "forward")
    assert result.failure["reduction"]["ops_after"] == 1
    assert result.failure["reduction"]["trials"] <= 20
    assert "return F.relu(x)\n\n\nx = torch.ones(2)\ntorch.compile(f)(x)\n" in result.code()


def test_a_pass_that_fails_on_the_backward_graph(tmp_path):
    program = """
        import torch, torch._inductor.config

        def check(graph):
            if any(node.target is torch.ops.aten.cos.default for node in graph.nodes):
                raise NotImplementedError("planted fault")

        torch._inductor.config.post_grad_custom_pre_pass = check
        x = torch.randn(4, requires_grad=True)
        torch.compile(lambda x: (x + 1).sin() * 2)(x).sum().backward()
    """
    result = triage(tmp_path, write_program(tmp_path, program))
    assert result.verdict == ("inductor_error", "compiler", "backward")
    assert "return x.sin()" in result.code()
    assert "torch.compile(f)(x).sum().backward()" in result.code()


def test_the_aten_graph_serves_where_the_dynamo_graph_cannot_be_written(tmp_path):
    program = """
        import torch, torch._inductor.config
        torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = "compile_error"
        opaque = torch.compiler.allow_in_graph(lambda x: x.relu().abs())
        torch.compile(lambda x: opaque(x + 1))(torch.randn(4))
    """
    result = triage(tmp_path, write_program(tmp_path, program))
    assert result.verdict == ("codegen_error", "compiler", "forward")
    assert result.failure["repro"]["form"] == "aten"
    assert "return torch.ops.aten.relu.default(x)" in result.code()


def test_a_broken_toolchain_is_the_environment(tmp_path):
    command = write_program(tmp_path, "import torch; torch.compile(lambda x: x.sin())(torch.ones(3))")
    result = triage(tmp_path, command, CXX="/no/such/compiler")
    assert result.verdict[:2] == ("environment", "environment")
    assert result.failure["repro"] is None and result.failure["no_repro"]["step"] == "replay"


def test_doctor_names_what_is_missing_and_the_fix(tmp_path):
    done = tool("doctor", "--python", PYTHON, folder=tmp_path, env={"CXX": "/no/such/compiler", "PATH": "/usr/bin"})
    assert done.returncode == 1
    assert "ok      torch" in done.stdout and "missing compiler" in done.stdout and "fix: install" in done.stdout
