"""In a rerun, lists the files that the program reads and that were written during its first run."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from typing import Any


def install(folder: str) -> None:
    """TORCHTRIAGE_WRITTEN holds the first and the last moment of that run, in seconds since 1970."""
    first, last = map(float, os.environ["TORCHTRIAGE_WRITTEN"].split())
    listing = os.open(os.path.join(folder, "reads"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int) or arguments[2] & (os.O_WRONLY | os.O_TRUNC):
            return
        with contextlib.suppress(OSError, TypeError, ValueError):
            status = os.stat(arguments[0])
            if stat.S_ISREG(status.st_mode) and first <= status.st_mtime <= last:
                os.write(listing, os.fsencode(os.path.realpath(arguments[0])) + b"\0")

    sys.addaudithook(on_event)
