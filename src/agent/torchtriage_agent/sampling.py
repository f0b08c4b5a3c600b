"""Writes the stacks of a process to a file whenever it gets a signal."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
from types import FrameType

FAULTHANDLER_FRAMES = 100
# Python 3.13's faulthandler stops with this line at any constructor that has been called often enough to be optimized.
GAVE_UP = b"<invalid frame>\n"


def on_signal(number: int, file: int) -> None:
    """faulthandler answers even while C code runs, but leaves out the outer frames of a deep recursion, which are the
    ones that say what the compiler is at. Python adds those for the main thread, whose stack comes last.
    Where faulthandler gave up, Python adds the whole stack. The file must be open for reading too."""
    pid = os.getpid()

    def add_outer_frames(_: int, frame: FrameType | None) -> None:
        lines: dict[str, None] = {}
        gave_up = os.pread(file, len(GAVE_UP), max(os.fstat(file).st_size - len(GAVE_UP), 0)) == GAVE_UP
        depth = 0
        while frame is not None and os.getpid() == pid:
            depth += 1
            if gave_up or depth > FAULTHANDLER_FRAMES:
                code = frame.f_code
                lines[f'  File "{code.co_filename}", line {frame.f_lineno or 0} in {code.co_name}\n'] = None
            frame = frame.f_back
        os.write(file, "".join(lines).encode(errors="replace"))

    with contextlib.suppress(ValueError):  # only the main thread may
        signal.signal(number, add_outer_frames)
    faulthandler.register(number, file, chain=True)
    os.register_at_fork(after_in_child=lambda: faulthandler.unregister(number))
