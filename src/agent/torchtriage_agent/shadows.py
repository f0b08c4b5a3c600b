"""Runs a function on private copies of its arguments, so that the program sees nothing of it."""

from __future__ import annotations

import collections
import contextlib
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Sequence

import torch

from . import compat, compat_checks, compat_objects, values

Function = Callable[..., Any]
PLAIN = (bool, int, float, complex, str, type(None), torch.dtype, torch.device, torch.Size)
ALIGNMENT = 64  # in elements; generated kernels assume the alignment that they were compiled for

_shared: set[int] = set()


class Uncheckable(Exception):
    """Its text completes "A graph was not checked: "."""


class _NonLeaf(torch.autograd.Function):
    """The same memory, in a tensor that may be written to although it has a gradient."""

    @staticmethod
    def forward(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach()

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient


@contextlib.contextmanager
def sharing(weights: Sequence[torch.Tensor]) -> Iterator[None]:
    """Within it, the copies of these tensors have no memory of their own. Nothing may write to them."""
    storages = set(map(compat.storage_id, weights)) - _shared
    _shared.update(storages)
    try:
        yield
    finally:
        _shared.difference_update(storages)


class _ChangeOnUse(torch.overrides.TorchFunctionMode):
    """Gives each op a changed copy of the shared weights that it reads, so that few need exist at a time."""

    def __init__(self, weights: Sequence[torch.Tensor], change: Function) -> None:
        super().__init__()
        self.weights, self.change = set(map(id, weights)), change

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args = [self.change(a.reshape(-1)).view(a.shape) if id(a) in self.weights else a for a in args]
        return func(*args, **(kwargs or {}))


def _end_of(tensor: torch.Tensor) -> int:
    return int(
        tensor.storage_offset() + 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride()))
    )


def parts_of(wrapper: Any) -> dict[str, Any]:
    """The tensors inside a tensor subclass."""
    return {name: getattr(wrapper, name) for name in wrapper.__tensor_flatten__()[0]}


def _refuse_other_ranks(value: Any) -> None:
    distributed = torch.distributed
    if distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1:
        raise Uncheckable(f"it takes a {type(value).__name__}, which may talk to other ranks")


def _copy_of_wrapper(wrapper: Any, change: Function | None) -> Any:
    _refuse_other_ranks(wrapper)
    parts = parts_of(wrapper)
    # A nested tensor is known by its offsets, which nothing writes to.
    own = ["_values"] if wrapper.is_nested else [name for name, part in parts.items() if torch.is_tensor(part)]
    parts.update(zip(own, copies([parts[name].detach() for name in own], change)))
    context = wrapper.__tensor_flatten__()[1]
    copy = type(wrapper).__tensor_unflatten__(parts, context, wrapper.size(), wrapper.stride()).detach()
    with torch.enable_grad():
        copy.requires_grad_(wrapper.requires_grad)
        return copy if wrapper.is_leaf else _NonLeaf.apply(copy)


def copies(arguments: Sequence[Any], change: Function | None = None) -> list[Any]:
    """Keeps strides, alignment and shared memory. `change` maps floating-point memory to new memory of its length."""
    sharers = collections.defaultdict(list)
    made = {id(value): _copy_of_wrapper(value, change) for value in arguments if hasattr(value, "__tensor_flatten__")}
    for value in arguments:
        # A symbolic number here is the ragged size of a nested tensor.
        if isinstance(value, (*PLAIN, torch.SymInt)) or id(value) in made:
            continue
        if compat_objects.maker_of(value):
            _refuse_other_ranks(value)
            continue
        plain = values.is_plain(value) and not value.is_meta
        if not plain or value.is_conj() or value.is_neg() or not compat.has_storage(value):
            raise Uncheckable(f"it takes a {type(value).__name__} that cannot be copied")
        sharers[compat.storage_id(value), value.dtype, value.numel() > 0].append(value)
    for (storage, dtype, has_data), group in sharers.items():
        start = group[0].storage_offset() // ALIGNMENT * ALIGNMENT if len(group) == 1 and has_data else 0
        length = max(map(_end_of, group)) - start if has_data else 0
        memory = group[0].detach().as_strided((length,), (1,), start)
        if storage not in _shared:
            memory = memory.clone()
            if change and (dtype.is_floating_point or dtype.is_complex):
                memory = change(memory)
        for value in group:
            copy = memory.as_strided(value.shape, value.stride(), value.storage_offset() - start).detach()
            if isinstance(value, torch.nn.Parameter):
                copy = torch.nn.Parameter(copy, value.requires_grad)
            elif value.requires_grad:
                with torch.enable_grad():
                    copy = copy.requires_grad_() if value.is_leaf else _NonLeaf.apply(copy.requires_grad_())
            made[id(value)] = copy
    return [made.get(id(value), value) for value in arguments]


