"""Finds a compiled result that lies in the memory of an input, where eager gives it memory of its own."""

from __future__ import annotations

from typing import Any, Sequence

import torch

from . import compat, values
from .shadows import Outcome


class Alias:
    def __init__(self, real: Outcome, output: int, source: int) -> None:
        self.output, self.source = output, source
        self.tensor = real.inputs[source].detach()
        self.before = self.tensor.clone()

    def was_written(self) -> bool:
        with compat.unobserved():
            return not torch.allclose(self.tensor, self.before, rtol=0, atol=0, equal_nan=True)

    def difference(self, names: Sequence[str]) -> dict[str, Any]:
        found = {"got": "that of an input", "expected": "its own", "name": "".join(names[self.source :][:1])}
        return {"what": "output", "index": self.output, "kind": "memory", **found}


def _pairs(outcome: Outcome) -> set[tuple[int, int]]:
    inputs = [(i, compat.storage_id(value)) for i, value in enumerate(outcome.inputs) if values.has_data(value)]
    outputs = [(i, compat.storage_id(value)) for i, value in enumerate(outcome.outputs) if values.has_data(value)]
    return {(output, source) for output, memory in outputs for source, other in inputs if memory == other}


def find(real: Outcome, eager: Outcome) -> Alias | None:
    allowed = {output for output, _ in _pairs(eager)}
    unexpected = sorted(pair for pair in _pairs(real) if pair[0] not in allowed)
    return Alias(real, *unexpected[0]) if unexpected else None
