"""What one process of the target leaves in the capture folder. Each record is on disk before the step it describes."""

from __future__ import annotations

import contextlib
import faulthandler
import getpass
import json
import mmap
import os
import re
import struct
import sys
import tempfile
import time
import traceback
from typing import Any, Iterator

import torch

IDLE, COMPILING, FORWARD, BACKWARD = range(4)
STATUS = struct.Struct("<qqq")  # activity, graph, calls of compiled functions
MAX_EVENT_BYTES = 256 << 20
SETTING = re.compile(r"TORCH|PYTORCH|TRITON|INDUCTOR|(CXX|CC|CUDA_\w+|ATEN_CPU_CAPABILITY|OMP_NUM_THREADS)$")
SEARCH_PATH = re.compile(r"(PATH|PYTHONPATH|LD_LIBRARY_PATH|LD_PRELOAD|CONDA_PREFIX|VIRTUAL_ENV)$")


class Journal:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.folder = tempfile.mkdtemp(prefix=f"{self.pid}-", dir=os.environ["TORCHTRIAGE_CAPTURE"])
        self.events = self.create("events.jsonl")
        self.room = MAX_EVENT_BYTES
        status = self.create("status")
        os.write(status, bytes(STATUS.size))
        self.status = mmap.mmap(status, STATUS.size)
        self.calls = 0
        self.activity = (IDLE, 0)
        if not faulthandler.is_enabled():
            faulthandler.enable(self.create("stacks"))
        self.write("start", **describe_process())

    def create(self, name: str) -> int:
        return os.open(os.path.join(self.folder, name), os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)

    def create_marker(self, name: str) -> None:
        os.close(os.open(os.path.join(self.folder, os.pardir, name), os.O_CREAT, 0o600))

    def write(self, event: str, **fields: Any) -> None:
        line = json.dumps({"event": event, "time": time.time(), **fields}, separators=(",", ":")) + "\n"
        self.room -= len(line)
        if self.room >= 0:
            os.write(self.events, line.encode())

    def switch(self, activity: tuple[int, int]) -> tuple[int, int]:
        """Notes what the process is doing, where it survives a crash. Returns what it did before."""
        before, self.activity = self.activity, activity
        STATUS.pack_into(self.status, 0, *activity, self.calls)
        return before


def describe_process() -> dict[str, Any]:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid_{os.getuid()}"
    environment = {k: v for k, v in os.environ.items() if SETTING.match(k) or SEARCH_PATH.match(k)}
    agent = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    entries = [os.path.abspath(entry) for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry]
    environment["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if entry != agent)
    return {
        "pid": os.getpid(),
        "python": sys.executable,
        "torch": str(torch.__version__),
        "environment": environment,
        "headers": os.path.join(tempfile.gettempdir(), "torchinductor_" + user, "precompiled_headers"),
    }


_current: Journal | None = None


def current() -> Journal:
    global _current
    if _current is None or _current.pid != os.getpid():
        _current = Journal()
    return _current


@contextlib.contextmanager
def never_failing(step: str) -> Iterator[None]:
    """A fault of the agent, or a full disk, must not become a fault of the user's program."""
    try:
        yield
    except Exception:
        with contextlib.suppress(Exception):
            current().write("trouble", step=step, traceback=traceback.format_exc())
