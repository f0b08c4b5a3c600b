"""Records the errors that end a process or a thread, and that a process came to its end by itself.

The exit status that torchtriage sees may be a shell's or a parent's, and the traceback may go anywhere.
"""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
import traceback
from typing import Any, NoReturn

from . import journal
from .journal import never_failing

_report_thread, _print_exc, _exit = threading.excepthook, traceback.print_exc, os._exit


def _record(event: str, error: BaseException | None) -> None:
    if error is not None and not isinstance(error, SystemExit):
        log, lines = journal.current(), traceback.format_exception(type(error), error, error.__traceback__)
        log.write(event, traceback="".join(lines), call=log.calls)


def _thread_ended(ending: Any) -> None:
    with never_failing("recording a thread's error"):
        _record("thread", ending.exc_value)
    _report_thread(ending)


@functools.wraps(_print_exc)
def _printing(*args: Any, **kwargs: Any) -> None:
    """multiprocessing catches the error that ends a child, and only prints it. The child may have imported torch when
    it was already running, so there is no earlier place to wait for that error."""
    if sys._getframe(1).f_globals.get("__name__") in ("multiprocessing.process", "multiprocess.process"):
        with never_failing("recording a child's error"):
            _record("uncaught", sys.exc_info()[1])
    _print_exc(*args, **kwargs)


def _ending() -> None:
    """Python keeps an uncaught error in sys.last_value, whatever sys.excepthook is. pytest puts the errors that it
    catches there too, but those never got to the outermost frame."""
    with never_failing("recording the end of a process"):
        trace = getattr(sys, "last_traceback", None)
        if trace is not None and trace.tb_frame.f_back is None:
            _record("uncaught", getattr(sys, "last_value", None))
        if log := journal.existing():
            log.write("exit")


@functools.wraps(_exit, assigned=("__name__", "__qualname__", "__doc__"))
def _exiting_at_once(status: int) -> NoReturn:
    _ending()
    _exit(status)


def _exiting() -> None:
    _ending()
    if hasattr(sys, "last_value"):
        with never_failing("recording the program"):
            from . import calls

            calls.record_program()


def install() -> None:
    threading.excepthook = _thread_ended
    traceback.print_exc = _printing
    _exiting_at_once.__module__ = "os"  # where pickle looks for it
    os._exit = _exiting_at_once
    atexit.register(_exiting)
