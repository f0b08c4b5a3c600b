"""Runs a function on private copies of its arguments, so that the program sees nothing of it."""

from __future__ import annotations

import collections
import contextlib
import functools
from dataclasses import dataclass
from typing import AbstractSet, Any, Callable, Iterator, Sequence

import torch

from . import compat, compat_checks, compat_objects, values
from .outcomes import PLAIN, Outcome, Uncheckable, flat, parts_of
from .stand_ins import StandIns

Function = Callable[..., Any]

ALIGNMENT = 64  # in elements; generated kernels assume the alignment that they were compiled for
MANY_WEIGHTS_BYTES = 256 << 20
THINNING = 17  # odd, so that it does not keep to the same columns

# The backward graphs that were compiled to reuse their saved tensors.
_never_retained: set[type] = set()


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


def _end_of(tensor: torch.Tensor) -> int:
    return int(
        tensor.storage_offset() + 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride()))
    )


def _with_gradient_of(value: torch.Tensor, copy: torch.Tensor) -> torch.Tensor:
    if type(value) is torch.nn.Parameter:
        return torch.nn.Parameter(copy, value.requires_grad)
    if not value.requires_grad:
        return copy
    with torch.enable_grad():
        return copy.requires_grad_() if value.is_leaf else _NonLeaf.apply(copy.requires_grad_())


def _copy_of_wrapper(wrapper: Any, change: Function | None) -> Any:
    compat_checks.wait_for(wrapper)
    parts = parts_of(wrapper)
    # A nested tensor is known by its offsets, which nothing writes to.
    own = ["_values"] if wrapper.is_nested else [name for name, part in parts.items() if torch.is_tensor(part)]
    parts.update(zip(own, copies([parts[name].detach() for name in own], change)))
    context = wrapper.__tensor_flatten__()[1]
    return type(wrapper).__tensor_unflatten__(parts, context, wrapper.size(), wrapper.stride()).detach()


def _copy_of_special(value: Any, change: Function | None) -> Any:
    if hasattr(value, "__tensor_flatten__"):
        return _copy_of_wrapper(value, change)
    if isinstance(value, torch.Tensor) and (value.layout != torch.strided or value.is_nested):
        return value.detach().clone()
    if not compat_checks.has_own_memory(value):
        raise Uncheckable(f"it takes a {type(value).__name__} that cannot be copied")
    copy = copies([value.as_subclass(torch.Tensor).detach()], change)[0].as_subclass(type(value))
    vars(copy).update(vars(value))
    return copy


def copies(
    arguments: Sequence[Any], change: Function | None = None, shared: AbstractSet[int] = frozenset()
) -> list[Any]:
    """Keeps strides, alignment and shared memory. `change` maps floating-point memory to new memory of its length.

    The arguments whose ids are in `shared` stay as they are.
    """
    sharers = collections.defaultdict(list)
    made = {}
    for value in arguments:
        # A symbolic number here is the ragged size of a nested tensor.
        if id(value) in shared or id(value) in made or isinstance(value, (*PLAIN, torch.SymInt)):
            continue
        if values.is_plain(value):
            if value.is_meta or value.is_conj() or value.is_neg() or not compat.has_storage(value):
                raise Uncheckable(f"it takes a {type(value).__name__} that cannot be copied")
            sharers[compat.storage_id(value), value.dtype, value.numel() > 0].append(value)
        elif not compat_objects.maker_of(value):
            made[id(value)] = _with_gradient_of(value, _copy_of_special(value, change))
    for (_, dtype, has_data), group in sharers.items():
        start = group[0].storage_offset() // ALIGNMENT * ALIGNMENT if len(group) == 1 and has_data else 0
        length = max(map(_end_of, group)) - start if has_data else 0
        memory = group[0].detach().as_strided((length,), (1,), start).clone()
        if change and (dtype.is_floating_point or dtype.is_complex):
            memory = change(memory)
        for value in group:
            copy = memory.as_strided(value.shape, value.stride(), value.storage_offset() - start).detach()
            made[id(value)] = _with_gradient_of(value, copy)
    return [made.get(id(value), value) for value in arguments]


def generators() -> list[torch.Generator]:
    return [torch.default_generator, *(torch.cuda.default_generators if torch.cuda.is_initialized() else ())]


