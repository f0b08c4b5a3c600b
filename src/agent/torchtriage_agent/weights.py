"""Weights that a graph only reads need no copies. Their sums show whether a call has written to them after all."""

from __future__ import annotations

from typing import Any, Sequence

import torch

from . import compat, compat_checks, values


def unwritten_weights(arguments: Sequence[Any], read_only: Sequence[bool]) -> list[torch.Tensor]:
    weights = [
        v for v, safe in zip(arguments, read_only) if safe and type(v) is torch.nn.Parameter and v.is_floating_point()
    ]
    ids = set(map(id, weights))
    # Two arguments can share memory in one call that did not when the graph was traced.
    others = {compat.storage_id(value) for value in arguments if id(value) not in ids and values.has_data(value)}
    return [
        one
        for one in weights
        if one.layout == torch.strided and one.element_size() > 1 and compat.storage_id(one) not in others
    ]


def changed_weights(inputs: Sequence[Any], weights: Sequence[Any], before: Sequence[float]) -> list[dict[str, Any]]:
    sums = zip(weights, compat_checks.sums_of_sizes(weights), before)
    changed = {id(weight): (now, then) for weight, now, then in sums if repr(now) != repr(then)}
    found = ((index, *changed[id(value)]) for index, value in enumerate(inputs) if id(value) in changed)
    return [
        {"what": "input", "index": index, "kind": "values", "got": f"a sum of {now}", "expected": f"a sum of {then}"}
        for index, now, then in found
    ]
