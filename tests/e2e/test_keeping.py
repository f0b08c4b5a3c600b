"""Nothing of the user's is lost or leaked between one command and the next."""

from __future__ import annotations

import json
import secrets
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import TOOL, tool, triage, write_program


def test_an_interrupted_batch_runs_changed_programs_again(tmp_path: Path) -> None:
    (tmp_path / "model.py").write_text("pass")
    (tmp_path / "jobs.txt").write_text(f"{sys.executable} -S model.py\n[ -e there ] || {{ touch there; sleep 60; }}")
    with subprocess.Popen([TOOL, "batch", "jobs.txt", "--out", "out"], cwd=tmp_path) as process:
        while not (tmp_path / "there").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.terminate()
    (tmp_path / "model.py").write_text("raise KeyError")
    (tmp_path / "out/jobs/002/notes.txt").write_text("mine")
    done = tool("batch", "jobs.txt", "--out", "out", "--json", folder=tmp_path)
    assert [job["status"] for job in json.loads(done.stdout)["jobs"]] == ["failed", "passed"]
    assert [str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*.kept*")] == ["out/jobs/002.kept"]

    (tmp_path / "out/summary.md").write_text("mine")
    assert "summary.kept.md" in tool("resume", "out", folder=tmp_path).stderr
    assert (tmp_path / "out/summary.kept.md").read_text() == "mine"


def test_a_secret_of_the_run_alone_is_in_no_later_summary_or_copy(tmp_path: Path) -> None:
    secret = secrets.token_hex(12)
    command = [sys.executable, "-S", "-c", "import sys; raise ValueError(sys.argv[1])", secret]
    assert triage(tmp_path, command, TRACKER_TOKEN=secret).process.returncode == 1
    assert tool("share", "out", "copy", folder=tmp_path).returncode == 0
    summary = tool("summary", "out", "--format", "markdown", folder=tmp_path).stdout
    for text in (summary, *(file.read_text() for file in (tmp_path / "copy").iterdir())):
        assert "ValueError: REDACTED" in text and secret not in text


def test_nor_is_one_that_the_program_itself_put_into_its_environment(tmp_path: Path) -> None:
    secret = secrets.token_hex(20)
    (tmp_path / "key").write_text(secret)
    program = """
        import os, torch
        os.environ["TRACKER_API_KEY"] = open("key").read()
        raise ValueError("the tracker refused " + os.environ["TRACKER_API_KEY"])
    """
    assert triage(tmp_path, write_program(tmp_path, program)).failure["title"].endswith("refused REDACTED")
    assert tool("share", "out", "copy", folder=tmp_path).returncode == 0
    assert not [file.name for file in (tmp_path / "copy").iterdir() if secret in file.read_text()]


@pytest.mark.parametrize("in_a_batch", [False, True])
def test_a_job_that_is_told_to_stop_gets_to_save_its_checkpoint(tmp_path: Path, in_a_batch: bool) -> None:
    program = """
        import pathlib, signal, sys, time

        def save(*_):
            time.sleep(0.5)
            pathlib.Path("checkpoint").write_text("whole")
            sys.exit(1)

        signal.signal(signal.SIGTERM, save)
        pathlib.Path("there").touch()
        time.sleep(600)
    """
    # The shell ends at once, and the helper that ignores the signal must not be waited for.
    command = ["sh", "-c", "(trap '' TERM; sleep 600) & " + " ".join(write_program(tmp_path, program)) + " | cat"]
    (tmp_path / "jobs.json").write_text(json.dumps([{"command": command}]))
    arguments = ["batch", "jobs.json"] if in_a_batch else ["run", "--", *command]
    with subprocess.Popen([TOOL, *arguments], cwd=tmp_path) as process:
        while not (tmp_path / "there").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == 143
    assert (tmp_path / "checkpoint").read_text() == "whole"
