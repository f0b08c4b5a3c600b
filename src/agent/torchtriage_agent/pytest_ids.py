"""Notes which of pytest's tests is running, and how each one failed, however little pytest itself prints."""

from __future__ import annotations

import sys
import traceback
from typing import Any, Generator

running = ""
_unwritten: list[tuple[str, dict[str, Any]]] = []


def _journal() -> Any:
    """None until the tests have imported torch, which is not the agent's to do."""
    return sys.modules.get("torchtriage_agent.journal")


def _catch_up() -> int:
    """Writes what is waiting, if that is possible yet. Returns the number of compiled calls so far."""
    if journal := _journal():
        with journal.never_failing("recording a test"):
            log = journal.current()
            while _unwritten:
                event, fields = _unwritten.pop(0)
                log.write(event, **fields)
            log.note_test()
            return int(log.calls)
    return 0


def _write(event: str, **fields: Any) -> None:
    _unwritten.append((event, fields))
    _catch_up()


def _record_failure(test: str, call: Any, report: Any, calls_before: int) -> None:
    error = call.excinfo.value if call.excinfo else None
    # pytest wraps an error in a module's imports or syntax in one of its own.
    if error is not None and type(error).__name__ == "CollectError":
        error = error.__cause__
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__)) if error is not None else ""
    calls = _catch_up()
    _write("test_failed", test=test, call=calls, compiled=calls > calls_before, traceback=text or str(report.longrepr))


def _plugin() -> object:
    import pluggy

    hook = pluggy.HookimplMarker("pytest")

    class Watcher:
        calls_before = 0
        failed_item: Any = None
        collection_failed = False

        @hook(tryfirst=True)
        def pytest_runtest_setup(self, item: Any) -> None:
            global running
            running = item.nodeid
            # Plugins that give a failed test another try set it up again.
            if item is self.failed_item:
                _write("test_retried", test=running)
            self.failed_item, self.calls_before = None, _catch_up()

        # Subtests come through here too. As the outermost wrapper, it sees the outcome that xfail and the like leave.
        @hook(hookwrapper=True, tryfirst=True)
        def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
            global running
            outcome = yield
            if outcome.excinfo is None and outcome.get_result().failed:
                self.failed_item = item
                _record_failure(item.nodeid, call, outcome.get_result(), self.calls_before)
            if call.when == "teardown":
                running = ""
                _catch_up()

        def pytest_exception_interact(self, node: Any, call: Any, report: Any) -> None:
            if call.when == "collect" and report.failed:
                self.collection_failed = True
                _record_failure(node.nodeid, call, report, 0)

        def pytest_sessionfinish(self, session: Any) -> None:
            goes_on = session.config.getoption("continue_on_collection_errors", False)
            if session.shouldfail or session.shouldstop or (self.collection_failed and not goes_on):
                _write("tests_stopped")

    return Watcher()


def install(runner: Any) -> None:
    """pytest's runner is a plugin that every session has, so it can bring ours along."""
    start = getattr(runner, "pytest_sessionstart", None)
    if start is None:
        _write("trouble", step="hooking pytest", traceback="its runner has no pytest_sessionstart")
        return

    def pytest_sessionstart(session: Any) -> None:
        session.config.pluginmanager.register(_plugin())
        start(session)

    runner.pytest_sessionstart = pytest_sessionstart
