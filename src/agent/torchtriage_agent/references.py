"""Further eager runs of a call, which show how much of a difference rounding can explain."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any, Callable, Sequence

import torch

from . import compat_checks, shadows
from .shadows import Moment, Outcome

WIDER = {torch.float32: torch.float64, torch.bfloat16: torch.float64, torch.float16: torch.float64}
WIDER[torch.complex64] = torch.complex128
NUDGED_PAIRS = 3
CHUNK = (1 << 18) + 1  # odd, so that the same noise does not meet the same columns


def _widen(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(WIDER[value.dtype]) if value.dtype in WIDER else value
    return WIDER.get(value, value) if isinstance(value, torch.dtype) else value


class _Float64(torch.overrides.TorchFunctionMode):
    """Turns the casts and factories inside the function to float64 as well."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("float", "half", "bfloat16"):
            func = torch.Tensor.double
        elif name in ("rand_like", "randn_like"):  # which numbers are drawn depends on the dtype
            kwargs = {"dtype": torch.float32, **kwargs}
        elif name not in ("rand", "randn"):
            args, kwargs = [_widen(value) for value in args], {key: _widen(value) for key, value in kwargs.items()}
        result = func(*args, **kwargs)
        return _widen(result) if isinstance(result, torch.Tensor) else result


def _poison(dtype: torch.dtype, turn: int) -> Any:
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
            result.detach().fill_(_poison(result.dtype, self.turn))
        return result


def unset(eager: torch.Tensor, poisoned: Sequence[torch.Tensor]) -> torch.Tensor:
    """Which elements the call never wrote to, going by its runs under `Poisoned`, in the order of their turns."""
    found = torch.full_like(eager, len(poisoned) > 1, dtype=torch.bool)
    for turn, run in enumerate(poisoned):
        poison = _poison(run.dtype, turn)
        found &= run.isnan() if math.isnan(poison) else run == poison
    return found


def step_for(epsilon: float) -> float:
    """How far inputs are nudged. The finer types can afford more than a rounding error."""
    return epsilon if epsilon > 1e-4 else 16 * epsilon


def _nudge(seed: int, step: float, memory: torch.Tensor) -> torch.Tensor:
    """Moves each element by about `step` of itself. Round numbers stay: a program means them exactly."""
    noise = torch.rand(min(len(memory), CHUNK), generator=torch.Generator().manual_seed(seed), device="cpu")
    factors = 1 + (2 * noise.to(memory.device, torch.float64) - 1) * step
    if len(memory) > CHUNK and memory.dtype == torch.float32:
        factors = factors.float()

    def nudged(part: torch.Tensor) -> torch.Tensor:
        sixteenths = part.abs() * 16
        return torch.where(sixteenths == sixteenths.round(), part, (part * factors[: len(part)]).to(part.dtype))

    return torch.cat([nudged(part) for part in memory.split(CHUNK)])


def rounded_otherwise(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    moment: Moment,
    backward: bool,
    epsilon: float,
    inputs: set[int],
) -> tuple[Outcome | None, list[Outcome]]:
    """The call in float64, if it can be made so, and with inputs that are nudged both ways by their rounding error.

    Float64 alone misses a ReLU or an argmax that is about to tip over, where one rounding error changes a whole value.
    """

    def run(**options: Any) -> Outcome:
        outcome = shadows.run(function, arguments, moment, backward=backward, **options)
        # Only the values that will be compared are kept, not the weights behind them.
        outcome.outputs = [value.detach() if torch.is_tensor(value) else value for value in outcome.outputs]
        outcome.inputs = [value if index in inputs else None for index, value in enumerate(outcome.inputs)]
        return outcome

    exact = None
    nudged: list[Outcome] = []
    with contextlib.suppress(Exception):
        exact = run(change=_widen, mode=_Float64())
    for seed in range(NUDGED_PAIRS):
        for sign in (1, -1):
            with contextlib.suppress(Exception):
                change = functools.partial(_nudge, seed, sign * step_for(epsilon))
                nudged.append(run(change=change, mode=Poisoned(len(nudged))))
    return exact, nudged


def draws(function: Callable[..., Any], arguments: Sequence[Any], moment: Moment) -> list[Any]:
    """The shape and layout of each random tensor that a call draws, in order."""
    found = []

    def note(call: Callable[[], Any]) -> Any:
        before, result = Moment(), call()
        if not before.same_generators(Moment()):
            tensor = shadows.flat(result)[0]
            found.append([(size, step) for size, step in zip(tensor.shape, tensor.stride()) if size > 1])
        return result

    shadows.run(function, arguments, moment, backward=False, mode=compat_checks.around_random_ops(note))
    return found


def reseeded(function: Callable[..., Any], arguments: Sequence[Any], moment: Moment, backward: bool) -> Outcome:
    with shadows.unseen(moment):
        torch.default_generator.manual_seed(0x5EED)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(0x5EED)
        other = Moment()
    return shadows.run(function, arguments, other, backward=backward)


def dtypes_used(function: Callable[..., Any], arguments: Sequence[Any], moment: Moment) -> set[torch.dtype]:
    found = {value.dtype for value in arguments if isinstance(value, torch.Tensor)}

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            found.update(value.dtype for value in shadows.flat(result) if isinstance(value, torch.Tensor))
            return result

    shadows.run(function, arguments, moment, backward=False, mode=Watch())
    return found
