"""Notes which of pytest's tests is running, and how each one failed, however little pytest itself prints."""

from __future__ import annotations

import functools
import sys
import traceback
from typing import Any

running = ""
_unwritten: list[dict[str, Any]] = []


def _journal() -> Any:
    """None until the tests have imported torch, which is not the agent's to do."""
    return sys.modules.get("torchtriage_agent.journal")


def _begin(test: str) -> int:
    global running
    running = test
    if journal := _journal():
        with journal.never_failing("recording a test"):
            while _unwritten:
                journal.current().write("test_failed", **_unwritten.pop(0))
            journal.current().note_test()
            return journal.current().calls
    return 0


def install(runner: Any) -> None:
    if not hasattr(runner, "call_and_report") or not hasattr(runner, "check_interactive_exception"):
        return
    call_and_report, after_report = runner.call_and_report, runner.check_interactive_exception
    calls_before = 0
    errors: list[BaseException] = []

    # The one function that is handed the exception itself, whatever plugins there are.
    def keep_error(call: Any, report: Any) -> Any:
        errors[:] = [call.excinfo.value] if call.excinfo else []
        return after_report(call, report)

    @functools.wraps(call_and_report)
    def watched(item: Any, when: str, *args: Any, **kwargs: Any) -> Any:
        nonlocal calls_before
        if when == "setup":
            calls_before = _begin(item.nodeid)
        report = call_and_report(item, when, *args, **kwargs)
        if report.failed:
            calls = _begin(item.nodeid)
            lines = [line for e in errors for line in traceback.format_exception(type(e), e, e.__traceback__)]
            text = "".join(lines) or str(report.longrepr)
            last = bool(item.session.shouldfail or item.session.shouldstop)
            _unwritten.append(
                {"test": item.nodeid, "call": calls, "compiled": calls > calls_before, "last": last, "traceback": text}
            )
        errors.clear()
        if when == "teardown" or report.failed:
            _begin("" if when == "teardown" else item.nodeid)
        return report

    runner.call_and_report, runner.check_interactive_exception = watched, keep_error
