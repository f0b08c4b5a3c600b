"""Measures one compiled value against eager, and eager against its own other runs. docs/checking.md gives the rule."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Iterator

import torch

from . import references
from .outcomes import Uncheckable, parts_of, rule

MASK_VALUE, SAMPLE, MANY = 9e3, 1 << 16, 32
MAX_DENSE_ELEMENTS = 1 << 26
CHUNK = 1 << 22  # so that measuring a large tensor takes little memory beside it


def dense(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_nested:
        return torch.cat([part.reshape(-1) for part in tensor.unbind()])
    if hasattr(tensor, "__tensor_flatten__"):
        parts = [dense(part) for part in parts_of(tensor).values() if torch.is_tensor(part)]
        return parts[0] if len(parts) == 1 else torch.cat([part.reshape(-1).double() for part in parts])
    if tensor.layout == torch.strided:
        return tensor.dequantize() if tensor.is_quantized else tensor.as_subclass(torch.Tensor)
    if tensor.numel() > MAX_DENSE_ELEMENTS:
        raise Uncheckable("it gives a sparse tensor that is too large to compare")
    return tensor.to_dense()


def row_of(value: Any) -> torch.Tensor:
    """Its real numbers, in one dimension."""
    tensor = dense(value.detach()) if torch.is_tensor(value) else torch.tensor(value + 0.0, dtype=torch.float64)
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).reshape(-1)


def _gap(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Infinite where just one is NaN."""
    return torch.where((a == b) | (a.isnan() & b.isnan()), 0, (a - b).abs().nan_to_num(math.inf, math.inf))


