"""Bad input, limits and the terminal. None of these needs PyTorch."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys

import pytest
from harness import TOOL, tool, triage


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "after --"),
        (["run", "--", "no-such-program"], "no-such-program"),
        (["run", "--", "train.py"], "python train.py"),
        (["run", "--budget", "-1", "--", "true"], "--budget"),
        (["run", "--memory", "lots", "--", "true"], "--memory"),
        (["run", "--jobs", "0", "--", "true"], "--jobs"),
        (["run", "--out", "/proc/nowhere", "--", "true"], "/proc/nowhere"),
        (["classify", "no.log"], "no.log"),
        (["classify", "."], "directory"),
        (["resume", "nowhere"], "nowhere"),
        (["verify", "."], "report.json"),
        (["explain", "."], "report.json"),
        (["run", "--known", "none.json", "--", "true"], "none.json"),
        (["run", "--fail-on", "timeout,segfault", "--", "true"], "segfault"),
        (["batch", "none.txt"], "none.txt"),
        (["batch", "/dev/null"], "no command"),
        (["batch", "/dev/null", "--shard", "0/2"], "--shard"),
        (["merge", "."], "plan.json"),
        (["known", "add", "known.json", "."], "report.json"),
        (["frobnicate"], "frobnicate"),
    ],
)
def test_bad_usage_names_its_cause_and_leaves_nothing(tmp_path, arguments, cause):
    done = tool(*arguments, folder=tmp_path)
    assert done.returncode == 2 and cause in done.stderr
    assert not list(tmp_path.iterdir())


def test_no_earlier_result_is_overwritten(tmp_path):
    first = triage(tmp_path, ["false"]).report
    again = triage(tmp_path, ["true"])
    assert again.process.returncode == 2 and "not empty" in again.process.stderr
    assert again.report == first
    for _ in range(2):
        tool("run", "--", "true", folder=tmp_path)
    assert (tmp_path / "torchtriage-out-2/report.json").exists()


def test_an_interpreter_without_torch(tmp_path):
    result = triage(tmp_path, [sys.executable, "-S", "-c", "import torch"])
    assert result.process.returncode == 2 and "has no torch" in result.process.stderr


def test_a_write_that_fails_is_an_error_that_names_the_file(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = tool("run", "--out", "out", "--", "seq", "100000", folder=tmp_path, preexec_fn=limit_file_size)
    assert done.returncode == 3 and "cannot write" in done.stderr and "output.log" in done.stderr


def test_the_command_gets_its_arguments_untouched_and_json_has_stdout_alone(tmp_path):
    result = triage(tmp_path, ["sh", "-c", 'echo "$@"; exit 7', "sh", "[a,b]", "--", "--jobs"], "--json")
    assert "[a,b] -- --jobs" in result.process.stderr
    assert json.loads(result.process.stdout) == result.report
    assert result.report["target"]["exit_code"] == 7
    assert result.verdict == ("unknown", "unknown", None)
    assert result.failure["no_repro"]["step"] == "capture"


@pytest.mark.parametrize(
    ("option", "value", "code", "kind"),
    [
        ("--timeout", "0.3", "import time; time.sleep(60)", "timeout"),
        ("--memory", "100M", "import time; x = b'1' * 10**9; time.sleep(60)", "out_of_memory"),
        ("--max-output", "100K", "while True: print('more')", "unknown"),
    ],
)
def test_limits(tmp_path, option, value, code, kind):
    result = triage(tmp_path, [sys.executable, "-c", code], option, value)
    assert result.failure["class"] == kind
    assert result.report["target"]["limit"] in option


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_on_a_terminal_unless_no_color(tmp_path, no_color):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([TOOL, "run", "--", "false"], cwd=tmp_path, env=environment, stdout=theirs, stderr=theirs)
    assert (b"\033[1;31munknown" in os.read(ours, 1 << 16)) == (not no_color)
