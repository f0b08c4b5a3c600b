"""Measures a compiled call against eager. docs/results.md gives the rule, and torchtriage sets its numbers."""

from __future__ import annotations

import functools
import json
import math
import os
from dataclasses import dataclass, field
from typing import Any, Callable, Sequence

import torch

from . import compat_checks, references, shadows
from .shadows import Moment, Outcome, Uncheckable

Function = Callable[..., Any]
PARTS = {"output": "outputs", "input": "inputs", "gradient": "gradients"}
MASK_VALUE, SAMPLE, MANY = 9e3, 1 << 16, 32
MAX_DENSE_ELEMENTS = 1 << 26
NO_DIGITS = "rounding leaves some of its values no reliable digit, so an error in them might not show"


@dataclass
class Comparison:
    """The wrong values, the reasons why others could not be judged, and whether any was seen to be right."""

    found: list[dict[str, Any]] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    agreed: bool = False

    @property
    def told(self) -> bool:
        return bool(self.found) or self.agreed or not self.doubts


@functools.lru_cache(maxsize=None)
def rule() -> dict[str, float]:
    return json.loads(os.environ["TORCHTRIAGE_CHECK"])


def dtypes_of(values: Sequence[Any]) -> set[torch.dtype]:
    return {value.dtype for value in values if isinstance(value, torch.Tensor)}


def epsilon_of(dtypes: set[torch.dtype]) -> float:
    """That of the coarsest floating-point type."""
    inexact = [dtype for dtype in dtypes if dtype.is_floating_point or dtype.is_complex]
    # On a GPU, convolutions round float32 to as few digits as float16 has, and so may products.
    if torch.float32 in dtypes and torch.cuda.is_initialized() and compat_checks.may_use_tf32():
        inexact.append(torch.float16)
    return max(torch.finfo(dtype).eps for dtype in inexact or [torch.float32])


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_nested:
        return torch.cat([part.reshape(-1) for part in tensor.unbind()])
    if hasattr(tensor, "__tensor_flatten__"):
        parts = [_dense(part) for part in shadows.parts_of(tensor).values() if torch.is_tensor(part)]
        return parts[0] if len(parts) == 1 else torch.cat([part.reshape(-1).double() for part in parts])
    if tensor.layout == torch.strided:
        return tensor.dequantize() if tensor.is_quantized else tensor
    if tensor.numel() > MAX_DENSE_ELEMENTS:
        raise Uncheckable("it gives a sparse tensor that is too large to compare")
    return tensor.to_dense()


def _wide(value: Any) -> torch.Tensor:
    tensor = _dense(value.detach()) if torch.is_tensor(value) else torch.tensor(value + 0.0, dtype=torch.float64)
    if tensor.is_complex():
        return torch.view_as_real(tensor.to(torch.complex128).resolve_conj())
    return tensor.double() if tensor.is_floating_point() else tensor


