"""Chooses the calls of one graph that are checked, when not all of them are."""

from __future__ import annotations

import math
from typing import Any, Sequence

import torch

from . import compat_checks
from .gauges import dense
from .outcomes import flat, rule

_checks_all = False


def _can_overflow(value: Any) -> bool:
    """Few ops take a float of 8 bits."""
    is_inexact = torch.is_tensor(value) and value.is_floating_point() and value.element_size() > 1
    return is_inexact and value.numel() > 0 and not value.is_meta


class Schedule:
    """The gaps double up to the rule's longest. A call with new sizes is checked in any case."""

    def __init__(self, varying: Sequence[int]) -> None:
        """`varying` are the places of the arguments whose sizes or values can change without a new graph."""
        self.varying, self.calls, self.next = varying, 0, 1
        self.sizes: set[Any] = set()
        # A mask rightly holds infinities.
        self.masks: set[int] | None = None

    def sizes_of(self, arguments: Sequence[Any]) -> tuple[str, ...]:
        return tuple(str(getattr(arguments[i], "shape", arguments[i])) for i in self.varying)

    def is_due(self, arguments: Sequence[Any]) -> bool:
        self.calls += 1
        if _checks_all or rule()["longest_gap"] <= 1:
            return True
        sizes = self.sizes_of(arguments)
        if self.calls >= self.next:
            self.next = self.calls + min(self.calls, int(rule()["longest_gap"]))
        elif sizes in self.sizes:
            return False
        self.sizes.add(sizes)
        return True

    def is_alarmed_by(self, outputs: Any) -> bool:
        """Whether these are the first results of the process that are not finite. From then on all calls are due."""
        global _checks_all
        if _checks_all or rule()["longest_gap"] <= 1:
            return False
        rows = {i: dense(one.detach()) for i, one in enumerate(flat(outputs)) if _can_overflow(one)}
        ends = compat_checks.numbers_in([end for row in rows.values() for end in torch.aminmax(row)])
        spans = dict(zip(rows, zip(ends[::2], ends[1::2])))
        infinite = {i for i, span in spans.items() if any(map(math.isinf, span))}
        self.masks = infinite if self.masks is None else self.masks
        _checks_all = bool(infinite - self.masks) or any(map(math.isnan, ends))
        return _checks_all
