"""What one process of the target leaves in the capture folder. Each record is on disk before the step it describes."""

from __future__ import annotations

import contextlib
import faulthandler
import json
import mmap
import os
import signal
import struct
import tempfile
import time
import traceback
from typing import Any, Iterator

import torch

from . import interpreter, pytest_ids, sampling

IDLE, COMPILING, FORWARD, BACKWARD = range(4)
STATUS = struct.Struct("<qqq")  # activity, graph, calls of compiled functions
MAX_EVENT_BYTES = 256 << 20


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
        if "TORCHTRIAGE_SAMPLE" in os.environ:
            sampling.on_signal(signal.SIGURG, self.create("samples"))
        self.write("start", torch=str(torch.__version__), **interpreter.describe())
        if pytest_ids.running:
            self.note_test()

    def note_test(self) -> None:
        with open(os.path.join(self.folder, "test"), "w", encoding="utf-8", errors="replace") as file:
            file.write(pytest_ids.running)

    def create(self, name: str) -> int:
        return os.open(os.path.join(self.folder, name), os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)

    def create_marker(self, name: str) -> None:
        os.close(os.open(os.path.join(self.folder, os.pardir, name), os.O_CREAT, 0o600))

    def write(self, event: str, **fields: Any) -> None:
        if pytest_ids.running:
            fields.setdefault("test", pytest_ids.running)
        line = json.dumps({"event": event, "time": time.time(), **fields}, separators=(",", ":")) + "\n"
        self.room -= len(line)
        if self.room >= 0:
            os.write(self.events, line.encode())

    def switch(self, activity: tuple[int, int]) -> tuple[int, int]:
        """Notes what the process is doing, where it survives a crash. Returns what it did before."""
        before, self.activity = self.activity, activity
        STATUS.pack_into(self.status, 0, *activity, self.calls)
        return before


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
