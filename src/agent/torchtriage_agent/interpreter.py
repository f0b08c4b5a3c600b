"""What it takes to start another interpreter like this one."""

from __future__ import annotations

import contextlib
import getpass
import json
import os
import re
import sys
from typing import Any

SETTING = re.compile(r"TORCH|PYTORCH|TRITON|INDUCTOR|(CXX|CC|CUDA_(HOME|VISIBLE_DEVICES)|ATEN_CPU_CAPABILITY)$")
SEARCH_PATH = re.compile(r"(PATH|PYTHONPATH|LD_LIBRARY_PATH|LD_PRELOAD|CONDA_PREFIX|VIRTUAL_ENV)$")


def describe() -> dict[str, Any]:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid_{os.getuid()}"
    environment = {k: v for k, v in os.environ.items() if SETTING.match(k) or SEARCH_PATH.match(k)}
    agent = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    entries = [os.path.abspath(entry) for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry]
    environment["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if entry != agent)
    headers = os.path.join(os.environ.get("TMPDIR") or "/tmp", "torchinductor_" + user, "precompiled_headers")
    return {"python": sys.executable, "environment": environment, "headers": headers}


def announce(folder: str) -> None:
    """Lets a worker import torch while this process does. The first process to say so decides."""
    with contextlib.suppress(OSError), open(os.path.join(folder, "interpreter.json"), "x") as file:
        json.dump(describe(), file)