def usual_size(row: torch.Tensor) -> float:
    """Zeros and the large numbers of masks have no say in it."""
    sizes = row[:: 1 + len(row) // SAMPLE].double().abs().nan_to_num(0, 0)
    sizes = sizes[sizes > 0]
    if (sizes < MASK_VALUE).any():
        sizes = sizes[sizes < MASK_VALUE]
    return sizes.mean().item() if len(sizes) else 1


@dataclass
class Limits:
    """For the largest error of an element, and for the mean."""

    largest: float
    mean: float

    @staticmethod
    def without_rounding(epsilon: float) -> Limits:
        return Limits(max(rule()["floor"], rule()["margin"] * epsilon), max(rule()["floor"], epsilon))


@dataclass
class Reading:
    """`doubtful` says that rounding may hide an error, and `telling` that a widespread one would still have shown."""

    difference: dict[str, Any]
    is_wrong: bool
    doubtful: bool = False
    telling: bool = False
    # Within these, a later call needs no further runs.
    settled: Limits | None = None


class Gauge:
    """It is shown the other eager runs one by one, and keeps none of them but the one in higher precision."""

    def __init__(self, got: Any, eager: Any, epsilon: float) -> None:
        self.got, self.eager, self.epsilon = row_of(got), row_of(eager), epsilon
        self.exact: torch.Tensor | None = None
        self.rounding = self.mean_rounding = 0.0
        self.is_inexact = self.eager.is_floating_point()
        self.usual = usual_size(self.eager) if self.is_inexact else 1
        # The elements that overflow or are undefined in only some runs, and those that the call never wrote to.
        self.unreliable = torch.zeros_like(self.eager, dtype=torch.bool)
        self.unset: torch.Tensor | None = None
        self.integer_runs: list[torch.Tensor] = []

    def _comparable(self, value: Any) -> torch.Tensor | None:
        row = row_of(value) if isinstance(value, (torch.Tensor, float)) else None
        return row if row is not None and row.shape == self.eager.shape else None

    def _chunks(self, *rows: torch.Tensor) -> Iterator[tuple[slice, list[torch.Tensor]]]:
        """Of the rows, after those of eager and of what an error in it is relative to."""
        dtype = torch.float64 if self.eager.dtype == torch.float64 else torch.float32
        for start in range(0, len(self.eager), CHUNK):
            part = slice(start, start + CHUNK)
            eager, *rest = (row[part].to(self.eager.device, dtype) for row in (self.eager, *rows))
            yield part, [eager, eager.abs().nan_to_num(0, 0) + self.usual, *rest]

    def _add_noise(self, row: torch.Tensor, overstated: float) -> None:
        if not self.is_inexact:
            return self.integer_runs.append(row)
        total = 0.0
        for part, (eager, scale, other) in self._chunks(row):
            gap = _gap(other, eager)
            self.unreliable[part] |= ~gap.isfinite()
            noise = torch.where(self.unreliable[part], 0, gap / scale)
            largest, some = torch.stack([noise.max(), noise.clamp(max=1).sum()]).tolist()
            self.rounding, total = max(self.rounding, largest), total + some
        mean = total / len(self.eager)
        # Errors are cut off at 1, so a mean near that overstates nothing.
        self.mean_rounding = max(self.mean_rounding, mean if mean > rule()["no_digits"] else mean / overstated)

    def add_nudged(self, value: Any, turn: int) -> None:
        if (row := self._comparable(value)) is not None:
            poison = references.poison(row.dtype, turn)
            poisoned = row.isnan() if math.isnan(poison) else row == poison
            self.unset = poisoned if self.unset is None else self.unset & poisoned
            self._add_noise(row, rule()["nudges_overstate"] if references.is_coarse(self.epsilon) else 1)

    def add_exact(self, value: Any) -> None:
        """After the nudged runs, which tell what is unwritten memory in it."""
        if (row := self._comparable(value)) is not None:
            self.exact = row
            self._add_noise(row, 1)

    def _errors(self) -> Iterator[tuple[slice, torch.Tensor]]:
        for part, (eager, scale, got, exact) in self._chunks(
            self.got, self.eager if self.exact is None else self.exact
        ):
            yield part, torch.minimum(_gap(got, eager), _gap(got, exact)) / scale

    def _limits(self) -> Limits:
        margin, least = rule()["margin"], Limits.without_rounding(self.epsilon)
        if self.rounding > rule()["unstable"] * references.step_for(self.epsilon):
            margin = rule()["margin_if_unstable"]
        if self.rounding > rule()["no_digits"]:
            # It is what rounding left of terms that cancel, and compiled code may have rounded them more coarsely.
            margin = rule()["margin_without_digits"] * max(self.epsilon / torch.finfo(self.eager.dtype).eps, 1)
        # TF32 comes with other algorithms for each layout, and some leave a few elements ten times as far off.
        if self.eager.dtype == torch.float32 and self.epsilon == torch.finfo(torch.float16).eps:
            least.largest *= rule()["margin_of_tf32"]
        mean = max(least.mean, rule()["mean_margin"] * self.mean_rounding) if len(self.eager) >= MANY else math.inf
        return Limits(max(least.largest, margin * self.rounding), mean)

    def _describe(self, wrong: torch.Tensor, error: float, rounding: float) -> dict[str, Any]:
        """By the worst of the wrong elements, or of all if none is wrong."""
        among, worst, absolute = wrong if wrong.any() else ~self.unreliable, 0, -1.0
        for part, (eager, _, got) in self._chunks(self.got):
            gap, place = torch.where(among[part], _gap(got, eager), -1).max(0)
            if gap > absolute:
                worst, absolute = part.start + int(place), gap.item()
        return {
            "kind": "values" if math.isfinite(error) else "nonfinite",
            "got": repr(self.got[worst].item()),
            "expected": repr(self.eager[worst].item()),
            "absolute": max(absolute, 0) if math.isfinite(error) and math.isfinite(absolute) else None,
            "relative": error if math.isfinite(error) else None,
            "rounding": rounding if math.isfinite(rounding) else None,
            "wrong": int(wrong.count_nonzero()),
            "elements": wrong.numel(),
            "integer": not self.is_inexact,
        }

    def _read_integers(self, written: Any) -> Reading:
        def share(row: torch.Tensor) -> float:
            return int(((row != self.eager) & written).count_nonzero()) / len(row)

        error, rounding = share(self.got), max(map(share, self.integer_runs), default=0.0)
        limit = rule()["margin"] * rounding
        wrong = (self.got != self.eager) & written & (error > limit)
        return Reading(self._describe(wrong, error, rounding), error > limit, doubtful=error > 0 and limit >= 1)

    def read(self) -> Reading:
        written = torch.ones_like(self.unreliable) if self.unset is None else ~self.unset
        if not self.is_inexact:
            return self._read_integers(written)
        limits, least = self._limits(), Limits.without_rounding(self.epsilon)
        largest = mean = undefined = 0.0
        for part, errors in self._errors():
            excused = (errors > least.largest) & self.unreliable[part] & written[part]
            errors = errors.masked_fill(self.unreliable[part], 0)
            most, some, more = torch.stack([errors.max(), errors.clamp(max=1).sum(), excused.any().to(errors)]).tolist()
            largest, mean, undefined = max(largest, most), mean + some / len(self.eager), undefined + more
        # A few elements that tip over must not excuse all the others, so the mean has a limit of its own.
        by_mean = largest <= limits.largest and mean > limits.mean
        is_wrong, wrong = by_mean or largest > limits.largest, torch.zeros_like(written)
        for part, errors in self._errors() if is_wrong else ():
            wrong[part] = (errors > (limits.mean if by_mean else limits.largest)) & ~self.unreliable[part]
        figures = (mean, self.mean_rounding) if by_mean else (largest, self.rounding)
        telling = limits.mean < rule()["telling"] and not self.unreliable.all()
        has_no_digits = self.rounding > rule()["no_digits"] and largest > least.largest and not telling
        settled = Limits(
            max(least.largest, min(limits.largest, rule()["settled"] * max(largest, self.rounding))),
            max(least.mean, min(limits.mean, rule()["settled"] * max(mean, self.mean_rounding))),
        )
        return Reading(self._describe(wrong, *figures), is_wrong, has_no_digits or undefined > 0, telling, settled)
