"""Further eager runs of a call, which show how much of a difference rounding can explain."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from typing import Any, Callable, Iterator

import torch

from . import compat, compat_checks, effects, shadows, values
from .outcomes import Outcome, flat
from .shadows import Moment, Replay

Function = Callable[..., Any]

NUDGED_PAIRS = 3
CHUNK = (1 << 18) + 1  # odd, so that the same noise does not meet the same columns
CONVOLUTIONS = re.compile(r"conv(\d|_|olution)|lstm|gru|rnn")
PRODUCTS = re.compile(r"mm\b|matmul|linear|einsum|attention")
CASTS = ("to", "type", "type_as", "float", "half", "bfloat16", "_to_copy")


def may_use_tf32(op: str, result: Any) -> bool:
    """On a GPU, convolutions round float32 to as few digits as float16 has, and so may products. "" is any op."""
    if not any(torch.is_tensor(one) and one.is_cuda and one.dtype == torch.float32 for one in flat(result)):
        return False
    return any(
        on and (not op or ops.search(op)) for on, ops in zip(compat_checks.uses_tf32(), (CONVOLUTIONS, PRODUCTS))
    )


def dtypes_in(op: str, result: Any) -> set[torch.dtype]:
    """Those that the op rounds to. Many ops multiply matrices within, or in their backward pass."""
    found = {value.dtype for value in flat(result) if isinstance(value, torch.Tensor)}
    return found | {torch.float16} if may_use_tf32(op and op + " matmul", result) else found


def is_coarse(epsilon: float) -> bool:
    """Whether it is that of a dtype of 16 bits or fewer."""
    return epsilon > 1e-4


class _Wide(torch.overrides.TorchFunctionMode):
    """Computes in a wider dtype. Each op widens its own arguments, so that no wide copy of all weights is needed."""

    def __init__(self, epsilon: float) -> None:
        super().__init__()
        # Float32 needs half the memory, but on a GPU its products may have no more digits than float16.
        self.dtype = torch.float32 if epsilon > torch.finfo(torch.float16).eps else torch.float64
        self.wider = dict.fromkeys((torch.float32, torch.bfloat16, torch.float16), self.dtype)
        self.wider[torch.complex64] = torch.promote_types(torch.complex64, self.dtype)

    def widen(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return self.wider.get(value, value) if isinstance(value, torch.dtype) else value
        wide = value.to(self.wider[value.dtype]) if value.dtype in self.wider else value
        if wide is not value and value.is_leaf:
            vars(wide)["widened_from"] = value
        return wide

    @staticmethod
    def pack(saved: torch.Tensor) -> Callable[[], torch.Tensor]:
        """The backward pass widens a weight again, and so the forward pass need not keep it."""
        with compat_checks.without_function_modes():
            narrow = vars(compat.view_root(saved)).get("widened_from")
            if narrow is None or not values.is_plain(saved) or compat.versions_of([saved]) != [0]:
                return saved.detach().detach
            dtype, layout = saved.dtype, (saved.shape, saved.stride(), saved.storage_offset())
        return lambda: narrow.detach().to(dtype).as_strided(*layout)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("float", "half", "bfloat16"):
            func = functools.partial(torch.Tensor.to, dtype=self.dtype)
        elif name in ("rand_like", "randn_like"):  # which numbers are drawn depends on the dtype
            kwargs = {"dtype": torch.float32, **kwargs}
        elif name not in ("rand", "randn"):
            args, kwargs = list(map(self.widen, args)), {key: self.widen(value) for key, value in kwargs.items()}
        with compat_checks.without_autocast():
            result = func(*args, **kwargs)
        # The cast made a copy in the program, which may be written to.
        if name in CASTS and args and result is args[0]:
            result = result.clone()
        return self.widen(result) if isinstance(result, torch.Tensor) else result


def poison(dtype: torch.dtype, turn: int) -> Any:
    """Two values take turns, since a call may rightly give either one."""
    if dtype == torch.bool:
        return turn % 2 == 0
    number = 48 if turn % 2 else torch.nan if dtype.is_floating_point or dtype.is_complex else 96
    return complex(number, number) if dtype.is_complex else number


class Poisoned(torch.overrides.TorchFunctionMode):
    """Fills uninitialized memory, so that what is left of it in a result shows as unreliable."""

    def __init__(self, turn: int) -> None:
        super().__init__()
        self.turn = turn

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and "empty" in getattr(func, "__name__", ""):
            result.detach().fill_(poison(result.dtype, self.turn))
        return result


def step_for(epsilon: float) -> float:
    """How far values are nudged. The finer types can afford more than a rounding error."""
    return epsilon if is_coarse(epsilon) else 16 * epsilon


class Nudged(Poisoned):
    """Moves the inputs, and each result that was rounded to 16 bits, by a rounding error of its own dtype. Were the
    float32 angles of a rotary embedding moved by that of bfloat16, nothing after them would have a digit left.

    An odd turn undoes the signs of the one before it.
    """

    def __init__(self, turn: int) -> None:
        super().__init__(turn)
        self.sign = -1 if turn % 2 else 1
        self.generators: dict[torch.device, torch.Generator] = {}

    def _noise(self, like: torch.Tensor) -> torch.Tensor:
        if like.device not in self.generators:
            self.generators[like.device] = torch.Generator(like.device).manual_seed(self.turn // 2)
        return torch.empty_like(like).uniform_(-1, 1, generator=self.generators[like.device])

    def of_input(self, memory: torch.Tensor) -> torch.Tensor:
        """Round numbers stay: a program means them exactly."""
        step = self.sign * step_for(torch.finfo(memory.dtype).eps)
        factors = 1 + self._noise(memory.new_empty(min(len(memory), CHUNK), dtype=torch.float64)) * step

        def nudged(part: torch.Tensor) -> torch.Tensor:
            sixteenths = part.abs() * 16
            return torch.where(sixteenths == sixteenths.round(), part, (part * factors[: len(part)]).to(part.dtype))

        return torch.cat([nudged(part) for part in memory.split(CHUNK)]) if memory.element_size() > 1 else memory

    def of_result(self, result: torch.Tensor, epsilon: float) -> torch.Tensor:
        """One that holds only round numbers, as a mask or a range does, stays."""
        plain = result.detach()
        is_rounded = (plain * 16).frac().nan_to_num(0, 0, 0).any()
        ordinary = plain.where(plain.abs() < torch.finfo(plain.dtype).max / 2, 0)
        return result + self._noise(plain).mul_(ordinary).mul_(self.sign * step_for(epsilon)).mul_(is_rounded)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = super().__torch_function__(func, types, args, kwargs), getattr(func, "__name__", "")
        if not values.has_data(result) or result.dtype not in (torch.bfloat16, torch.float16, torch.float32):
            return result
        epsilon = torch.finfo(torch.float16 if name and may_use_tf32(name, result) else result.dtype).eps
        if not is_coarse(epsilon) or "empty" in name:
            return result
        # A view, or the result of an op in place, has to stay in its memory.
        given = {compat.storage_id(one) for one in flat([args, kwargs]) if values.has_data(one)}
        return result if compat.storage_id(result) in given else self.of_result(result, epsilon)


def in_higher_precision(function: Function, replay: Replay, backward: bool, epsilon: float) -> Outcome | None:
    """None if the call cannot be made so."""
    mode = _Wide(epsilon)

    def sparing(*arguments: Any) -> Any:
        with torch.autograd.graph.saved_tensors_hooks(mode.pack, lambda unpack: unpack()):
            return function(*arguments)

    with contextlib.suppress(Exception):
        return replay.run(sparing if replay.is_large else function, backward, mode.widen, mode)
    return None


def nudged(make: Callable[[Nudged], Function], replay: Replay, backward: bool) -> Iterator[tuple[int, Outcome]]:
    """Runs with their turns, one at a time. Higher precision alone misses a ReLU or an argmax that is about to tip
    over, where one rounding error changes a whole value."""
    for turn in range(2 * NUDGED_PAIRS):
        mode = Nudged(turn)
        try:
            outcome = replay.run(make(mode), backward, mode.of_input, mode)
        except Exception:  # such as a matrix that is no longer positive definite
            continue
        yield turn, outcome
        del outcome


def draws(function: Function, replay: Replay) -> list[Any]:
    """The shape and layout of each random tensor that a call draws, in order."""
    found = []

    def note(op: Any, args: Any, kwargs: Any) -> Any:
        before = Moment() if torch.Tag.nondeterministic_seeded in getattr(op, "tags", ()) else None
        result = op(*args, **kwargs)
        if before and not before.same_generators(Moment()):
            tensor = flat(result)[0]
            found.append([(size, step) for size, step in zip(tensor.shape, tensor.stride()) if size > 1])
        return result

    replay.run(function, False, mode=compat_checks.around_plain_ops(note))
    return found


def draw_alike(one: Function, other: Function, replay: Replay) -> bool:
    with contextlib.suppress(Exception):
        return draws(one, replay) == draws(other, replay)
    return False


def reseeded(function: Function, replay: Replay, backward: bool) -> Outcome:
    with shadows.unseen(replay.moment):
        for generator in shadows.generators():
            generator.manual_seed(0x5EED)
        other = Moment()
    return dataclasses.replace(replay, moment=other).run(function, backward)


def dtypes_used(function: Function, replay: Replay) -> set[torch.dtype]:
    found = {value.dtype for value in replay.arguments if isinstance(value, torch.Tensor)}

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            found.update(dtypes_in(getattr(func, "__name__", ""), result))
            return result

    replay.run(function, False, mode=Watch())
    return found


def dtypes_of(module: torch.fx.GraphModule) -> set[torch.dtype]:
    return {dtype for op, example in effects.ops_of(module) for dtype in dtypes_in(op, example)}