class Moment:
    """The generators' states and the grad mode, which a graph can change."""

    def __init__(self) -> None:
        self.gradients = torch.is_grad_enabled()
        self.states = [generator.get_state() for generator in generators()]

    def restore(self) -> None:
        torch.set_grad_enabled(self.gradients)
        for generator, state in zip(generators(), self.states):
            generator.set_state(state)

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


def _has_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _leaf_behind(copy: torch.Tensor) -> torch.Tensor:
    return copy if copy.is_leaf else copy.grad_fn.next_functions[0][0].variable


def _made_up_gradient(output: torch.Tensor, seed: int) -> torch.Tensor:
    """Every dtype holds its values exactly. With ones, many gradients would be zero."""
    if hasattr(output, "__tensor_flatten__"):
        made = torch.ones_like(output)
        for part in parts_of(made).values():
            if torch.is_tensor(part) and part.dtype == output.dtype and part.numel():
                part.copy_(_made_up_gradient(part, seed))
        return made
    generator = torch.Generator(output.device).manual_seed(seed)
    whole = torch.randint(-32, 32, output.shape, generator=generator, dtype=torch.int8, device=output.device)
    return whole.to(output.dtype).add_(0.5).div_(16)


def _gradients(outputs: list[Any], edges: dict[int, Any]) -> dict[int, Any]:
    weights = [_made_up_gradient(output, seed) for seed, output in enumerate(outputs)]
    with torch.autocast("cpu", enabled=False), torch.autocast(outputs[0].device.type, enabled=False):
        grad = functools.partial(torch.autograd.grad, outputs, list(edges.values()), weights, allow_unused=True)
        kind = type(outputs[0].grad_fn)
        try:
            # A backward graph that is compiled now must not reuse its saved tensors: the program may retain it.
            found = grad(retain_graph=kind not in _never_retained)
        except RuntimeError:
            found = grad()
            _never_retained.add(kind)
    # The compiler gives zeros where eager gives no gradient.
    return {i: torch.zeros_like(edges[i]) if value is None else value for i, value in zip(edges, found)}


@dataclass
class Replay:
    """A call that can be made again and again. Nothing may write to its arguments."""

    arguments: Sequence[Any]
    moment: Moment
    # The ids of the weights that are only read, and so need no copies.
    shared: AbstractSet[int] = frozenset()
    stand_ins: Callable[[], StandIns] | None = None

    @functools.cached_property
    def is_large(self) -> bool:
        return sum(one.nbytes for one in self.arguments if id(one) in self.shared) > MANY_WEIGHTS_BYTES

    def _kept(self, gradient: Any, argument: Any) -> Any:
        """Several runs are held at a time, so of many weights' gradients only a sample is."""
        is_thinned = self.is_large and id(argument) in self.shared and values.is_plain(gradient) and gradient.dim() > 1
        return gradient.reshape(-1)[::THINNING].clone() if is_thinned else gradient

    def _inputs(self, change: Function | None) -> list[Any]:
        # A tensor of its own on the same memory has none of the hooks that the program has put on a weight.
        own = {
            id(one): one.detach().requires_grad_(one.requires_grad) for one in self.arguments if id(one) in self.shared
        }
        return [own.get(id(one), one) for one in copies(self.arguments, change, self.shared)]

    def run(self, function: Function, backward: bool, change: Function | None = None, mode: Any = None) -> Outcome:
        stand_ins = self.stand_ins() if self.stand_ins else None
        with unseen(self.moment):
            inputs = self._inputs(change)
            # Taken now, since writing to an input gives it another place in the autograd graph.
            edges = {i: _leaf_behind(value) for i, value in enumerate(inputs) if _has_gradient(value)}
            with stand_ins.mode if stand_ins else contextlib.nullcontext():
                with mode or contextlib.nullcontext():
                    outputs = flat(function(*inputs))
                drew = not self.moment.same_generators(Moment())
                outcome = Outcome(outputs, inputs, drew=drew, stood_in=stand_ins.calls if stand_ins else {})
                if backward and edges and any(map(_has_gradient, outputs)):
                    found = _gradients([output for output in outputs if _has_gradient(output)], edges)
                    outcome.gradients = [self._kept(found.pop(i, None), one) for i, one in enumerate(self.arguments)]
            # Without their history, which holds all that the backward pass needs.
            outcome.outputs = [
                one.detach().requires_grad_() if _has_gradient(one) and values.is_plain(one) else one for one in outputs
            ]
            return outcome
