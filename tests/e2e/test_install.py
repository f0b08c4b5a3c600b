"""The ways to get torchtriage other than running it from the checkout."""

import gzip
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
VERSION = re.search(r"project\(torchtriage VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
LOG = """Traceback (most recent call last):
  File "train.py", line 9, in <module>
    loss.backward()
RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn
"""


def succeed(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_works_alone(program, folder):
    assert VERSION in succeed(program, "--version", cwd=folder, env={})
    stored = gzip.compress(LOG.encode("utf-16"))
    result = subprocess.run([program, "classify", "--json", "-"], input=stored, capture_output=True, cwd=folder, env={})
    assert json.loads(result.stdout)["failures"][0]["class"] == "missing_grad_fn"


def test_the_binary_needs_no_library():
    headers = succeed("readelf", "--program-headers", "--dynamic", BUILD / "bin/torchtriage")
    assert "LOAD" in headers
    assert "INTERP" not in headers
    assert "NEEDED" not in headers


def test_a_copy_of_the_binary_works(tmp_path):
    assert_works_alone(shutil.copy(BUILD / "bin/torchtriage", tmp_path), tmp_path)


def test_a_wheel_installs_a_working_program(tmp_path):
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    # The checkout's own build is reused, since a second one would take minutes and show nothing more.
    reuse = [f"--config-settings={line}" for line in (f"build-dir={BUILD}", "cmake.define.TORCHTRIAGE_TESTS=ON")]
    succeed(*pip, "wheel", "--no-build-isolation", "--no-index", *reuse, "-w", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.name.startswith(f"torchtriage-{VERSION}-py3-none-")

    venv = tmp_path / "venv"
    succeed(sys.executable, "-m", "venv", venv)
    succeed(venv / "bin/pip", "install", "--no-index", wheel)
    assert_works_alone(venv / "bin/torchtriage", tmp_path)


def test_a_missing_library_is_named_with_the_command_that_installs_it(tmp_path):
    hidden = ["-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON"]
    result = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, "-DTORCHTRIAGE_TESTS=OFF", *hidden], capture_output=True, text=True
    )
    assert result.returncode != 0
    assert "sudo apt-get install libfmt-dev libcli11-dev\n" in result.stderr
