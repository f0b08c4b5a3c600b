"""Triage where namespaces are denied, as in a default Docker container or on GitHub's runners."""

import json
import os
import subprocess

from harness import PYTHON, ROOT, TOOL, Triage, shared_cache

# No namespace can be made below one whose limits are zero.
DENY = 'for limit in /proc/sys/user/max_*_namespaces; do echo 0 > "$limit"; done; exec "$@"'


def confined(*command):
    can_deny = subprocess.run(["unshare", "--map-root-user", "true"], capture_output=True).returncode == 0
    return ["unshare", "--map-root-user", "sh", "-c", DENY, "sh", *command] if can_deny else command


def test_a_sample_gives_a_verified_repro_and_its_reruns_change_no_file(tmp_path):
    job = f"echo ran >> runs && {PYTHON} {ROOT / 'samples/missing_grad_fn.py'}"
    command = confined(TOOL, "run", "--out", "out", "--no-cpp", "--jobs", "1", "--", "sh", "-c", job)
    environment = {**os.environ, **shared_cache(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    result = Triage(done, tmp_path / "out")
    assert result.failure["class"] == "missing_grad_fn" and result.statements() < 15
    assert "namespace" in json.dumps(result.report["notes"]) and "rerun" in result.report["steps"]
    assert (tmp_path / "runs").read_text() == "ran\n"
