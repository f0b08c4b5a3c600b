"""Stopping and carrying on."""

import json
import shutil
import signal
import subprocess

import pytest
from harness import PLANTED, PYTHON, TOOL, Triage, tool, triage, write_program

PROGRAM = """
    def guilty(graph, inputs):
        return calls(graph, "erf") and calls(graph, "cosh")

    def model(x):
        for step in range(12):
            x = x.erf() if step == 2 else x.cosh() if step == 9 else (x * step).sin()
        return x

    torch.compile(model, backend=backend)(torch.ones(5, 6))
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return triage(folder, write_program(folder, PLANTED, PROGRAM), "--jobs", "1")


def test_ctrl_c_keeps_the_best_so_far_and_resume_ends_as_one_job_would(tmp_path, finished):
    command = [TOOL, "run", "--out", "out", "--jobs", "3", "--", *write_program(tmp_path, PLANTED, PROGRAM)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "minimizing" in line)
        process.send_signal(signal.SIGINT)
        assert "torchtriage resume out" in process.communicate()[0]
    stopped = Triage(process, tmp_path / "out").failure
    assert stopped["unfinished"] == "interrupted" and not stopped["repro"]["verified"]
    best = (tmp_path / "out/repro.py").read_text()
    assert "erf" in best

    assert tool("resume", "out", "--budget", "0.01", folder=tmp_path).returncode == 1
    assert (tmp_path / "out/repro.py").read_text() == best
    assert Triage(process, tmp_path / "out").failure["unfinished"] == "budget"

    (tmp_path / "out").rename(tmp_path / "moved")
    resumed = Triage(tool("resume", "moved", "--jobs", "3", folder=tmp_path), tmp_path / "moved")
    assert resumed.code() == finished.code()
    assert resumed.failure["unfinished"] is None
    assert resumed.failure["reduction"]["trials"] == finished.failure["reduction"]["trials"]
    assert resumed.failure["reduction"]["ops_after"] == 2


def test_verify_tells_whether_the_repro_still_fails(tmp_path, finished):
    shutil.copytree(finished.out, tmp_path / "out")
    done = tool("verify", "out", "--python", PYTHON, folder=tmp_path)
    assert done.returncode == 1 and done.stdout.endswith(" fails\n")
    repro = tmp_path / "out/repro.py"
    repro.write_text(repro.read_text().replace(".erf()", ".sin()"))
    done = tool("verify", "out", folder=tmp_path)
    assert done.returncode == 0 and done.stdout.endswith(" passes\n")


def test_resuming_a_finished_run_changes_nothing(finished):
    before = finished.report["failures"]
    done = tool("resume", finished.out, "--json", folder=finished.out.parent)
    assert done.returncode == 1 and json.loads(done.stdout)["failures"] == before


@pytest.mark.parametrize("victim", ["report.json", "state/job.json"])
def test_a_damaged_folder_is_named_and_left_alone(tmp_path, finished, victim):
    shutil.copytree(finished.out, tmp_path / "out")
    (tmp_path / "out" / victim).write_text("{")
    done = tool("resume", "out", folder=tmp_path)
    assert done.returncode == 2 and victim in done.stderr
    assert (tmp_path / "out/repro.py").read_text() == (finished.out / "repro.py").read_text()
