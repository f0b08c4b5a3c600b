"""Failures that leave the exit status at 0, and lost gradients."""

import json
import os
import subprocess

import pytest
from harness import PYTHON, ROOT, triage, write_program


def test_cuda_graphs_given_up_for_a_mutation(tmp_path):
    result = triage(tmp_path, [PYTHON, ROOT / "samples/mutation_fallback.py"])
    assert result.report["target"]["exit_code"] == 0
    assert result.verdict == ("mutation_fallback", "compiler", "forward")
    cause = result.failure["cause"]
    assert "readings" in cause["text"] and cause["line"]["code"] == "readings.clamp_(-3, 3)"
    assert "x.clamp_(" in result.code()


def test_a_gradient_that_the_compiler_loses(tmp_path):
    result = triage(tmp_path, [PYTHON, ROOT / "samples/missing_grad_fn.py"])
    assert result.verdict == ("missing_grad_fn", "compiler", "backward")
    assert "new_zeros" in result.failure["cause"]["line"]["code"]
    assert "new_zeros(" in result.code() and result.statements() <= 7


def test_each_way_to_lose_a_gradient_is_told_with_its_line(tmp_path):
    program = """
        import contextlib, torch
        from torchtriage_agent.gradients import Tracker

        def no_grad(w):
            with torch.no_grad():
                hidden = w * 2
            return hidden

        def frozen(w):
            w.requires_grad = False
            return w * 2

        detached = lambda w: w.data * 2
        rebuilt = lambda w: torch.tensor((w * 2).sum().item())
        integer = lambda w: w.argmax().float()
        nothing = lambda w: torch.ones_like(w) * torch.tensor([w.sum().item() is None])

        for lose in (no_grad, frozen, detached, rebuilt, integer, nothing):
            with Tracker(), contextlib.suppress(RuntimeError):
                (lose(torch.ones(2, requires_grad=True)) + 1).sum().backward()
    """
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "src/agent")}
    done = subprocess.run(
        write_program(tmp_path, program), cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    notes = [json.loads(line.partition(": ")[2]) for line in done.stderr.splitlines() if line.startswith("torchtriage")]
    told = [(note["cause"], note["line"] and note["line"][1]) for note in notes]
    assert told == [("no_grad", 6), ("frozen", 11), ("detach", 14), ("detach", 15), ("integer", 16), ("nothing", None)]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quiet")
    library = """
        import torch

        LIMIT = 3

        def unrelated():
            return LIMIT

        def common_type(tensors):
            assert len(tensors) < LIMIT
            return torch.result_type(*tensors)
    """
    write_program(folder, library, name="site-packages/library.py")
    program = """
        import os, threading, torch, library

        def scale(x, mode):
            return x * len(mode)

        torch._dynamo.config.recompile_limit = 2
        compiled = torch.compile(scale, backend="eager")
        for mode in ("a", "bb", "ccc"):
            compiled(torch.ones(2), mode)

        cast = torch.compile(lambda x: x.to(library.common_type([x, x])), backend="eager", fullgraph=True)
        thread = threading.Thread(target=cast, args=(torch.ones(2),))
        thread.start()
        thread.join()

        @torch.library.custom_op("mine::twice", mutates_args=())
        def twice(x: torch.Tensor) -> torch.Tensor:
            return x * 2

        @twice.register_fake
        def _(x):
            return torch.empty_like(x)

        def picky(graph, inputs):
            if "twice" in graph.code:
                raise NotImplementedError("planted fault")
            return graph.forward

        def breaks(x):
            print("a graph break, which is no failure")
            return twice(x.sin()).cos()

        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        torch._dynamo.config.suppress_errors = True
        torch.compile(breaks, backend=picky)(torch.ones(2))
    """
    return triage(folder, write_program(folder, program), PYTHONPATH=str(folder / "site-packages"))


def test_each_is_reported_once(result):
    assert result.report["target"]["exit_code"] == 0 and result.process.returncode == 1
    assert [failure["class"] for failure in result.report["failures"]] == ["non_tensor_op", "fallback", "fallback"]


def test_the_recompile_limit_names_its_guard(result):
    index = result.find("recompile_limit")
    cause = result.report["failures"][index]["cause"]
    assert cause["kind"] == "guard" and "mode ==" in cause["text"] and cause["line"]["file"].endswith("program.py")
    assert result.code(index).count("compiled(") == 3


def test_an_error_in_a_thread_whose_trigger_is_in_a_library(result):
    code = result.code(result.find("non-Tensor"))
    assert "torch.result_type(" in code and "library" not in code and "Thread" not in code


def test_a_suppressed_error_that_no_log_shows_and_that_needs_a_custom_op(result):
    code = result.code(result.find("planted fault"))
    assert "suppress_errors = True" in code and "custom_op(" in code and "return twice(x)" in code


def test_an_export_that_fails(tmp_path):
    program = """
        import torch

        class Gate(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())

            def forward(self, x):
                hidden = self.layers(x)
                return hidden if hidden.sum() > 0 else -hidden

        torch.export.export(Gate(), (torch.ones(4),))
    """
    result = triage(tmp_path, write_program(tmp_path, program))
    assert result.verdict == ("export_error", "compiler", "forward")
    assert "Sequential" not in result.code() and result.statements() <= 7


@pytest.mark.oldest
def test_a_size_that_export_fixes_is_kept_with_the_op_that_fixes_it(tmp_path):
    program = """
        import torch

        class Tagger(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.convolution = torch.nn.Conv1d(3, 3, 3)

            def forward(self, x):
                return self.convolution(x).unbind(2)

        frames = torch.export.Dim("frames", min=4, max=40)
        torch.export.export(Tagger(), (torch.ones(2, 3, 7),), dynamic_shapes=({2: frames},))
    """
    result = triage(tmp_path, write_program(tmp_path, program))
    assert result.verdict == ("export_error", "compiler", "forward")
    assert "unbind" in result.code() and "torch.export.Dim(" in result.code()
