"""Records what the checks find, and counts the calls that they did and did not cover."""

from __future__ import annotations

import sys
import traceback
from typing import Any, Sequence

from . import compat, journal, values
from .comparison import Comparison
from .names import is_installed
from .outcomes import Uncheckable

WRONG_CALL_BYTES = 256 << 20
# The two counts that are no reasons, as docs/protocol.md has them.
CHECKED, PARTLY = "checked", "partly"
CAPTURED = "the program was recording a CUDA graph"
FOUND_WRONG, NOT_SAMPLED = "an earlier call of its graph was wrong", "it was not in the sample"


def reason_for(error: Exception) -> str:
    return str(error) if isinstance(error, Uncheckable) else f"a run on copies raised {error!r}"


def is_own_fault(error: Exception) -> bool:
    """The program's code may raise anything when it is run again. A name that the agent misses is another matter."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    ours = frame.f_globals.get("__name__", "").startswith("torchtriage_agent")
    return ours and isinstance(error, (AttributeError, ImportError, NameError))


def record_mismatch(number: int, found: list[dict[str, Any]], **fields: Any) -> None:
    callers: list[Any] = []
    for frame, number_of_line in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module == "torch._dynamo.eval_frame":
            callers.clear()
        elif not is_installed(module) and not module.startswith("torchtriage_agent"):
            callers.append((frame, number_of_line))
    line = [list(frame) for frame in traceback.StackSummary.extract(iter(callers[:1]))]
    activity = journal.BACKWARD if found[0]["what"] == "gradient" else journal.FORWARD
    log = journal.current()
    log.write("mismatch", graph=number, activity=activity, found=found, line=line, **{"call": log.calls, **fields})


def saved(name: str, arguments: Sequence[Any]) -> list[dict[str, Any]]:
    with compat.unobserved():
        store = values.Store(journal.current().folder, name, WRONG_CALL_BYTES)
        return values.describe_arguments(arguments, store, values.WANTS_WEIGHTS)


class Ledger:
    """Of one graph. It says once that the graph was checked, and once each reason why something in it was not."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.written: set[Any] = set()
        self.largest = self.least_explained = 0.0

    def _write(self, event: str, **fields: Any) -> None:
        if (key := (event, *fields.values())) not in self.written:
            self.written.add(key)
            with journal.never_failing("recording a check"):
                journal.current().write(event, graph=self.number, **fields)

    @staticmethod
    def count(outcome: str) -> None:
        """One call, as CHECKED, as PARTLY, or by the reason why it was not checked."""
        with journal.never_failing("counting a call"):
            journal.current().count(outcome[:300])

    def note(self, reason: str) -> None:
        self._write("unchecked", reason=reason[:300])

    def skip(self, reason: str) -> None:
        self.note(reason)
        self.count(reason)

    def wrong(self, found: list[dict[str, Any]], arguments: Sequence[Any], **fields: Any) -> None:
        with journal.never_failing("recording a wrong result"):
            record_mismatch(self.number, found, arguments=saved(f"wrong{self.number}", arguments), **fields)

    def _note_figures(self, right: list[dict[str, Any]], epsilon: float) -> None:
        """Of the values that differ the most, and of those that rounding explains the least."""
        for one in right:
            absolute, ratio = one["absolute"] or 0, (one["relative"] or 0) / max(one["rounding"] or 0, epsilon)
            if absolute > self.largest or ratio > self.least_explained:
                self.largest, self.least_explained = max(self.largest, absolute), max(self.least_explained, ratio)
                with journal.never_failing("recording a check"):
                    journal.current().write("measured", graph=self.number, found=[one], epsilon=epsilon)

    def compared(self, result: Comparison, epsilon: float, random: bool = False) -> None:
        """`random` says that the program's own call drew other random numbers than eager would have."""
        for reason in result.doubts:
            self.note(reason)
        if result.told:
            self._write("checked", random=random)
        self._note_figures(result.right, epsilon)
        self.count(result.doubts[0] if not result.told else PARTLY if result.doubts and not result.found else CHECKED)
