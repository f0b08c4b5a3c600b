"""Writes a special tensor as an expression around a plain one of its sizes, which the search can then shrink.

In such a wrapper `{plain}` stands for the plain tensor, and `{grad}` for it with its need of a gradient.
"""

from __future__ import annotations

import inspect
from typing import Any, Callable

import torch

from . import compat_objects
from .names import Names, Unnameable

SPARSE = {
    torch.sparse_coo: "to_sparse",
    torch.sparse_csr: "to_sparse_csr",
    torch.sparse_csc: "to_sparse_csc",
}


def is_special(tensor: torch.Tensor) -> bool:
    return hasattr(tensor, "__tensor_flatten__") or tensor.is_nested or tensor.layout != torch.strided


def _distributed(tensor: Any, names: Names) -> str | None:
    if not hasattr(tensor, "placements"):
        return None
    layout = f"{names.of(tensor.device_mesh)}, {names.of(list(tensor.placements))}"
    if any(placement.is_partial() for placement in tensor.placements):
        return f"{compat_objects.distributed_name(names, 'DTensor')}.from_local({{grad}}, {layout})"
    return f"{compat_objects.distributed_name(names, 'distribute_tensor')}({{grad}}, {layout})"


def _awaited(tensor: Any, names: Names) -> str | None:
    """The result of a collective that may still be under way."""
    if type(tensor).__name__ != "AsyncCollectiveTensor":
        return None
    compat_objects.mesh_named(names, "mesh", tensor.device.type, (torch.distributed.get_world_size(),))
    kind, partial, whole = (compat_objects.distributed_name(names, n) for n in ("DTensor", "Partial", "Replicate"))
    return f"{kind}.from_local({{grad}}, mesh, [{partial}()]).redistribute(mesh, [{whole}()], async_op=True).to_local()"


def _jagged(tensor: Any, _names: Names) -> str | None:
    if tensor.layout != torch.jagged:
        return None
    if not isinstance(tensor.size(1), torch.SymInt) or not tensor.size(1).node.is_nested_int():
        raise Unnameable("a nested tensor that was transposed")
    return "torch.nested.as_nested_tensor({grad}, layout=torch.jagged)"


def _sparse(tensor: Any, _names: Names) -> str | None:
    return f"{{plain}}.{SPARSE[tensor.layout]}()" if tensor.layout in SPARSE else None


def _part(inner: Any, outer: torch.Tensor, names: Names) -> str:
    if not isinstance(inner, torch.Tensor):
        return names.of(inner)
    if list(map(str, inner.shape)) == list(map(str, outer.shape)):
        return "{plain}" if inner.dtype == outer.dtype else f"{{plain}}.to({inner.dtype})"
    sizes = tuple(size if isinstance(size, int) else size.node.hint for size in inner.shape)
    return f'torch.ones({sizes}, dtype={inner.dtype}, device="{inner.device.type}")'


def _wrapping(tensor: Any, names: Names) -> str:
    """A subclass that holds other tensors: by its constructor where that takes them under their own names."""
    kind, (parts, context) = names.of(type(tensor)), tensor.__tensor_flatten__()
    _, *parameters = inspect.signature(type(tensor).__new__).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    fields = [next((f for f in (name, "_" + name) if f in vars(tensor)), None) for name in needed]
    if len(needed) == len(parts) and not all(fields):
        fields = parts
    if needed and all(fields):
        return f"{kind}({', '.join(_part(getattr(tensor, field or ''), tensor, names) for field in fields)})"
    inner = ", ".join(f'"{part}": {_part(getattr(tensor, part), tensor, names)}' for part in parts)
    return f"{kind}.__tensor_unflatten__({{{inner}}}, {names.of(context)}, {{plain}}.size(), {{plain}}.stride())"


KINDS: tuple[Callable[[Any, Names], str | None], ...] = (_distributed, _awaited, _jagged, _sparse, _wrapping)


def wrapper_of(tensor: torch.Tensor, names: Names) -> str | None:
    try:
        return next(filter(None, (kind(tensor, names) for kind in KINDS)))
    except Exception:  # looking at one of the user's objects can run any code of theirs
        return None
