"""What one process of the target leaves in the capture folder. Each record is on disk before the step it describes."""

from __future__ import annotations

import collections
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

FOLDER = os.environ.get("TORCHTRIAGE_CAPTURE", "")  # read early, since a program may clear its environment
IDLE, COMPILING, FORWARD, BACKWARD = range(4)
STATUS = struct.Struct("<qqq")  # activity, graph, calls of compiled functions
COUNT, MOST_COUNTS = struct.Struct("<q"), 512
# The events that may tell of a failure which the program survives.
NEWS = ("mismatch", "logged", "failed", "thread")
SHORTEST_SECRET = 6
MAX_BYTES_OF_A_KIND = 128 << 20  # so that a flood of one kind of event costs no other


class Journal:
    def __init__(self, parent: Journal | None) -> None:
        """`parent` is that of the process that this one was forked from."""
        self.pid = os.getpid()
        self.folder = tempfile.mkdtemp(prefix=f"{self.pid}-", dir=FOLDER or os.environ["TORCHTRIAGE_CAPTURE"])
        self.events = self.create("events.jsonl")
        self.bytes_by_kind: collections.Counter[str] = collections.Counter()
        self.overflowed: set[str] = set()
        self.line_is_open = False
        status = self.create("status")
        os.write(status, bytes(STATUS.size))
        self.status = mmap.mmap(status, STATUS.size)
        self.calls = 0
        self.counts: mmap.mmap | None = None
        self.slots: dict[str, int] = {}
        self.activities: list[tuple[int, int]] = []
        self.told_variables: set[str] = set()
        self.stacks = self.keep_stacks(parent)
        if "TORCHTRIAGE_SAMPLE" in os.environ:
            sampling.on_signal(signal.SIGURG, self.create("samples"))
        role = {"supervised": _parent_is_python(), "control": "TORCHTRIAGE_CONTROL" in os.environ}
        self.write("start", torch=str(torch.__version__), **role, **interpreter.describe())
        if pytest_ids.running:
            self.note_test()

    def keep_stacks(self, parent: Journal | None) -> int | None:
        """Has faulthandler write to this journal, unless the program has its own use for it."""
        if not faulthandler.is_enabled():
            stacks = self.create("stacks")
            faulthandler.enable(stacks)
            return stacks
        with contextlib.suppress(OSError):
            if parent and parent.stacks is not None:
                inherited = os.fstat(parent.stacks)
                if os.path.samestat(inherited, os.stat(os.path.join(parent.folder, "stacks"))):
                    return os.dup2(self.create("stacks"), parent.stacks, inheritable=False)
        return None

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
        record = {"event": event, "time": time.time(), **fields}
        # A file name can hold half a surrogate pair, whose escape is no valid JSON.
        line = json.dumps(record, separators=(",", ":"), ensure_ascii=False).encode(errors="replace") + b"\n"
        if self.bytes_by_kind[event] + len(line) <= MAX_BYTES_OF_A_KIND:
            self.bytes_by_kind[event] += len(line)
            self.append(line)
            if event != "kernel":
                self.note_variables(line)
            if event in NEWS:
                with contextlib.suppress(OSError), open(self.create(os.path.join(os.pardir, "news")), "ab") as file:
                    file.write(b".")
        elif event == "trouble":
            _note_loss()
        elif event not in self.overflowed:
            self.overflowed.add(event)
            reason = f"they pass {MAX_BYTES_OF_A_KIND >> 20} MB, and some were dropped"
            self.write("trouble", step=f"keeping its `{event}` records", traceback=reason)

    def count(self, what: str) -> None:
        """Adds one to a number that outlives a kill, and costs no write."""
        if self.counts is None:
            os.write(file := self.create("counts"), bytes(COUNT.size * MOST_COUNTS))
            self.counts = mmap.mmap(file, COUNT.size * MOST_COUNTS)
        if what not in self.slots and len(self.slots) >= MOST_COUNTS - 1:
            what = "other reasons"
        if what not in self.slots:
            self.slots[what] = len(self.slots)
            self.write("counted", reason=what)
        offset = COUNT.size * self.slots[what]
        COUNT.pack_into(self.counts, offset, COUNT.unpack_from(self.counts, offset)[0] + 1)

    def append(self, line: bytes) -> None:
        # What a full disk left of the last line must not spoil this one too.
        data = b"\n" + line if self.line_is_open else line
        try:
            self.line_is_open = os.write(self.events, data) < len(data)
        except OSError:
            self.line_is_open = True
        if self.line_is_open:
            _note_loss()

    @property
    def activity(self) -> tuple[int, int]:
        """The latest that has not ended. Those of different threads end in any order."""
        return (self.activities[-1:] or [(IDLE, 0)])[0]

    def begin(self, activity: tuple[int, int]) -> None:
        self.activities.append(activity)
        self.note_status()

    def end(self, activity: tuple[int, int]) -> None:
        if activity in self.activities:
            self.activities.remove(activity)
        self.note_status()

    def note_status(self) -> None:
        """Notes what the process is doing, where it survives a crash."""
        STATUS.pack_into(self.status, 0, *self.activity, self.calls)

    def note_variables(self, line: bytes) -> None:
        """A script can set a secret that torchtriage never saw. Only values that a record holds anyway are told."""
        for name, value in list(os.environ.items()):
            if len(value) < SHORTEST_SECRET or name in self.told_variables:
                continue
            if json.dumps(value, ensure_ascii=False)[1:-1].encode(errors="replace") in line:
                self.told_variables.add(name)
                with contextlib.suppress(OSError), open(self.create("variables"), "ab") as file:
                    file.write(os.fsencode(f"{name}={value}\0"))


_current: Journal | None = None


def _parent_is_python() -> bool:
    try:
        return "python" in os.path.basename(os.readlink(f"/proc/{os.getppid()}/exe"))
    except OSError:
        return True


def _note_loss() -> None:
    """Gives the file `loaded` a length, which takes no room even on a full disk."""
    if FOLDER:
        with contextlib.suppress(OSError):
            os.truncate(os.path.join(FOLDER, "loaded"), 1)


def existing() -> Journal | None:
    """None if this process has had nothing to record."""
    return _current if _current and _current.pid == os.getpid() else None


def current() -> Journal:
    global _current
    if _current is None or _current.pid != os.getpid():
        try:
            _current = Journal(_current)
        except OSError:
            _note_loss()
            raise
    return _current


@contextlib.contextmanager
def never_failing(step: str) -> Iterator[None]:
    """A fault of the agent, or a full disk, must not become a fault of the user's program."""
    try:
        yield
    except Exception:
        with contextlib.suppress(Exception):
            current().write("trouble", step=step, traceback=traceback.format_exc())
