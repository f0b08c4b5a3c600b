"""Exit statuses that depend on real processes and streams."""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import ROOT, TOOL, tool, triage


def test_a_command_that_never_ran_is_not_excused(tmp_path):
    (tmp_path / "jobs.txt").write_text("no-such-program a.py\n")
    assert tool("batch", "jobs.txt", "--out", "batch", "--fail-on", "timeout", folder=tmp_path).returncode == 3
    assert "never ran" in json.loads((tmp_path / "batch/batch.json").read_text())["jobs"][0]["error"]
    assert "No entry can excuse" in tool("known", "add", "known.json", "batch", folder=tmp_path).stderr
    for out, line in (("plain", "no-such-program a.py"), ("piped", "no-such-program a.py | cat")):
        assert triage(tmp_path, ["sh", "-c", line], "--known", "known.json", out=out).process.returncode == 3


def test_a_script_that_does_not_parse_is_no_pass_behind_a_pipe(tmp_path):
    (tmp_path / "train.py").write_text("def (")
    result = triage(tmp_path, ["sh", "-c", f"{sys.executable} train.py | cat"])
    assert result.process.returncode == 3 and "SyntaxError" in result.report["incomplete"][0]
    probing = f"{sys.executable} train.py; {sys.executable} -c 'import torch'"
    assert triage(tmp_path, ["sh", "-c", probing], out="probing").process.returncode == 0


def test_a_full_stdout_is_an_error_and_a_closed_pipe_is_not(tmp_path):
    command = [TOOL, "classify", "--json", ROOT / "tests/golden/logs/branch.log"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 3 and "No space left" in done.stderr
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(command, stdout=writer).returncode == 1
    os.close(writer)


def test_known_add_takes_what_is_final_and_names_the_rest(tmp_path):
    program = "import torch; torch.compile(torch.sin, backend='eager')(torch.ones(1)); assert False"
    triage(tmp_path, [sys.executable, "-c", program], "--no-minimize", out="open")
    triage(tmp_path, ["sh", "-c", "exit 5"], out="final")
    done = tool("known", "add", "known.json", "open", "final", folder=tmp_path)
    assert done.returncode == 2 and "torchtriage resume open" in done.stderr
    assert [entry["class"] for entry in json.loads((tmp_path / "known.json").read_text())["failures"]] == ["unknown"]


def test_resume_carries_on_with_the_job_of_a_batch_whose_budget_ran_out(tmp_path):
    (tmp_path / "jobs.txt").write_text(f"{sys.executable} -S -c 'raise KeyError(1)'\n")
    tool("batch", "jobs.txt", "--out", "batch", "--budget", 1, folder=tmp_path)
    file = tmp_path / "batch/jobs/001/report.json"
    report = json.loads(file.read_text())
    report["failures"][0]["unfinished"] = "budget"
    file.write_text(json.dumps(report))
    assert "torchtriage resume batch" in tool("summary", "batch", folder=tmp_path).stdout
    done = tool("resume", "batch", "--json", folder=tmp_path)
    assert done.returncode == 1 and json.loads(done.stdout)["groups"][0]["unfinished"] is None
    assert json.loads((tmp_path / "batch/plan.json").read_text())["budget"] == 600


def test_the_action_fails_where_a_bash_step_would(tmp_path):
    files = {name: tmp_path / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    environment = {**os.environ, **files, "PATH": f"{Path(TOOL).parent}:{os.environ['PATH']}", "RUNNER_TEMP": tmp_path}
    for command, status in (("[[ -d / ]] | cat", 0), ("false | cat", 1), ("false\ntrue", 1)):
        done = subprocess.run([ROOT / "scripts/github-action"], env={**environment, "INPUT_COMMAND": command})
        assert done.returncode == status, command
