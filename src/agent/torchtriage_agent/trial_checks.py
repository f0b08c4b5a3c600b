"""Makes torch.compile in a trial print how each call's results differ from those of the function that it was given, or
why that is not known."""

from __future__ import annotations

import functools
import json
import sys
from typing import Any, Callable

import torch

from . import comparison, compat, compat_checks, ledger, references, shadows
from .outcomes import Outcome, Uncheckable, flat, rule
from .shadows import Moment, Replay

Function = Callable[..., Any]


def _compare(function: Function, compiled: Function, got: Outcome, replay: Replay, inductor: bool) -> list[Any]:
    backward = rule()["backward"] > 0
    eager = replay.run(function, backward)
    if eager.drew and inductor and not compat_checks.draws_like_eager():
        raise Uncheckable("Inductor draws other random numbers than eager")
    if backward:
        got.gradients = replay.run(compiled, backward=True).gradients
    epsilon = comparison.epsilon_of(references.dtypes_used(function, replay))
    result = comparison.beyond_rounding(got, eager, function, replay, epsilon)
    if not result.told:
        raise Uncheckable(result.doubts[0])
    return result.found


def _print_unchecked(error: Exception) -> None:
    print("torchtriage unchecked:", " ".join(ledger.reason_for(error).split())[:300], file=sys.stderr)


def install() -> None:
    original = torch.compile

    def checking_compile(function: Function, **options: Any) -> Function:
        compiled, inductor = original(function, **options), options.get("backend", "inductor") == "inductor"
        if compat.is_higher_order_op(sys._getframe(1)):
            return compiled

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            try:
                replay = Replay(shadows.copies(arguments), Moment())
            except Uncheckable as error:
                _print_unchecked(error)
                return compiled(*arguments)
            result = compiled(*arguments)
            try:
                found = _compare(function, compiled, Outcome(flat(result), arguments), replay, inductor)
            except Exception as error:
                _print_unchecked(error)
            else:
                print("torchtriage differences:", json.dumps(found), file=sys.stderr)
            return result

        return call

    torch.compile = checking_compile
