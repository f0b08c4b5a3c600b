"""Records the compiler's warnings, which may reach no log."""

from __future__ import annotations

import logging
import traceback
from typing import Any

from . import journal, pytest_ids, uncaught
from .journal import never_failing

COMPILER = ("torch._dynamo", "torch._inductor", "torch._functorch")
_make_record = logging.getLogRecordFactory()
_written: set[int] = set()


def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
    made = _make_record(*args, **kwargs)
    name = made.name or ""
    if name.startswith(COMPILER) and name.endswith("__recompiles"):
        with never_failing("recording a recompile"):
            journal.current().write("recompiled", text=made.getMessage())
    elif name.startswith(COMPILER) and (made.levelno >= logging.WARNING or name.endswith("graph_breaks")):
        with never_failing("recording a warning"):
            log = journal.current()
            lines = [made.getMessage(), *(traceback.format_exception(*made.exc_info) if made.exc_info else ())]
            text, (activity, graph) = "\n".join(lines), log.activity
            # Some come with every call, and a repeat says nothing new.
            key = hash((log.pid, pytest_ids.running, graph, text))
            if key not in _written and "logged" not in log.overflowed:
                _written.add(key)
                log.write("logged", text=text, activity=activity, graph=graph, call=log.calls)
    return made


def install() -> None:
    logging.setLogRecordFactory(make_record)
    uncaught.install()
