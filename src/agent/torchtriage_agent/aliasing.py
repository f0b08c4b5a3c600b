"""Finds a compiled result that lies in the memory of an input where eager gives it its own, or the other way round."""

from __future__ import annotations

import atexit
from typing import Any, Callable, ContextManager, Sequence

import torch

from . import compat, journal, values
from .ledger import Ledger
from .outcomes import Outcome


class Alias:
    def __init__(self, real: Outcome, output: int, source: int, is_shared: bool) -> None:
        self.output, self.source, self.is_shared = output, source, is_shared
        # That a copy keeps its value while the input goes on is what a program wants. That a write is lost is not.
        self.tensor = (real.inputs[source] if is_shared else real.outputs[output]).detach()
        self.before = self.tensor.clone()

    def was_written(self) -> bool:
        with compat.unobserved():
            return not torch.allclose(self.tensor, self.before, rtol=0, atol=0, equal_nan=True)

    def difference(self, names: Sequence[str]) -> dict[str, Any]:
        got, expected = ("that of an input", "its own")[:: 1 if self.is_shared else -1]
        name = "".join(names[self.source :][:1])
        return {
            "what": "output",
            "index": self.output,
            "kind": "memory",
            "got": got,
            "expected": expected,
            "name": name,
        }


def _pairs(outcome: Outcome) -> set[tuple[int, int]]:
    inputs = [(i, compat.storage_id(value)) for i, value in enumerate(outcome.inputs) if values.has_data(value)]
    outputs = [(i, compat.storage_id(value)) for i, value in enumerate(outcome.outputs) if values.has_data(value)]
    return {(output, source) for output, memory in outputs for source, other in inputs if memory == other}


def find(real: Outcome, eager: Outcome) -> list[Alias]:
    """One for each output that lies in the wrong memory."""
    found: dict[int, Alias] = {}
    for is_shared, some, others in ((True, _pairs(real), _pairs(eager)), (False, _pairs(eager), _pairs(real))):
        for output, source in sorted(some):
            differs = all(output != other for other, _ in others)
            if differs and output not in found and values.has_data(real.value("output", output)):
                found[output] = Alias(real, output, source, is_shared)
    return list(found.values())


class Watch:
    """Of one graph. A result in the wrong memory does harm only once that has been written to, so it is looked at
    again before the graph's next call, and when the program ends."""

    def __init__(
        self, ledger: Ledger, names: Sequence[str], function: Any, guard: Callable[[], ContextManager[None]]
    ) -> None:
        self.ledger, self.names, self.function, self.guard = ledger, names, function, guard
        self.suspects: list[Alias] = []
        self.is_open = True

    def look_at(self, real: Outcome, eager: Outcome, arguments: Sequence[Any], epsilon: float) -> None:
        """Which results lie in the memory of which inputs is the same in every call of a graph."""
        if not self.is_open:
            return
        self.suspects = find(real, eager)
        self.is_open = bool(self.suspects)
        if self.suspects:
            self.call = journal.current().calls, arguments[: len(self.names)], epsilon
            atexit.unregister(self.settle)
            atexit.register(self.settle)

    def settle(self) -> None:
        suspects, self.suspects = self.suspects, []
        if not suspects:
            return
        with self.guard():
            if found := [alias.difference(self.names) for alias in suspects if alias.was_written()]:
                (call, arguments, epsilon), self.is_open = self.call, False
                self.ledger.wrong(found, arguments, function=self.function, epsilon=epsilon, call=call)
