"""What PyTorch tells of an op: the public function that it is, the names of its parameters, and whether it writes."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import torch

from . import compat

SPACES = {"linalg_": torch.linalg, "fft_": torch.fft, "special_": torch.special}
# The ops that tracing puts in the place of these functions.
TRACED = {"_assert_scalar": "torch._check", "sym_size": ".size", "sym_numel": ".numel", "sym_stride": ".stride"}


def _public_name(name: str, schema: Any) -> str:
    """With a dot in front, it is a method of the first argument."""
    if name in TRACED or name.startswith("_"):
        return TRACED.get(name, "")
    for prefix, space in SPACES.items():
        if name.startswith(prefix) and hasattr(space, name[len(prefix) :]):
            return f"{space.__name__}.{name[len(prefix) :]}"
    functional = getattr(torch.nn.functional, name, None)
    if inspect.isbuiltin(functional):
        return "F." + name
    if schema.arguments and schema.arguments[0].name == "self" and inspect.isroutine(getattr(torch.Tensor, name, None)):
        return "." + name
    if inspect.isroutine(getattr(torch, name, None)):
        return "torch." + name
    return "F." + name if functional else ""


def _parameters(target: Any, count: int) -> list[tuple[str, bool]]:
    """Those that can be given by position, each with whether it has a default."""
    if inspect.isfunction(target):
        listed = inspect.signature(target).parameters.values()
        return [(p.name, p.default is not p.empty) for p in listed if p.kind is p.POSITIONAL_OR_KEYWORD]
    for schema in compat.schemas_of(target):
        found = [(one.name, one.has_default_value()) for one in schema.arguments if not one.kwarg_only]
        if len(found) >= count:
            return found
    return []


@functools.lru_cache(maxsize=None)
def facts_of(target: Any, count: int) -> dict[str, Any]:
    """For a call with `count` positional arguments. A method is given by its name."""
    parameters = _parameters(target, count)[:count]
    facts: dict[str, Any] = {
        "parameters": [name for name, _ in parameters],
        "required": sum(not optional for _, optional in parameters),
    }
    if compat.is_operator(target) and (schemas := compat.schemas_of(target)):
        space, _, name = schemas[0].name.partition("::")
        facts.update(
            {"public": _public_name(name, schemas[0])} if space == "aten" else {"writes": schemas[0].is_mutable}
        )
    return facts
