"""Takes the place of the ops that may not be run a second time: collectives, and custom ops, which can have effects.

The compiled and the eager run get the same stand-ins. These pass on what they are given, so an error before one shows.
"""

from __future__ import annotations

import collections
import math
from typing import Any, Callable

import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves, tree_map_only

from . import compat, compat_checks, effects
from .outcomes import Uncheckable

LARGEST = 100


def _reduced(tensor: torch.Tensor, reduction: str, group: Any) -> torch.Tensor:
    return tensor * (compat_checks.process_group(group).size() if reduction == "sum" else 1)


def _gathered(tensor: torch.Tensor, size: int, _group: Any) -> torch.Tensor:
    return torch.cat([torch.atleast_1d(tensor)] * size)


def _scattered(tensor: torch.Tensor, reduction: str, size: int, group: Any) -> torch.Tensor:
    return _reduced(tensor.chunk(size)[compat_checks.process_group(group).rank()], reduction, group).contiguous()


def _exchanged(tensor: torch.Tensor, received: list[int], _sent: list[int], _group: Any) -> torch.Tensor:
    return tensor[torch.arange(sum(received), device=tensor.device) % max(len(tensor), 1)]


def _resharded(tensor: torch.Tensor, gather: int, shard: int, group: Any) -> torch.Tensor:
    ranks = compat_checks.process_group(group)
    return torch.cat([tensor] * ranks.size(), gather).chunk(ranks.size(), shard)[ranks.rank()].contiguous()


# What this rank would get if all ranks held its values. That is a state which the compiler has to get right too.
COLLECTIVES: dict[str, Callable[..., torch.Tensor]] = {
    "wait_tensor": lambda tensor: tensor,
    "all_reduce": lambda tensor, *rest: _reduced(tensor, *rest).contiguous(),
    "broadcast": lambda tensor, *_: tensor.clone(),
    "all_gather_into_tensor": _gathered,
    "reduce_scatter_tensor": _scattered,
    "all_to_all_single": _exchanged,
    "shard_dim_alltoall": _resharded,
}


def _collective(name: str, args: Any, kwargs: Any) -> Any:
    if "coalesced" in name and isinstance(args[0], list):
        return [_collective(name.replace("_coalesced", ""), (one, *args[1:]), kwargs) for one in args[0]]
    plain = name[: -len("_out")] if name.endswith("_out") else name.rstrip("_")
    if plain not in COLLECTIVES or not torch.is_tensor(args[0]):
        raise Uncheckable(f"it talks to other ranks by {name}")
    result = COLLECTIVES[plain](*args)
    return result if name == plain else kwargs.get("out", args[0]).copy_(result)


def _fill(target: torch.Tensor, sources: list[torch.Tensor]) -> torch.Tensor:
    """With the sources folded to its size. Integers become 0, which is a valid index."""
    if not target.is_floating_point() or not target.numel():
        return target.zero_()
    count, dtype = target.numel(), torch.promote_types(target.dtype, torch.float32)
    mixed = torch.arange(count, dtype=dtype, device=target.device).cos() / 4
    for place, source in enumerate(one for one in sources if one.numel()):
        row = source.real.reshape(-1).to(mixed).nan_to_num().clamp(-LARGEST, LARGEST)
        rows = F.pad(row, (0, -len(row) % count)).view(-1, count)
        mixed += rows.sum(0) / math.sqrt(len(rows) + place)
    return target.copy_(mixed.view(target.shape))


def _custom(op: Any, args: Any, kwargs: Any) -> Any:
    schema = compat.schemas_of(op)[0]
    if any(result.alias_info for result in schema.returns):
        raise Uncheckable(f"the custom op {op} returns one of its arguments, and may not be run again")
    given = {**dict(zip((one.name for one in schema.arguments), args)), **kwargs}
    written = [given.pop(one.name, None) for one in schema.arguments if one.alias_info and one.alias_info.is_write]
    targets, sources = (list(filter(torch.is_tensor, tree_leaves(some))) for some in (written, given))
    # An op may write before it reads, so the compiler must not give it the same memory for both.
    for target in targets:
        target.fill_(1)
    for target in targets:
        _fill(target, sources)
    if not schema.returns:
        return None
    with compat.fake_mode() as fake:
        args, kwargs = tree_map_only(torch.Tensor, fake.from_tensor, (args, kwargs))
        shapes = op(*args, **kwargs)

    def made(like: torch.Tensor) -> torch.Tensor:
        return _fill(torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=like.device), sources)

    return tree_map_only(torch.Tensor, made, shapes)


class StandIns:
    """For one run. `calls` counts the custom ops that it would have called."""

    def __init__(self, for_custom_ops: bool) -> None:
        self.for_custom_ops = for_custom_ops
        self.has_talked = False
        self.calls: collections.Counter[str] = collections.Counter()
        self.mode = compat_checks.around_plain_ops(self._call)

    def _call(self, op: Any, args: Any, kwargs: Any) -> Any:
        if not compat.schemas_of(op):
            # The ops inside a higher-order op are out of a mode's sight.
            bodies = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.fx.GraphModule)]
            if any(map(effects.talks_to_other_ranks, bodies)) or (
                self.for_custom_ops and any(map(effects.calls_custom_ops, bodies))
            ):
                raise Uncheckable(f"{op.__name__} holds a collective or a custom op, which may not be run again")
        elif effects.is_collective(op) and not op.__name__.startswith("_wrap_tensor"):  # that one only marks a result
            self.has_talked = True
            return _collective(op.__name__.partition(".")[0], args, kwargs)
        elif self.for_custom_ops and effects.is_custom(op):
            self.calls[str(op)] += 1
            return _custom(op, args, kwargs)
        return op(*args, **kwargs)
