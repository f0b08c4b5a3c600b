"""A quick comparison for the calls of a graph whose rounding has been measured. It can only clear a call."""

from __future__ import annotations

import collections
import math
from typing import Any

import torch

from . import comparison, compat_checks
from .comparison import Comparison, Place
from .gauges import MANY, Limits, usual_size
from .outcomes import Outcome

BATCH_BYTES, GROWTH = 64 << 20, 4


class Screen:
    """Measures as a gauge does, but many tensors at a time, since on a GPU the time goes into launching and waiting."""

    def __init__(self, measured: Comparison, eager: Outcome, epsilon: float) -> None:
        self.doubts, self.agreed, self.least = measured.doubts, measured.agreed, Limits.without_rounding(epsilon)
        self.limits = measured.settled
        # Training changes the size of a value, but hardly how its usual element relates to the mean one. A mask
        # that comes in later does, so the usual size may not grow much.
        self.usual: dict[Place, tuple[float, float]] = {}
        for place, _, value in comparison.pairs(eager, eager):
            if self._suits(value):
                usual = usual_size(value.detach().reshape(-1))
                mean = compat_checks.sums_of_sizes([value])[0] / value.numel()
                self.usual[place] = usual / (mean or math.inf), GROWTH * usual

    @staticmethod
    def _suits(value: Any) -> bool:
        plain = type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided
        return plain and value.is_floating_point() and value.element_size() > 1 and value.numel() > 0

    def _clears_batch(self, batch: list[tuple[Place, torch.Tensor, torch.Tensor]]) -> bool:
        places, got, eager = zip(*batch)
        known = [self.usual.get(place, (0, 0)) for place in places]
        means = [total / value.numel() for total, value in zip(compat_checks.sums_of_sizes(eager), eager)]
        usual = [min(most, share * mean) for (share, most), mean in zip(known, means)]
        for place, a, b, (largest, total) in zip(places, got, eager, compat_checks.errors_of(got, eager, usual)):
            limits = self.limits.get(place, self.least)
            is_within = largest <= limits.largest and (total <= limits.mean * b.numel() or b.numel() < MANY)
            # The figures are no numbers where a tensor holds only zeros, or an infinity.
            if not is_within and not torch.equal(a, b):
                return False
        return True

    def clears(self, got: Outcome, eager: Outcome) -> bool:
        batches: dict[Any, list[Any]] = collections.defaultdict(list)
        size = 0
        for place, a, b in comparison.pairs(got, eager):
            if not (self._suits(b) and self._suits(a) and (a.shape, a.dtype, a.device) == (b.shape, b.dtype, b.device)):
                if not comparison.same(a, b):
                    return False
            elif a.data_ptr() != b.data_ptr():
                size += b.nbytes
                batches[b.dtype, b.device, size // BATCH_BYTES].append((place, a, b))
        return len(got.outputs) == len(eager.outputs) and all(map(self._clears_batch, batches.values()))