def flat(value: Any) -> list[Any]:
    """The tensors and plain values in a result, in order. Other objects stand as their type's name."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in flat(item)]
    return [value if isinstance(value, (torch.Tensor, *PLAIN)) else type(value).__name__]


class Moment:
    """The generators' states and the grad mode, which a graph can change."""

    def __init__(self) -> None:
        self.gradients = torch.is_grad_enabled()
        self.states = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else ())]

    def restore(self) -> None:
        torch.set_grad_enabled(self.gradients)
        torch.set_rng_state(self.states[0])
        for state in self.states[1:]:
            torch.cuda.set_rng_state(state)

    def same_generators(self, other: Moment) -> bool:
        return all(map(torch.equal, self.states, other.states))


@contextlib.contextmanager
def unseen(moment: Moment) -> Iterator[None]:
    """Goes back to `moment` for a while, out of sight of the program's modes, hooks and caches."""
    now, cached = Moment(), torch.is_autocast_cache_enabled()
    with compat.unobserved(), compat_checks.plain_autograd():
        moment.restore()
        torch.set_autocast_cache_enabled(False)
        try:
            yield
        finally:
            torch.set_autocast_cache_enabled(cached)
            now.restore()


@dataclass
class Outcome:
    """What a call gave. `inputs` and `gradients` have one entry for each argument."""

    outputs: list[Any]
    inputs: Sequence[Any]
    gradients: Sequence[Any] = ()
    drew: bool = False


def _has_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _leaf_behind(copy: torch.Tensor) -> torch.Tensor:
    return copy if copy.is_leaf else copy.grad_fn.next_functions[0][0].variable


def _gradients(outputs: list[Any], edges: dict[int, Any]) -> dict[int, Any]:
    """The outputs get made-up gradients that every dtype holds exactly: with ones, many gradients would be zero."""
    weights: list[torch.Tensor] = []
    for output in outputs:
        weight = torch.randn(output.shape, generator=torch.Generator().manual_seed(len(weights)), device="cpu")
        weights.append((weight.mul(16).floor() / 16 + 1 / 32).to(output.device, output.dtype))
    with torch.autocast("cpu", enabled=False), torch.autocast(outputs[0].device.type, enabled=False):
        try:
            # A backward graph that is compiled now must not reuse its saved tensors: the program may retain it.
            found = torch.autograd.grad(outputs, list(edges.values()), weights, retain_graph=True, allow_unused=True)
        except RuntimeError:
            found = torch.autograd.grad(outputs, list(edges.values()), weights, allow_unused=True)
    return dict(zip(edges, found))


def run(
    function: Function,
    arguments: Sequence[Any],
    moment: Moment,
    *,
    backward: bool,
    change: Function | None = None,
    mode: Any = None,
) -> Outcome:
    with unseen(moment):
        inputs = copies(arguments, change)
        # Taken now, since writing to an input gives it another place in the autograd graph.
        edges = {i: _leaf_behind(value) for i, value in enumerate(inputs) if _has_gradient(value)}
        shared = [
            value for value in inputs if _shared and values.is_weight(value) and compat.storage_id(value) in _shared
        ]
        changing = _ChangeOnUse(shared, change) if shared and change else None
        with mode or contextlib.nullcontext(), changing or contextlib.nullcontext():
            outputs = flat(function(*inputs))
        outcome = Outcome(outputs, inputs, drew=not moment.same_generators(Moment()))
        if backward and edges and any(map(_has_gradient, outputs)):
            found = _gradients([output for output in outputs if _has_gradient(output)], edges)
            # The compiler gives zeros where eager gives no gradient.
            found = {i: torch.zeros_like(edges[i]) if value is None else value for i, value in found.items()}
            outcome.gradients = [found.get(i) for i in range(len(inputs))]
        return outcome
