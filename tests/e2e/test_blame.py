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


def test_a_rerun_does_not_resume_from_what_the_failed_run_saved(tmp_path):
    program = """
        import os, torch

        def backend(graph, inputs):
            return lambda *arguments: [result * float("nan") for result in graph(*arguments)]

        step = torch.compile(lambda weights: weights.erf(), backend=backend)
        weights = torch.load("last.pt") if os.path.exists("last.pt") else torch.ones(3)
        weights = step(weights)
        torch.save(weights, "last.pt")
        assert weights.isfinite().all()
    """
    result = triage(tmp_path, write_program(tmp_path, program))
    assert result.verdict == ("wrong_result", "compiler", "forward")
    assert "erf" in result.code()


def test_a_server_whose_threads_overlap_in_compiled_code_may_be_stopped_when_idle(tmp_path):
    program = """
        import os, signal, threading, torch

        entered, release = threading.Semaphore(0), {}

        def backend(graph, inputs):
            def run(x):
                if event := release.get(threading.current_thread()):
                    entered.release()
                    event.wait()
                return graph(x)
            return run

        serve = torch.compile(torch.sin, backend=backend)
        serve(torch.ones(1))
        for _ in range(2):
            thread = threading.Thread(target=serve, args=[torch.ones(1)])
            release[thread] = threading.Event()
            thread.start()
            entered.acquire()
        for thread, event in release.items():
            event.set()
            thread.join()
        os.kill(os.getpid(), signal.SIGTERM)
    """
    result = triage(tmp_path, ["sh", "-c", " ".join(write_program(tmp_path, program)) + "; true"])
    assert result.process.returncode == 0, result.process.stderr