def _gap(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Infinite where just one is NaN."""
    return torch.where((a == b) | (a.isnan() & b.isnan()), 0, (a - b).abs().nan_to_num(math.inf, math.inf))


def _scale(eager: torch.Tensor) -> torch.Tensor:
    """What each element's error is relative to: its own size plus the usual one, in which masks have no say."""
    sizes = eager.abs().nan_to_num(0, 0)
    sample = sizes.reshape(-1)[:: 1 + sizes.numel() // SAMPLE]
    usual = sample[sample > 0]
    if (usual < MASK_VALUE).any():
        usual = usual[usual < MASK_VALUE]
    return sizes + (usual.mean() if usual.numel() else 1)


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


@dataclass
class _Measure:
    """`doubtful` says that rounding may hide an error, and `telling` that a widespread one would still have shown."""

    wrong: torch.Tensor
    error: float
    rounding: float
    doubtful: bool = False
    telling: bool = False


def _inexact(got: Any, eager: Any, others: Sequence[Any], exact: Any, epsilon: float, unset: Any) -> _Measure:
    coarser = max(epsilon / torch.finfo(eager.dtype).eps, 1) if torch.is_tensor(eager) and not eager.is_quantized else 1
    got, eager = _wide(got), _wide(eager)
    # An element that overflows or is undefined in only some of the eager runs has no right value.
    reliable = torch.ones_like(eager, dtype=torch.bool)
    for other in others:
        reliable &= _gap(other, eager).isfinite()
    scale, gap = _scale(eager), _gap(got, eager)
    if isinstance(exact, torch.Tensor) and _wide(exact).shape == eager.shape:
        gap = torch.minimum(gap, _gap(got, _wide(exact)))
    errors = torch.where(reliable, gap / scale, 0)
    rounding = mean_rounding = 0.0
    for other in others:
        noise = torch.where(reliable, _gap(other, eager) / scale, 0)
        rounding, mean_rounding = (
            max(rounding, noise.max().item()),
            max(mean_rounding, noise.clamp(max=1).mean().item()),
        )

    margin = rule()["margin"]
    if rounding > rule()["unstable"] * references.step_for(epsilon):
        margin = rule()["margin_if_unstable"]
    if rounding > rule()["no_digits"]:
        # It is what rounding left of terms that cancel, and compiled code may have rounded them more coarsely.
        margin = rule()["margin_without_digits"] * coarser
    tolerance = max(rule()["floor"], rule()["margin"] * epsilon)
    wrong = errors > max(tolerance, margin * rounding)
    # A few elements that tip over must not excuse all the others.
    mean_error, limit = (
        errors.clamp(max=1).mean().item(),
        max(rule()["mean_floor"], rule()["mean_margin"] * mean_rounding),
    )
    if not wrong.any() and errors.numel() >= MANY and mean_error > limit:
        return _Measure(errors > limit, mean_error, mean_rounding)
    excused = (gap / scale > tolerance) & ~unset & (~reliable | (rounding > rule()["no_digits"]))
    telling = int(reliable.sum()) >= MANY and limit < 1
    return _Measure(wrong, errors.max().item(), rounding, bool(excused.any()), telling)


def _integers(got: Any, eager: Any, others: Sequence[Any], unset: Any) -> _Measure:
    differing = (got != eager) & ~unset
    rounding = max((((other != eager) & ~unset).double().mean().item() for other in others), default=0.0)
    error, limit = differing.double().mean().item(), rule()["margin"] * rounding
    return _Measure(differing & (error > limit), error, rounding, doubtful=error > 0 and limit >= 1)


def _measure(got: Any, eager: Any, exact: Any, nudged: Sequence[Any], epsilon: float) -> _Measure:
    wide = _wide(eager)

    def comparable(values: Sequence[Any]) -> list[torch.Tensor]:
        tensors = (_wide(value) for value in values if isinstance(value, (torch.Tensor, float)))
        return [tensor for tensor in tensors if tensor.shape == wide.shape]

    nudged = comparable(nudged)
    others, unset = [*comparable([exact]), *nudged], references.unset(wide, nudged)
    if wide.is_floating_point():
        return _inexact(got, eager, others, exact, epsilon, unset)
    return _integers(_wide(got), wide, others, unset)


def _describe(got: Any, eager: Any, measure: _Measure) -> dict[str, Any]:
    got, eager, wrong, error = _wide(got), _wide(eager), measure.wrong, measure.error
    gap = _gap(got.double(), eager.double())
    worst = int(torch.where(wrong, gap + 1, 0).reshape(-1).argmax())
    return {
        "kind": "values" if math.isfinite(error) else "nonfinite",
        "got": repr(got.reshape(-1)[worst].item()),
        "expected": repr(eager.reshape(-1)[worst].item()),
        "absolute": gap.reshape(-1)[worst].item() if math.isfinite(error) else None,
        "relative": error if math.isfinite(error) else None,
        "rounding": measure.rounding,
        "wrong": int(wrong.sum()),
        "elements": wrong.numel(),
        "integer": not eager.is_floating_point(),
    }


def _identical(got: Any, eager: Any) -> bool:
    """For values of the same attributes."""
    if not isinstance(got, torch.Tensor) or not isinstance(eager, torch.Tensor):
        return bool(got == eager)
    return got is eager or eager.is_meta or torch.equal(_dense(got), _dense(eager))


def same(got: Any, eager: Any) -> bool:
    return not _attributes(got, eager, False) and _identical(got, eager)


def differences(
    got: Outcome, eager: Outcome, epsilon: float, exact: Outcome | None = None, nudged: Sequence[Outcome] = ()
) -> Comparison:
    """Finds each value that is further from eager than the other runs explain. Gradients count if all else is right."""
    if len(got.outputs) != len(eager.outputs):
        counts = {"got": f"{len(got.outputs)} values", "expected": f"{len(eager.outputs)} values"}
        return Comparison([{"what": "output", "index": 0, "kind": "shape", **counts}])
    result = Comparison()
    for what, part in PARTS.items():
        if what == "gradient" and result.found:
            break
        for index, (a, b) in enumerate(zip(getattr(got, part), getattr(eager, part))):
            # Most inputs are only read, so that they agree says nothing.
            difference, counts_if_right = _attributes(a, b, what == "output"), what != "input" and torch.is_tensor(b)
            try:
                if not difference and not _identical(a, b):
                    runs = (exact, *nudged)
                    others = [getattr(r, part)[index] if r and index < len(getattr(r, part)) else None for r in runs]
                    measure = _measure(a, b, others[0], others[1:], epsilon)
                    if measure.wrong.any():
                        difference = _describe(a, b, measure)
                    elif measure.doubtful:
                        result.doubts.append(NO_DIGITS)
                        counts_if_right = measure.telling
            except Uncheckable as reason:
                result.doubts.append(str(reason))
                continue
            if difference:
                result.found.append({"what": what, "index": index, **difference})
            else:
                result.agreed |= counts_if_right
    return result


def beyond_rounding(
    got: Outcome, eager: Outcome, function: Function, arguments: Sequence[Any], moment: Moment, epsilon: float
) -> Comparison:
    """`eager` is what `function` gave. The further runs are made only if that is not enough."""
    with shadows.unseen(moment), torch.no_grad():
        first = differences(got, eager, epsilon)
        if not first.found:
            return first
        written = {i for i, pair in enumerate(zip(got.inputs, eager.inputs)) if not same(*pair)}
    exact, nudged = references.rounded_otherwise(function, arguments, moment, bool(got.gradients), epsilon, written)
    with shadows.unseen(moment), torch.no_grad():
        if exact and eager.drew and _is_astray(exact, eager):
            exact = None
        return differences(got, eager, epsilon, exact, nudged)


def without_values(got: Outcome, eager: Outcome, reason: str) -> Comparison:
    """For a call whose values may rightly differ, for this reason. Its shapes and dtypes may not."""
    with torch.no_grad():
        found = differences(got, eager, epsilon_of(set())).found
    return Comparison([one for one in found if one["kind"] not in ("values", "nonfinite")], [reason])


def _is_astray(exact: Outcome, eager: Outcome) -> bool:
    """Some kernels draw other random numbers in float64."""
    pairs = [
        (_dense(a), _dense(b))
        for a, b in zip(exact.outputs, eager.outputs)
        if torch.is_tensor(b) and b.is_floating_point()
    ]
    return any(a.shape != b.shape or (a - b).norm() > 0.05 * b.norm() for a, b in pairs)
