"""Measures a compiled call against eager. docs/results.md gives the rule, and torchtriage sets its numbers."""

from __future__ import annotations

import functools
import json
import math
import os
from typing import Any, Callable, Sequence

import torch

from . import compat_checks, references, shadows
from .shadows import Moment, Outcome

Function = Callable[..., Any]
PARTS = {"output": "outputs", "input": "inputs", "gradient": "gradients"}
MASK_VALUE, SAMPLE, MANY = 9e3, 1 << 16, 32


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


def _wide(value: Any) -> torch.Tensor:
    tensor = value.detach() if isinstance(value, torch.Tensor) else torch.tensor(value + 0.0, dtype=torch.float64)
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


def _attributes(got: Any, eager: Any, with_gradient: bool) -> dict[str, Any] | None:
    if not isinstance(got, torch.Tensor) or not isinstance(eager, torch.Tensor):
        numbers = all(type(value) is float or isinstance(value, torch.Tensor) for value in (got, eager))
        same = numbers or (not isinstance(got, torch.Tensor) and not isinstance(eager, torch.Tensor) and got == eager)
        return None if same else {"kind": "values", "got": str(got)[:40], "expected": str(eager)[:40]}
    for kind in ("shape", "dtype", "requires_grad")[: 2 + with_gradient]:
        if getattr(got, kind) != getattr(eager, kind):
            texts = (str(tuple(t.shape) if kind == "shape" else getattr(t, kind)) for t in (got, eager))
            return {"kind": kind, **dict(zip(("got", "expected"), texts))}
    return None


def _inexact(got: Any, eager: Any, others: Sequence[Any], exact: Any, epsilon: float) -> tuple[Any, float, float]:
    """Which elements are wrong, the error, and the rounding."""
    coarser = max(epsilon / torch.finfo(eager.dtype).eps, 1) if torch.is_tensor(eager) else 1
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
    wrong = errors > max(rule()["floor"], rule()["margin"] * epsilon, margin * rounding)
    # A few elements that tip over must not excuse all the others.
    mean_error, limit = (
        errors.clamp(max=1).mean().item(),
        max(rule()["mean_floor"], rule()["mean_margin"] * mean_rounding),
    )
    if not wrong.any() and errors.numel() >= MANY and mean_error > limit:
        return errors > limit, mean_error, mean_rounding
    return wrong, errors.max().item(), rounding


def _values(got: Any, eager: Any, others: Sequence[Any], exact: Any, epsilon: float) -> dict[str, Any] | None:
    given, got, eager = (got, eager), _wide(got), _wide(eager)
    others = [_wide(other) for other in others if isinstance(other, (torch.Tensor, float))]
    others = [other for other in others if other.shape == eager.shape]
    if eager.is_floating_point():
        gap = _gap(got, eager)
        wrong, error, rounding = _inexact(*given, others, exact, epsilon)
    else:
        wrong, gap = got != eager, (got.double() - eager.double()).abs()
        rounding = max(((other != eager).double().mean().item() for other in others), default=0.0)
        error = wrong.double().mean().item()
        wrong &= error > rule()["margin"] * rounding
    if not wrong.any():
        return None
    worst = int(torch.where(wrong, gap + 1, 0).reshape(-1).argmax())
    return {
        "kind": "values" if math.isfinite(error) else "nonfinite",
        "got": repr(got.reshape(-1)[worst].item()),
        "expected": repr(eager.reshape(-1)[worst].item()),
        "absolute": gap.reshape(-1)[worst].item() if math.isfinite(error) else None,
        "relative": error if math.isfinite(error) else None,
        "rounding": rounding,
        "wrong": int(wrong.sum()),
        "elements": wrong.numel(),
        "integer": not eager.is_floating_point(),
    }


def _identical(got: Any, eager: Any) -> bool:
    if not isinstance(got, torch.Tensor) or not isinstance(eager, torch.Tensor):
        return not isinstance(eager, float) or not isinstance(got, float) or got == eager
    return eager.layout != torch.strided or eager.is_nested or torch.equal(got, eager)


def differences(
    got: Outcome, eager: Outcome, epsilon: float, exact: Outcome | None = None, nudged: Sequence[Outcome] = ()
) -> list[dict[str, Any]]:
    """Each value that is further from eager than the other runs explain. Gradients count if all else is right."""
    found: list[dict[str, Any]] = []
    if len(got.outputs) != len(eager.outputs):
        counts = {"got": f"{len(got.outputs)} values", "expected": f"{len(eager.outputs)} values"}
        return [{"what": "output", "index": 0, "kind": "shape", **counts}]
    for what, part in PARTS.items():
        if what == "gradient" and found:
            break
        for index, (a, b) in enumerate(zip(getattr(got, part), getattr(eager, part))):
            difference = _attributes(a, b, what == "output")
            if not difference and not _identical(a, b):
                runs = (exact, *nudged)
                others = [getattr(r, part)[index] if r and index < len(getattr(r, part)) else None for r in runs]
                difference = _values(a, b, others, others[0], epsilon)
            if difference:
                found.append({"what": what, "index": index, **difference})
    return found


def beyond_rounding(
    got: Outcome, eager: Outcome, function: Function, arguments: Sequence[Any], moment: Moment, epsilon: float
) -> list[dict[str, Any]]:
    """`eager` is what `function` gave. The further runs are made only if that is not enough."""
    with shadows.unseen(moment), torch.no_grad():
        if not differences(got, eager, epsilon):
            return []
        written = {i for i, pair in enumerate(zip(got.inputs, eager.inputs)) if not _identical(*pair)}
    exact, nudged = references.rounded_otherwise(function, arguments, moment, bool(got.gradients), epsilon, written)
    with shadows.unseen(moment), torch.no_grad():
        if exact and eager.drew and _is_astray(exact, eager):
            exact = None
        return differences(got, eager, epsilon, exact, nudged)


def _is_astray(exact: Outcome, eager: Outcome) -> bool:
    """Some kernels draw other random numbers in float64."""
    pairs = [(a, b) for a, b in zip(exact.outputs, eager.outputs) if torch.is_tensor(b) and b.is_floating_point()]
    return any(a.shape != b.shape or (a - b).norm() > 0.05 * b.norm() for a, b in pairs)
