"""Batches, shards, Slurm, known failures and the GitHub Action. The programs here are quick, and need no PyTorch."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import ROOT, TOOL, tool, triage
from slurm import with_slurm

TOKEN = "planted-9f8e7d6c5b4a"


def raising(error):
    return f"{sys.executable} -S -c 'raise {error}'"


JOBS = [raising('KeyError("a")'), "true", raising("ZeroDivisionError(1)"), raising("ZeroDivisionError(22)"), "exit 0"]


def manifest(folder, lines):
    (folder / "jobs.txt").write_text("# a comment\n\n" + "\r\n".join(lines))
    return "jobs.txt"


def read(folder):
    return json.loads((folder / "batch.json").read_text())


def outline(folder):
    batch = read(folder)
    return [(group["fingerprint"], group["jobs"]) for group in batch["groups"]], [j["status"] for j in batch["jobs"]]


def test_no_job_costs_the_others(tmp_path):
    jobs = [
        ["sh", "-c", "kill -SEGV $$"],
        {"command": "sleep 60", "timeout": 0.3},
        ["no-such-program"],
        {"command": "true", "folder": "nowhere"},
        {"command": 'test "$MODE" = fast', "env": {"MODE": "fast"}},
    ]
    (tmp_path / "jobs.json").write_text(json.dumps({"jobs": jobs}))
    done = tool("batch", "jobs.json", "--parallel", 3, "--json", folder=tmp_path)
    batch = json.loads(done.stdout)
    assert done.returncode == 1 and batch == read(tmp_path / "torchtriage-batch")
    assert [job["status"] for job in batch["jobs"]] == ["failed", "failed", "error", "error", "passed"]
    assert "no-such-program" in batch["jobs"][2]["error"] and "nowhere" in batch["jobs"][3]["error"]


def test_a_killed_batch_repeats_no_finished_job_and_a_finished_one_is_not_reused(tmp_path):
    jobs = manifest(tmp_path, ["echo >> runs; " + JOBS[0], "[ -e there ] || { touch there; sleep 60; }", JOBS[2]])
    process = subprocess.Popen([TOOL, "batch", jobs], cwd=tmp_path)
    while not (tmp_path / "there").exists():
        time.sleep(0.02)
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert tool("batch", jobs, folder=tmp_path).returncode == 1
    assert outline(tmp_path / "torchtriage-batch")[1] == ["failed", "passed", "failed"]
    assert (tmp_path / "runs").read_text() == "\n"
    assert tool("batch", jobs, "--out", "torchtriage-batch", folder=tmp_path).returncode == 2


def test_merged_shards_are_the_whole_batch_and_a_missing_one_is_no_success(tmp_path):
    jobs = manifest(tmp_path, JOBS)
    tool("batch", jobs, "--out", "whole", folder=tmp_path)
    for shard in (1, 2, 3):
        tool("batch", jobs, "--out", f"own{shard}", "--shard", f"{shard}/3", folder=tmp_path)
        tool("share", f"own{shard}", shard, folder=tmp_path)
    assert tool("merge", 3, 1, 2, "--out", "merged", folder=tmp_path).returncode == 1
    assert outline(tmp_path / "merged") == outline(tmp_path / "whole")
    assert len(read(tmp_path / "merged")["groups"]) == 2

    part = tool("merge", 2, "--out", "part", folder=tmp_path)
    assert part.returncode == 3 and "shard 1/3 is missing" in part.stdout
    assert "not shards of one batch" in tool("merge", 1, "whole", folder=tmp_path).stderr


def test_slurm_merges_its_tasks_and_names_one_that_was_cancelled(tmp_path):
    jobs = manifest(
        tmp_path, [*JOBS[:4], "[ -e there ] || { echo $SLURM_ARRAY_JOB_ID > there; scancel $(cat there)_5; sleep 60; }"]
    )
    done = with_slurm(
        tmp_path,
        f"{TOOL} batch {jobs} --slurm --sbatch=--partition=none; echo refused $?\n"
        f"{TOOL} batch {jobs} --slurm --out 'a %j folder'; cp 'a %j folder/batch.json' .\n"
        f"{TOOL} resume 'a %j folder'",
    )
    assert "refused 2" in done.stdout and "invalid partition" in done.stderr, done.stderr
    assert outline(tmp_path)[1] == ["failed", "passed", "failed", "failed", "error"]
    assert "was cancelled" in read(tmp_path)["jobs"][4]["error"]
    tool("batch", jobs, "--out", "local", folder=tmp_path)
    assert outline(tmp_path / "a %j folder") == outline(tmp_path / "local")


def test_known_failures_pass_new_ones_fail_and_old_ones_are_pointed_out(tmp_path):
    key_error, division = (["sh", "-c", line] for line in (JOBS[0], JOBS[2]))
    fingerprint = triage(tmp_path, key_error, out="first").failure["fingerprint"]
    tool("known", "add", "known.json", "first", "--note", "see #1", folder=tmp_path)

    again = triage(tmp_path, key_error, "--known", "known.json", out="again")
    assert again.process.returncode == 0 and "see #1" in again.process.stdout and "cut short" in again.process.stdout
    assert tool("resume", "again", folder=tmp_path).returncode == 0
    assert triage(tmp_path, division, "--known", "known.json", out="new").process.returncode == 1
    mended = triage(tmp_path, ["true"], "--known", "known.json", out="mended")
    assert mended.process.returncode == 0 and "no longer fail" in mended.process.stdout
    assert [entry["fingerprint"] for entry in mended.report["known_not_seen"]] == [fingerprint]

    tool("known", "remove", "known.json", fingerprint, folder=tmp_path)
    assert triage(tmp_path, key_error, "--known", "known.json", out="last").process.returncode == 1


def test_a_known_crash_of_one_program_does_not_excuse_another(tmp_path):
    triage(tmp_path, ["sh", "-c", "kill -SEGV $$", "one"], out="first")
    tool("known", "add", "known.json", "first", folder=tmp_path)
    for name, status in (("one", 0), ("two", 1)):
        result = triage(tmp_path, ["sh", "-c", "kill -SEGV $$", name], "--known", "known.json", out=name)
        assert result.process.returncode == status


def test_one_command_that_hangs_in_two_folders_is_two_failures(tmp_path):
    (tmp_path / "other").mkdir()
    jobs = [{"command": "sleep 9", "timeout": 0.1, "folder": folder} for folder in (".", "other")]
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    assert len(json.loads(tool("batch", "jobs.json", "--json", folder=tmp_path).stdout)["groups"]) == 2


def test_a_job_without_torch_has_no_result_whatever_fails_the_job(tmp_path):
    jobs = manifest(tmp_path, [f"{sys.executable} -S -c 'import torch'"])
    assert tool("batch", jobs, "--fail-on", "wrong_result", folder=tmp_path).returncode == 3


def test_fail_on_picks_the_classes_that_fail_the_job(tmp_path):
    for classes, status in (("timeout,wrong_result", 1), ("wrong_result", 0)):
        result = triage(tmp_path, ["sleep", "9"], "--timeout", "0.1", "--fail-on", classes, out=classes)
        assert result.process.returncode == status and result.report["failures"][0]["fails_job"] == bool(status)


def test_classify_groups_a_folder_of_logs(tmp_path):
    (tmp_path / "logs").mkdir()
    for index, line in enumerate(JOBS):
        subprocess.run(f"({line}) 2> logs/{index}.log", shell=True, cwd=tmp_path)
    report = json.loads(tool("classify", "--json", "logs", folder=tmp_path).stdout)
    assert [group["jobs"] for group in report["groups"]] == [["logs/0.log"], ["logs/2.log", "logs/3.log"]]
    assert len(report["failures"]) == 3
    assert "5 jobs: 2 passed, 3 failed" in tool("classify", "--format", "markdown", "logs", folder=tmp_path).stdout


def test_the_action_lets_no_log_text_become_a_command_and_uploads_no_secret(tmp_path):
    text = "<b>```50% ##[error]x {} {}\n::set-output name=a::b"
    (tmp_path / "bad.py").write_text(
        f"import os\ntext = {text!r}.format(os.environ['HUB_TOKEN'], os.environ['HOME'] + '/data')\n"
        "print(text)\nraise ValueError(text)\n"
    )
    files = {name: tmp_path / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    environment = {
        **os.environ,
        **files,
        "PATH": f"{Path(TOOL).parent}:{os.environ['PATH']}",
        "HOME": tmp_path / "somebody",
        "HUB_TOKEN": TOKEN,
        "GITHUB_ACTIONS": "true",
        "GITHUB_WORKSPACE": tmp_path,
        "RUNNER_TEMP": tmp_path,
        "INPUT_COMMAND": f"{sys.executable} bad.py",
        "INPUT_OPTIONS": "--jobs 1",
    }
    done = subprocess.run(
        [ROOT / "scripts/github-action"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    printed = done.stdout + done.stderr
    (command,) = (line for line in printed.splitlines() if line.strip().startswith("::"))
    assert command.startswith("::error file=bad.py,line=4,title=user_error::ValueError: <b>```50%25")
    assert "##[" not in printed

    outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
    uploaded = {file.name: file.read_text() for file in Path(outputs["upload"]).iterdir()}
    assert sorted(uploaded) == ["junit.xml", "report.html", "report.json", "summary.md"]
    junit = Path(outputs["upload"], "junit.xml")
    assert "<b>```" in ElementTree.parse(junit).find(".//failure").get("message")
    for shared in (command, *uploaded.values(), files["GITHUB_STEP_SUMMARY"].read_text()):
        assert "REDACTED ~/data" in shared and TOKEN not in shared and "somebody" not in shared


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_action_and_the_sample_workflow_pass_actionlint(tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    for source, folder in (("action.yml", "tools/torchtriage"), ("samples/nightly.yml", ".github/workflows")):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(ROOT / source, tmp_path / folder)
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
