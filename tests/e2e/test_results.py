"""Wrong results: the program's own comparison, and --check-results."""

import subprocess

import pytest
from harness import TOOL, Triage, tool, triage, write_program

# A backend that computes some ops wrongly, each in its own way.
MISCOMPILING = """
import torch
from torch import nn

def sin(x):
    return torch.where(x == 41.5, 0, x.sin())

def tanh(x):
    return x.tanh().detach() + x - x.detach()

def addcmul_(x, a, b):
    x.add_(a)

def cumsum(x, dim):
    return x.cumsum(dim) * 1.5

def sqrt(x):
    return x.sqrt().detach()

def backend(graph, inputs):
    wrong = {"sin": sin, "tanh": tanh, "addcmul_": addcmul_, "cumsum": cumsum, "sqrt": sqrt, "erf": torch.cos}
    for node in graph.graph.nodes:
        if node.op == "call_method" and node.target in wrong:
            node.op, node.target = "call_function", wrong[node.target]
    graph.recompile()
    return graph.forward
"""


@pytest.fixture(scope="module")
def unasserted(tmp_path_factory):
    program = """
        def late(x):
            return (x.abs().sin() + 1).exp()

        def learns(x, w):
            return (x @ w).tanh().cos()

        def writes(state, x):
            state.addcmul_(x, x + 1)
            return x * 2

        def detaches(x):
            return x.sqrt()

        torch.manual_seed(0)
        compiled = torch.compile(late, backend=backend)
        for step in range(4):
            x = torch.randn(40, 50)
            x[31, 17] = 41.5 if step == 2 else 0
            compiled(x)
        torch.compile(learns, backend=backend)(torch.randn(3, 4), torch.randn(4, 5, requires_grad=True))
        torch.compile(writes, backend=backend)(torch.zeros(6), torch.randn(6))
        torch.compile(detaches, backend=backend)(torch.ones(3, requires_grad=True))
    """
    folder = tmp_path_factory.mktemp("unasserted")
    return triage(folder, write_program(folder, MISCOMPILING, program), "--check-results")


def test_a_value_in_a_later_call_is_kept_as_a_literal(unasserted):
    assert unasserted.verdict == ("wrong_result", "compiler", "forward")
    difference = unasserted.failure["difference"]
    assert (difference["call"], difference["wrong"], difference["elements"]) == (3, 1, 2000)
    assert difference["relative"] > 1000 * difference["rounding"]
    assert unasserted.failure["user_line"]["code"] == "compiled(x)"
    assert "41.5" in unasserted.code().split("def f(")[1] and "torch.load" not in unasserted.code()
    assert unasserted.failure["repro"]["ops"] == ["sin"]
    assert "AssertionError" in unasserted.run_repro().stderr


def test_a_wrong_gradient_is_found_without_a_backward_pass(unasserted):
    index = unasserted.find("The gradient of w")
    assert unasserted.verdict_on(index) == ("wrong_result", "compiler", "backward")
    assert "return x.tanh()" in unasserted.code(index) and "torch.autograd.grad(out.sum(), x)" in unasserted.code(index)


def test_a_wrongly_written_input(unasserted):
    assert "x.addcmul_(y, z)" in unasserted.code(unasserted.find("The input state"))


def test_a_lost_requires_grad(unasserted):
    assert "return out.requires_grad" in unasserted.code(unasserted.find("wrong requires_grad"))


def test_what_is_wrong_and_what_only_looks_so(tmp_path):
    program = """
        def scaled(graph, inputs):
            return lambda *args: [out * 3 if out.numel() > 8 else out for out in graph(*args)]

        grows = torch.compile(lambda x: x + 1, backend=scaled)
        for size in (4, 16):
            grows(torch.ones(size))
        torch.compile(lambda x: torch.where(x > 0.3, x, 0), backend=scaled)(torch.randn(64, 64).bfloat16())

        unguarded = {"guard_filter_fn": lambda guards: [False] * len(guards)}
        stale = torch.compile(lambda x, n: x + n, backend="eager", options=unguarded)
        for n in (1, 2):
            stale(torch.ones(2), n)

        @torch.compiler.assume_constant_result
        def once():
            print("called")
            return 2

        torch.compile(lambda x: x * once(), backend="eager")(torch.ones(2))
        torch.compile(lambda x: x + torch.compiler.is_dynamo_compiling(), backend="eager")(torch.ones(2))
    """
    result = triage(tmp_path, write_program(tmp_path, MISCOMPILING, program), "--check-results", "--budget", "0.001")
    lines = [failure["user_line"]["code"] for failure in result.report["failures"]]
    assert [line[:24] for line in lines] == [
        "grows(torch.ones(size))",
        "torch.compile(lambda x: ",
        "stale(torch.ones(2), n)",
    ]
    assert "where" in lines[1] and result.report["notes"] == []
    assert result.process.stdout.count("called") == 1


