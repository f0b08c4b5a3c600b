"""Watches and checks the runs of a package that AOTInductor has compiled from an exported program."""

from __future__ import annotations

import functools
import weakref
from typing import Any, Callable, Sequence

import torch
from torch.utils._pytree import tree_leaves

from . import comparison, compat, compat_native, effects, hooks, isolation, journal, ledger, references
from .outcomes import Outcome, rule
from .schedule import Schedule
from .shadows import Moment, Replay
from .weights import unwritten_weights

OTHER_NUMBERS = "a compiled package draws other random numbers than eager"
NO_PROGRAM = "a package that this process did not compile has no program to be held against"

_weights: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


def eager_form(program: Any) -> Callable[..., list[Any]]:
    """The program as a function of its weights and inputs."""

    def eager(*inputs: Any) -> list[Any]:
        outputs = list(zip(program.graph_module(*inputs), program.graph_signature.output_specs))
        # A functional program returns what it would have written.
        given = {
            (spec.target or spec.arg.name): value for spec, value in zip(program.graph_signature.input_specs, inputs)
        }
        for output, spec in outputs:
            if spec.kind.name in ("USER_INPUT_MUTATION", "BUFFER_MUTATION"):
                given[spec.target].detach().copy_(output)
        return [output for output, spec in outputs if spec.kind.name == "USER_OUTPUT"]

    return eager


def _writes_to_inputs(program: Any) -> bool:
    return bool(program.graph_signature.user_inputs_to_mutate) or effects.writes_to_inputs(program.graph_module)


class PackageCheck:
    def __init__(self, number: int, label: str) -> None:
        self.label, self.ledger = label, ledger.Ledger(number)
        # Why its calls are no longer checked.
        self.stopped = ""

    def stop(self, reason: str) -> None:
        self.stopped = reason
        self.ledger.note(reason)

    def check(self, program: Any, arguments: Sequence[Any], got: list[Any], inputs: Sequence[Any] = ()) -> None:
        """Holds what the package gave, and what it left in its `inputs` if that is known, against its program."""
        eager = eager_form(program)
        shared = unwritten_weights(arguments, effects.read_only_inputs(program.graph_module))
        replay = Replay(arguments, Moment(), frozenset(map(id, shared)))
        expected = replay.run(eager, backward=False)
        # A package has no gradients, and returns a number as a tensor.
        expected.outputs = [value.detach() if torch.is_tensor(value) else value for value in expected.outputs]
        if len(got) == len(expected.outputs):
            got = [a if torch.is_tensor(b) else None if b is None else a.item() for a, b in zip(got, expected.outputs)]
        epsilon = comparison.epsilon_of(references.dtypes_of(program.graph_module))
        real = Outcome(got, [*expected.inputs[: len(arguments) - len(inputs)], *inputs])
        if expected.drew:
            result = comparison.without_values(real, expected, OTHER_NUMBERS)
        else:
            result = comparison.beyond_rounding(real, expected, eager, replay, epsilon)
        if result.found:
            self.stopped = ledger.FOUND_WRONG
            names = [node.name for node in program.graph.nodes if node.op == "placeholder"]
            for one in result.found:
                one["name"] = names[one["index"]] if one["what"] == "input" else ""
            self.ledger.wrong(result.found, arguments, function=self.label, random=False, epsilon=epsilon)
        self.ledger.compared(result, epsilon, expected.drew)
        # A package changes its own copy of a buffer, so from then on the program's is out of date.
        held = zip(arguments, expected.inputs, program.graph_signature.input_specs)
        if any(
            s.kind.name != "USER_INPUT" and id(a) not in replay.shared and not comparison.same(a, b) for a, b, s in held
        ):
            self.stop("a package that changes its buffers is checked in its first call only")


class Runs:
    """The calls of one package."""

    def __init__(self, number: int, versions: list[int], program: Any) -> None:
        self.number, self.versions, self.unfit = number, versions, ""
        self.sizes: set[Any] = set()
        self.checker = PackageCheck(number, f"package {number}")
        self.writes = hooks.CHECKING and _writes_to_inputs(program)
        specs = program.graph_signature.input_specs
        self.schedule = Schedule([i for i, spec in enumerate(specs) if spec.kind.name == "USER_INPUT"])
        if hooks.CHECKING and effects.talks_to_other_ranks(program.graph_module):
            self.checker.stop("a package talks to other ranks")
        elif hooks.CHECKING and not rule()["repeats_custom_ops"] and effects.calls_custom_ops(program.graph_module):
            self.checker.stop("a package calls a custom op, which may have effects and is not run again")

    def _arguments(self, program: Any, args: Any, kwargs: Any) -> list[Any]:
        """The package itself does not look at whether its inputs fit. Asking the program is slow, so sizes that have
        fitted once are not asked about again."""
        inputs, unfit, arguments = tree_leaves((args, kwargs)), "", []
        sizes = tuple(getattr(value, "shape", type(value)) for value in inputs)
        if sizes in self.sizes and not kwargs and program in _weights:
            arguments = [*_weights[program], *inputs]
        else:
            try:
                arguments = compat_native.lifted_inputs(program, args, kwargs)
                self.sizes.add(sizes)
                _weights[program] = arguments[: len(arguments) - len(inputs)]
            except (RuntimeError, ValueError) as error:
                unfit = str(error)
        if unfit != self.unfit:
            self.unfit, log = unfit, journal.current()
            log.write("fit", graph=self.number, call=log.calls, text=unfit)
        return arguments

    def _why_unchecked(self, program: Any, arguments: list[Any]) -> str:
        if self.checker.stopped:
            return self.checker.stopped
        if not arguments or compat.versions_of(_weights[program]) != self.versions:
            reason = self.unfit or "the weights of a package or of its program have been changed"
            self.checker.ledger.note(reason)
            return reason
        return "" if self.schedule.is_due(arguments) else ledger.NOT_SAMPLED

    def run(self, call: Callable[[], Any], program: Any, args: Any, kwargs: Any) -> Any:
        """`program` is None if it has been freed."""
        if program and isolation.is_left_out(self.checker.label):
            call = functools.partial(program.module(), *args, **kwargs)
        arguments: list[Any] = []
        before, reason = [], "the agent failed"
        with journal.never_failing("recording a call of a package"):
            arguments = self._arguments(program, args, kwargs) if program else []
            if hooks.CHECKING and not (reason := self._why_unchecked(program, arguments)):
                inputs = arguments[len(_weights[program]) :]
                before = [*_weights[program], *(value.clone() if torch.is_tensor(value) else value for value in inputs)]
        result = hooks.watched(lambda *_: call(), journal.FORWARD, self.number)(*arguments)
        if hooks.CHECKING:
            with journal.never_failing("checking a package"), torch.no_grad():
                if self.schedule.is_alarmed_by(result) and reason == ledger.NOT_SAMPLED and not self.writes:
                    before, reason = arguments, ""
                self._check(
                    program,
                    before,
                    tree_leaves(result),
                    arguments[len(_weights.get(program, ())) :] if program else [],
                    reason,
                )
        return result

    def _check(self, program: Any, before: list[Any], got: list[Any], inputs: list[Any], reason: str) -> None:
        if reason:
            return self.checker.ledger.count(reason)
        try:
            self.checker.check(program, before, got, inputs)
        except Exception as error:
            self.checker.stop(ledger.reason_for(error))
            self.checker.ledger.count(self.checker.stopped)
            if ledger.is_own_fault(error):
                raise


runs: dict[int, Runs] = {}
# For the packages that came from elsewhere.
strangers = ledger.Ledger(0)
