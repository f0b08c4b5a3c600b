"""Whose fault it is, and what a rerun may touch."""

import pytest
from harness import triage, write_program


@pytest.mark.oldest
def test_a_shape_mistake_is_the_users_and_the_rerun_changes_no_file(tmp_path):
    program = """
        import torch
        with open("checkpoint", "a") as checkpoint:
            checkpoint.write("saved\\n")
        torch.compile(lambda x: x @ x, backend="eager")(torch.ones(2, 3))
    """
    result = triage(tmp_path, write_program(tmp_path, program))
    assert result.verdict == ("user_error", "user", "forward")
    assert result.failure["user_line"]["line"] == 5
    assert (tmp_path / "checkpoint").read_text() == "saved\n"


def test_a_rerun_stops_once_it_is_past_the_failing_call(tmp_path):
    program = """
        import torch

        @torch.compile(backend="eager", fullgraph=True)
        def step(x):
            return x + 1 if x.sum() > 0 else x

        while True:
            step(torch.ones(2))
    """
    result = triage(tmp_path, write_program(tmp_path, program))
    assert result.verdict == ("unsupported_python", "compiler", "forward")


def test_an_error_that_the_program_catches_is_no_failure(tmp_path):
    program = """
        import logging, sys, torch, traceback
        try:
            torch.compile(lambda x: x @ x, backend="eager")(torch.ones(2, 3))
        except RuntimeError:
            traceback.print_exc()

        @torch.compile(backend="eager")
        def step(x):
            logging.getLogger("training").warning("input %s", x)
            return x + 1

        print(step(torch.ones(1)), sys.customized)
        assert "torchtriage_agent" not in str(torch._dynamo.utils.orig_code_map.values)
    """
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.customized = 'mine ran too'")
    result = triage(tmp_path, write_program(tmp_path, program), PYTHONPATH=str(tmp_path / "site"))
    assert result.process.returncode == 0
    assert result.process.stdout == "tensor([2.]) mine ran too\n"
    assert result.report["failures"] == []
    assert sorted(file.name for file in result.out.iterdir()) == ["output.log", "report.json"]
