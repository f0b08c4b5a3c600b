"""Holds all that a compiled call gave against what eager gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Iterator, Tuple

import torch

from . import references, shadows
from .gauges import Gauge, Limits, dense
from .outcomes import KINDS, Outcome, Uncheckable, rule
from .shadows import Replay

Function = Callable[..., Any]
Place = Tuple[str, int]  # output, input or gradient, and which one

NO_DIGITS = "rounding leaves some of its values no reliable digit, so an error in them might not show"


@dataclass
class Comparison:
    """The wrong values, the reasons why others could not be judged, and whether any was seen to be right."""

    found: list[dict[str, Any]] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    agreed: bool = False
    # The values that differ without being wrong, and for each what a later call may differ by.
    right: list[dict[str, Any]] = field(default_factory=list)
    settled: dict[Place, Limits] = field(default_factory=dict)

    @property
    def told(self) -> bool:
        return bool(self.found) or self.agreed or not self.doubts


def epsilon_of(dtypes: set[torch.dtype]) -> float:
    """That of the coarsest floating-point type."""
    inexact = [dtype for dtype in dtypes if dtype.is_floating_point or dtype.is_complex]
    return max(torch.finfo(dtype).eps for dtype in inexact or [torch.float32])


def _attribute(tensor: torch.Tensor, kind: str) -> Any:
    if kind != "shape":
        return getattr(tensor, kind)
    return [tuple(part.shape) for part in tensor.detach().unbind()] if tensor.is_nested else tuple(tensor.shape)


def _attributes(got: Any, eager: Any, with_gradient: bool) -> dict[str, Any] | None:
    if not isinstance(got, torch.Tensor) or not isinstance(eager, torch.Tensor):
        # Dynamo passes some floats as tensors.
        numbers = all(type(value) is float or (torch.is_tensor(value) and value.dim() == 0) for value in (got, eager))
        same = numbers or (not isinstance(got, torch.Tensor) and not isinstance(eager, torch.Tensor) and got == eager)
        return None if same else {"kind": "values", "got": str(got)[:40], "expected": str(eager)[:40]}
    for kind in ("shape", "dtype", "requires_grad")[: 2 + with_gradient]:
        if _attribute(got, kind) != _attribute(eager, kind):
            return {"kind": kind, "got": str(_attribute(got, kind)), "expected": str(_attribute(eager, kind))}
    return None


def _identical(got: Any, eager: Any) -> bool:
    """For values of the same attributes."""
    if not isinstance(got, torch.Tensor) or not isinstance(eager, torch.Tensor):
        return bool(got == eager)
    return got is eager or eager.is_meta or torch.equal(dense(got), dense(eager))


def same(got: Any, eager: Any) -> bool:
    return not _attributes(got, eager, False) and _identical(got, eager)


def pairs(got: Outcome, eager: Outcome) -> Iterator[tuple[Place, Any, Any]]:
    for what, kind in KINDS.items():
        for index, (a, b) in enumerate(zip(getattr(got, kind), getattr(eager, kind))):
            if a is not None or b is not None:
                yield (what, index), a, b


def _is_astray(exact: Outcome, eager: Outcome) -> bool:
    """Some kernels draw other random numbers in another dtype."""
    inexact = [(a, b) for a, b in zip(exact.outputs, eager.outputs) if torch.is_tensor(b) and b.is_floating_point()]
    rows = ((dense(a), dense(b)) for a, b in inexact)
    return any(a.shape != b.shape or (a - b).norm() > 0.05 * b.float().norm() for a, b in rows)


def differences(
    got: Outcome,
    eager: Outcome,
    epsilon: float,
    nudged: Iterable[tuple[int, Outcome]] = (),
    exact: Callable[[], Outcome | None] = lambda: None,
) -> Comparison:
    """Finds each value that is further from eager than the other runs explain. Gradients count if all else is right."""
    if len(got.outputs) != len(eager.outputs):
        counts = {"got": f"{len(got.outputs)} values", "expected": f"{len(eager.outputs)} values"}
        return Comparison([{"what": "output", "index": 0, "kind": "shape", **counts}])
    result, gauges, has_blind_output = Comparison(), {}, False
    for (what, index), a, b in pairs(got, eager):
        try:
            if difference := _attributes(a, b, what == "output"):
                result.found.append({"what": what, "index": index, **difference})
            elif not _identical(a, b):
                gauges[what, index] = Gauge(a, b, epsilon)
            else:
                # Most inputs are only read, so that they agree says nothing.
                result.agreed |= what != "input" and torch.is_tensor(b)
        except Uncheckable as reason:
            result.doubts.append(str(reason))
    for turn, run in nudged if gauges else ():
        for place, gauge in gauges.items():
            gauge.add_nudged(run.value(*place), turn)
        del run
    if gauges and (wide := exact()) and not (eager.drew and _is_astray(wide, eager)):
        for place, gauge in gauges.items():
            gauge.add_exact(wide.value(*place))
    for (what, index), gauge in gauges.items():
        reading = gauge.read()
        (result.found if reading.is_wrong else result.right).append(
            {"what": what, "index": index, **reading.difference}
        )
        if reading.settled:
            result.settled[what, index] = reading.settled
        if reading.doubtful and not reading.is_wrong:
            result.doubts.append(NO_DIGITS)
            has_blind_output |= what == "output" and not reading.telling
        result.agreed |= what != "input" and not reading.is_wrong and (reading.telling or not reading.doubtful)
    # That a lesser output is right says nothing of one that could be anything.
    result.agreed &= not has_blind_output
    result.found.sort(key=lambda one: (list(KINDS).index(one["what"]), one["index"]))
    result.found = [
        one for one in result.found if (one["what"] == "gradient") == (result.found[0]["what"] == "gradient")
    ]
    return result


def beyond_rounding(
    got: Outcome,
    eager: Outcome,
    function: Function,
    replay: Replay,
    epsilon: float,
    nudging: Callable[[references.Nudged], Function] | None = None,
) -> Comparison:
    """`eager` is what `function` gave. The further runs are made only if that is not enough."""
    backward = bool(got.gradients)
    with shadows.unseen(replay.moment), torch.no_grad():
        if not rule()["measures"] and not (first := differences(got, eager, epsilon)).found:
            return first
        nudged = references.nudged(nudging or (lambda _: function), replay, backward)
        return differences(
            got, eager, epsilon, nudged, lambda: references.in_higher_precision(function, replay, backward, epsilon)
        )


def without_values(got: Outcome, eager: Outcome, reason: str) -> Comparison:
    """For a call whose values may rightly differ, for this reason. Its shapes and dtypes may not."""
    with torch.no_grad():
        found = differences(got, eager, epsilon_of(set())).found
    return Comparison([one for one in found if one["kind"] not in ("values", "nonfinite")], [reason])
