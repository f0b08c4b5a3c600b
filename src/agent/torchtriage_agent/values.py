"""Describes tensors and numbers, and saves the tensors that fit under a cap."""

from __future__ import annotations

import math
import os
from typing import Any, Sequence

import torch

from . import compat, subclasses
from .names import Names

MAX_ELEMENTS = 64
PROCESS_BYTES, FEW_WEIGHTS_BYTES = 512 << 20, 1 << 20
WANTS_WEIGHTS = "TORCHTRIAGE_WEIGHTS" in os.environ
_saved_bytes = 0


class Store:
    """A folder of tensors, one to a file."""

    def __init__(self, root: str, name: str, room: int) -> None:
        self.root, self.name, self.room = root, name, min(room, PROCESS_BYTES - _saved_bytes)

    def save(self, key: int, tensor: torch.Tensor) -> str | None:
        global _saved_bytes
        if tensor.nbytes > self.room:
            return None
        self.room -= tensor.nbytes
        _saved_bytes += tensor.nbytes
        file = f"{self.name}-{key}.pt"
        torch.save(tensor.clone(memory_format=torch.contiguous_format), os.path.join(self.root, file))
        return file


def _jagged_sizes(tensor: Any) -> list[tuple[Any, str]]:
    """As if all its sequences had their mean length."""
    count, total = (compat.hint_of(size)[0] for size in (tensor.size(0), compat.jagged_rows(tensor)))
    length = max(total // count, 2) if count and total is not None else None
    return [(count, ""), (length, ""), *map(compat.hint_of, tensor.shape[2:])]


def describe(value: Any, names: Names | None = None) -> dict[str, Any]:
    """What can be known without reading data, so it serves fake tensors too. `names` gets what a wrapper needs."""
    if value is None:
        return {"none": True}
    if isinstance(value, (list, tuple)):
        return {"items": [describe(item, names) for item in value]}
    if isinstance(value, (bool, int, float, torch.SymBool, torch.SymInt, torch.SymFloat)):
        hint, formula = compat.hint_of(value)
        return {"scalar": None if hint is None else Names().of(hint), "formula": formula}
    if not isinstance(value, torch.Tensor) or value.is_quantized:
        return {}
    wrapper = subclasses.wrapper_of(value, names or Names()) if subclasses.is_special(value) else None
    if value.layout == torch.strided and not value.is_nested:
        sizes = [compat.hint_of(size) for size in value.shape]
        strides = [compat.hint_of(stride)[0] for stride in value.stride()]
    elif wrapper:
        sizes = _jagged_sizes(value) if value.is_nested else [compat.hint_of(size) for size in value.shape]
        strides = [math.prod(size or 1 for size, _ in sizes[dim + 1 :]) for dim in range(len(sizes))]
    else:
        sizes, strides = [(None, "")], [None]
    return {
        "dtype": str(value.dtype).replace("torch.", ""),
        "device": value.device.type,
        "sizes": [size for size, _ in sizes],
        "formulas": [formula for _, formula in sizes],
        "strides": strides,
        "requires_grad": value.requires_grad,
        "leaf": value.is_leaf,
        "parameter": isinstance(value, torch.nn.Parameter),
        **({"wrapper": wrapper} if wrapper else {}),
    }


def is_plain(value: Any) -> bool:
    """Whether it is a tensor that is no more than its memory, sizes and strides."""
    ordinary = type(value) in (torch.Tensor, torch.nn.Parameter)
    return ordinary and not subclasses.is_special(value) and not value.is_quantized


def has_data(value: Any) -> bool:
    return is_plain(value) and not value.is_meta and value.numel() > 0 and compat.has_storage(value)


def is_weight(value: Any) -> bool:
    return isinstance(value, torch.nn.Parameter) and has_data(value)


def describe_with_data(
    value: Any, key: int, store: Store | None, floats: bool = True, names: Names | None = None
) -> dict[str, Any]:
    described = describe(value, names)
    if not has_data(value) or (not floats and value.is_floating_point()):
        return described
    try:
        tensor = value.detach()
        if tensor.numel() <= MAX_ELEMENTS:
            described["elements"] = [Names().of(element) for element in tensor.reshape(-1).tolist()]
        if not tensor.is_floating_point() and not tensor.is_complex():
            described["range"] = [int(tensor.min()), int(tensor.max())]
        if store and (file := store.save(key, tensor)):
            described["file"] = file
    except RuntimeError:  # a dtype without these operations, or a CUDA context that the failure has poisoned
        pass
    return described


def describe_arguments(arguments: Sequence[Any], store: Store, weights: bool) -> list[dict[str, Any]]:
    """One call's arguments and which of them share memory. The smallest are saved first, and a few weights always."""
    weights = weights or sum(argument.nbytes for argument in arguments if is_weight(argument)) <= FEW_WEIGHTS_BYTES
    by_size = sorted(enumerate(arguments), key=lambda entry: entry[1].nbytes if has_data(entry[1]) else 0)
    by_index = {
        index: describe_with_data(argument, index, store if weights or not is_weight(argument) else None)
        for index, argument in by_size
    }
    described = [by_index[index] for index in range(len(arguments))]
    for argument, entry in zip(arguments, described):
        if has_data(argument):
            entry["offset"] = argument.storage_offset()
            entry["storage"] = compat.storage_id(argument)
            entry["root"] = id(compat.view_root(argument))
    return described
