"""Records the failures that end no process and may reach no log: warnings of the compiler, and errors in threads."""

from __future__ import annotations

import atexit
import logging
import sys
import threading
import traceback
from typing import Any

from . import journal
from .journal import never_failing

MAX_WARNINGS = 1000
COMPILER = ("torch._dynamo", "torch._inductor", "torch._functorch")


def install() -> None:
    make_record, report_thread = logging.getLogRecordFactory(), threading.excepthook
    room = MAX_WARNINGS

    def record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        nonlocal room
        made = make_record(*args, **kwargs)
        name = made.name or ""
        if room and name.startswith(COMPILER) and (made.levelno >= logging.WARNING or name.endswith("graph_breaks")):
            room -= 1
            with never_failing("recording a warning"):
                log = journal.current()
                lines = [made.getMessage(), *(traceback.format_exception(*made.exc_info) if made.exc_info else ())]
                activity, graph = log.activity
                log.write("logged", text="\n".join(lines), activity=activity, graph=graph, call=log.calls)
        return made

    def thread_ended(error: Any) -> None:
        with never_failing("recording a thread's error"):
            if not issubclass(error.exc_type, SystemExit):
                lines = traceback.format_exception(error.exc_type, error.exc_value, error.exc_traceback)
                journal.current().write("thread", traceback="".join(lines))
        report_thread(error)

    def exiting() -> None:
        if hasattr(sys, "last_value"):
            with never_failing("recording the program"):
                from . import calls

                calls.record_program()

    logging.setLogRecordFactory(record)
    threading.excepthook = thread_ended
    atexit.register(exiting)