def test_different_wrong_results_have_different_fingerprints(unasserted):
    assert len({failure["fingerprint"] for failure in unasserted.report["failures"]}) == 4


@pytest.mark.oldest
def test_the_call_and_the_output_behind_a_failed_comparison_are_found(tmp_path):
    program = """
        class Block(nn.Module):
            def __init__(self, sums):
                super().__init__()
                self.sums, self.linear = sums, nn.Linear(8, 8)

            def forward(self, x):
                y = self.linear(x).relu()
                return x + (y.cumsum(-1) if self.sums else y)

        model = nn.Sequential(*[Block(i == 4) for i in range(7)]).requires_grad_(False)
        x = torch.randn(4, 8)
        ignored, y = torch.compile(lambda x: (x.erf(), model(x)), backend=backend)(x)
        y = torch.compile(lambda y: y.softmax(-1), backend=backend)(y)
        assert torch.allclose(y, model(x).softmax(-1), atol=1e-4)
    """
    result = triage(tmp_path, write_program(tmp_path, MISCOMPILING, program))
    assert result.verdict == ("wrong_result", "compiler", "forward")
    assert result.failure["difference"]["call"] == 1
    assert result.failure["repro"]["ops"] == ["cumsum"]
    assert result.code().splitlines()[-1].startswith("torch.testing.assert_close(")
    before = result.failure
    assert tool("resume", "out", folder=tmp_path).returncode == 1
    assert {key: result.failure[key] for key in ("class", "difference", "fingerprint")}.items() <= before.items()
    assert "fails" in tool("verify", "out", folder=tmp_path).stdout


def test_checking_changes_nothing_and_forgives_rounding_and_random_numbers(tmp_path):
    program = """
        import torch
        from torch import nn

        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.5))
        compiled = torch.compile(model)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            with torch.autocast("cpu"):
                loss = compiled(torch.randn(8, 16)).square().mean()
            loss.backward()
            optimizer.step()
            print(loss.item(), model[1].running_var.sum().item(), model[0].weight.grad.sum().item())
        unset = torch.compile(lambda x: (torch.empty_like(x), x.argmax()), backend="aot_eager")(torch.randn(9))
    """
    command = write_program(tmp_path, program)
    result = triage(tmp_path, command, "--check-results")
    assert result.process.returncode == 0, result.process.stderr
    # The norm cancels the bias before it, so that the gradient of that bias is nothing but rounding.
    assert all("no reliable digit" in note for note in result.report["notes"])
    assert result.process.stdout == triage(tmp_path, command, out="plain").process.stdout
    assert len(result.process.stdout.splitlines()) == 3


def test_a_wrong_call_is_told_at_once_and_outlives_a_kill(tmp_path):
    program = """
        import os, time

        compiled, parent = torch.compile(lambda x: x.sin(), backend=backend), os.getppid()
        for value in (1.0, 2.0, 3.0, 41.5):
            compiled(torch.tensor([value]))
        while os.getppid() == parent:
            time.sleep(0.1)
    """
    command = [TOOL, "run", "--check-results=sampled", "--no-minimize", "--out", "out", "--"]
    command += write_program(tmp_path, MISCOMPILING, program)
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as running:
        told = any("torchtriage resume out" in line for line in running.stderr)
        running.kill()
    assert told
    result = Triage(tool("resume", "out", "--no-cpp", "--jobs", "1", folder=tmp_path), tmp_path / "out")
    assert result.verdict == ("wrong_result", "compiler", "forward") and "41.5" in result.code()
    skipped = [{"reason": "it was not in the sample", "calls": 1}]
    assert result.report["checked"] == {"calls": 4, "checked": 3, "partly": 0, "unchecked": skipped}
    assert result.report["incomplete"]
