"""Records the failures that end no process and may reach no log: warnings of the compiler, and errors in threads."""

from __future__ import annotations

import atexit
import itertools
import logging
import sys
import threading
import traceback
from typing import Any

from . import journal
from .journal import never_failing

MAX_WARNINGS = 1000
COMPILER = ("torch._dynamo", "torch._inductor", "torch._functorch")
_make_record = logging.getLogRecordFactory()
_report_thread = threading.excepthook
_warnings = itertools.count()


def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
    made = _make_record(*args, **kwargs)
    name = made.name or ""
    matters = name.startswith(COMPILER) and (made.levelno >= logging.WARNING or name.endswith("graph_breaks"))
    if matters and next(_warnings) < MAX_WARNINGS:
        with never_failing("recording a warning"):
            log = journal.current()
            lines = [made.getMessage(), *(traceback.format_exception(*made.exc_info) if made.exc_info else ())]
            activity, graph = log.activity
            log.write("logged", text="\n".join(lines), activity=activity, graph=graph, call=log.calls)
    return made


def _thread_ended(error: Any) -> None:
    with never_failing("recording a thread's error"):
        if not issubclass(error.exc_type, SystemExit):
            lines = traceback.format_exception(error.exc_type, error.exc_value, error.exc_traceback)
            journal.current().write("thread", traceback="".join(lines))
    _report_thread(error)


def _exiting() -> None:
    if hasattr(sys, "last_value"):
        with never_failing("recording the program"):
            from . import calls

            calls.record_program()


def install() -> None:
    logging.setLogRecordFactory(make_record)
    threading.excepthook = _thread_ended
    atexit.register(_exiting)
