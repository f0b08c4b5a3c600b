"""Checks the results of each compiled graph while the target runs."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import threading
from typing import Any, Callable, Iterator, Sequence

import torch

from . import (
    aliasing,
    comparison,
    compat,
    compat_checks,
    effects,
    isolation,
    journal,
    ledger,
    parts,
    references,
    shadows,
    slices,
)
from .comparison import Comparison
from .outcomes import Outcome, Uncheckable, flat, rule
from .schedule import Schedule
from .screening import Screen
from .shadows import Moment, Replay
from .stand_ins import StandIns
from .weights import changed_weights, unwritten_weights

Function = Callable[..., Any]

# While a compiled function is called: the `graphs` that have run, and what eager gave for the outputs, as `traced`.
current = threading.local()


class GraphCheck:
    """Made as a graph is compiled, since the compiler may change the graph that it is given."""

    def __init__(self, output: Any, module: torch.fx.GraphModule, number: int) -> None:
        self.ledger, self.twin = ledger.Ledger(number), None
        # Why its calls are no longer checked, and why their gradients are not.
        self.stopped = self.no_gradients = ""
        self.function, self.request = compat_checks.place_of(output), compat.request_of(output)
        placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
        self.sources = [compat.source_of(node)[0] for node in placeholders]
        self.aliases = aliasing.Watch(self.ledger, self.sources, self.function, self._or_give_up)
        self.schedule = Schedule([i for i, node in enumerate(placeholders) if compat_checks.varies(node)])
        # Before 2.5 the weights belong to the graph, and are no arguments of it.
        self.state = dict((*module.named_parameters(), *module.named_buffers()))
        self.dtypes = references.dtypes_of(module)
        self.screen: Screen | None = None
        self.checked_calls, self.next_measurement = 0, 1
        # What a check of its parts has shown, once there has been one.
        self.by_parts: Comparison | None = None
        self.sizes_of_parts: Any = None
        self.pure = False
        if isolation.is_left_out(self.function):
            self.stopped = "it was run eagerly"
        with self._or_give_up():
            self.read_only, self.writes = effects.read_only_inputs(module), effects.writes_to_inputs(module)
            self.stand_ins: Callable[[], StandIns] | None = None
            self.pure = compat_checks.traced_whole_without_effects(output)
            self.module = compat_checks.copy_graph(module)

    @contextlib.contextmanager
    def _or_give_up(self) -> Iterator[None]:
        with journal.never_failing("checking a graph"):
            try:
                yield
            except Exception as error:
                self.stopped, self.pure = ledger.reason_for(error), False
                self.ledger.note(self.stopped)
                if ledger.is_own_fault(error):
                    raise

    def _eager(self, *arguments: Any) -> Any:
        count = len(arguments) - len(self.state)
        if not self.state:
            return self.module.forward(*arguments)
        return torch.func.functional_call(self.module, dict(zip(self.state, arguments[count:])), arguments[:count])

    def _is_settled(self) -> bool:
        return self.screen is not None and self.checked_calls + 1 < self.next_measurement

    def _replay_of(self, arguments: Sequence[Any]) -> Replay:
        """Copies show any write to a weight, but cost memory and time. So few weights get them, in few calls."""
        weights = unwritten_weights(arguments, self.read_only)
        is_shared = self._is_settled() or sum(weight.nbytes for weight in weights) > shadows.MANY_WEIGHTS_BYTES
        shared = frozenset(map(id, weights if is_shared else ()))
        with compat.unobserved():
            before = shadows.copies([*arguments, *self.state.values()], shared=shared)
        return Replay(before, Moment(), shared, self.stand_ins)

    def _find_what_may_not_run_again(self, replay: Replay) -> None:
        spares = not rule()["repeats_custom_ops"]
        talks, calls = effects.talks_to_other_ranks(self.module), spares and effects.calls_custom_ops(self.module)
        if not talks and effects.hides_ops(self.module):
            watching = StandIns(spares)
            # A run that raises for another reason will do so again, and say why.
            with contextlib.suppress(Exception):
                dataclasses.replace(replay, stand_ins=lambda: watching).run(self._eager, backward=True)
            talks, calls = watching.has_talked, calls or bool(watching.calls)
        if talks and compat_checks.calls_ops_from_cpp(self.request):
            raise Uncheckable("it talks to other ranks from C++")
        if talks or calls:
            self.stand_ins, self.pure = functools.partial(StandIns, spares), False

    def prepare(self, output: Any, examples: Sequence[Any]) -> None:
        """Inductor draws other random numbers than eager, and CUDA graphs overwrite what they returned before. Such a
        graph gets a twin without either, since changing the program's own would change what it computes."""
        if self.stopped:
            return
        with self._or_give_up():
            replay = self._replay_of([compat.hint_of(value)[0] for value in compat.example_arguments(output)])
            self._find_what_may_not_run_again(replay)
            replay.stand_ins = self.stand_ins
            if compat_checks.needs_twin(self.request, replay.run(self._eager, backward=False).drew):
                if self.state:
                    raise Uncheckable("before torch 2.5, modules that draw random numbers or use CUDA graphs cannot be")
                self.twin = compat_checks.compile_twin(self.request, compat_checks.copy_graph(self.module), examples)

    def around(self, compiled: Function, watched: Function) -> Function:
        def checked(*arguments: Any) -> Any:
            getattr(current, "graphs", []).append(self)
            if compat_checks.is_capturing():
                self.ledger.skip(ledger.CAPTURED)
                return watched(*arguments)
            self.aliases.settle()
            if not self.stopped and self.schedule.is_due(arguments):
                return self._check_while(watched, self.twin or compiled, arguments)
            outputs = watched(*arguments)
            if not self.stopped:
                with self._or_give_up():
                    if self.schedule.is_alarmed_by(outputs):
                        real = None if self.writes else Outcome(flat(outputs), ())
                        self._check(self.twin or compiled, real, self._replay_of(arguments))
                        return outputs
            self.ledger.count(self.stopped or ledger.NOT_SAMPLED)
            return outputs

        return compat.standing_for(watched, checked)

    def _check_while(self, watched: Function, compiled: Function, arguments: Sequence[Any]) -> Any:
        with self._or_give_up():
            replay = self._replay_of(arguments)
            shared = [value for value in arguments if id(value) in replay.shared]
            sums = compat_checks.sums_of_sizes(shared)
        outputs = watched(*arguments)
        if not self.stopped:
            with self._or_give_up():
                self.schedule.is_alarmed_by(outputs)
                if changed := changed_weights(arguments, shared, sums):
                    self._conclude(Comparison(changed), replay, 0)
                else:
                    self._check(compiled, Outcome(flat(outputs), [*arguments, *self.state.values()]), replay)
                return outputs
        self.ledger.count(self.stopped)
        return outputs

    def _run(self, compiled: Function, real: Outcome | None, replay: Replay, backward: bool) -> tuple[Outcome, Outcome]:
        """What the compiled call gave, and what eager gives."""
        eager = replay.run(self._eager, backward)
        if real is None or replay.stand_ins or (eager.drew and (self.twin or (replay.arguments and not real.inputs))):
            return replay.run(compiled, backward), eager
        # The program's own backward pass may never come, so gradients are taken from a second call, on copies.
        if eager.gradients and any(getattr(output, "requires_grad", False) for output in real.outputs):
            real.gradients = replay.run(compiled, backward=True).gradients
        return real, eager

    def _run_with_gradients_if_possible(
        self, compiled: Function, real: Outcome | None, replay: Replay
    ) -> tuple[Outcome, Outcome]:
        if not self.no_gradients and not self.state:
            try:
                return self._run(compiled, real, replay, backward=True)
            except Exception as error:
                self.no_gradients = f"taking its gradients raised {error!r}"
        got, eager = self._run(compiled, real, replay, backward=False)
        if self.state and any(getattr(output, "requires_grad", False) for output in eager.outputs):
            self.no_gradients = "before torch 2.5, the gradients of a module with weights cannot be"
        return got, eager

    def _measure(self, compiled: Function, got: Outcome, eager: Outcome, replay: Replay, epsilon: float) -> Comparison:
        result = comparison.beyond_rounding(got, eager, self._eager, replay, epsilon)
        if result.found and got.stood_in != eager.stood_in:
            raise Uncheckable("the compiler replaces some of its custom ops, which may not be run again")
        if result.found and eager.drew and not references.draw_alike(compiled, self._eager, replay):
            other = references.reseeded(self._eager, replay, bool(eager.gradients))
            still = comparison.differences(got, eager, epsilon, [(0, other)]).found
            places = {(one["what"], one["index"]) for one in still}
            result.found = [one for one in result.found if (one["what"], one["index"]) in places]
            if not result.found:
                raise Uncheckable("the compiler draws its random numbers in another order or layout")
        return result

    def _slice(self, ends: Sequence[Any], known: dict[str, Any], replay: Replay) -> None:
        with contextlib.suppress(Exception):  # the whole graph is then all that a repro can start from
            slices.record(self.module, ends, known, replay, self.request, self.ledger.number)

    def _check_parts(self, replay: Replay, backward: bool, epsilon: float) -> parts.Parts | None:
        """It costs a compilation, and so is done once."""
        if self.by_parts is not None or self.state or parts.count_ops(self.module) <= rule()["few_ops"]:
            return None
        compile_twin = functools.partial(compat_checks.compile_later, self.request)
        try:
            seen = parts.check(self.module, compile_twin, replay, backward, epsilon)
        except Exception as error:
            if ledger.is_own_fault(error):
                raise
            forward = self._check_parts(replay, False, epsilon) if backward else None
            self.by_parts = self.by_parts or Comparison()
            self.by_parts.doubts.append(f"its parts could not all be compared: {ledger.reason_for(error)}")
            return forward
        self.by_parts, self.sizes_of_parts = seen.comparison, self.schedule.sizes_of(replay.arguments)
        return seen

    def _compare(self, compiled: Function, got: Outcome, eager: Outcome, replay: Replay, epsilon: float) -> Comparison:
        with compat.unobserved(), torch.no_grad():
            screen = self.screen if self._is_settled() and self.screen and self.screen.clears(got, eager) else None
        self.checked_calls += 1
        if screen:
            return Comparison([], list(screen.doubts), screen.agreed)
        result = self._measure(compiled, got, eager, replay, epsilon)
        with compat.unobserved():
            self.screen = Screen(result, eager, epsilon)
        self.next_measurement = self.checked_calls * int(rule()["remeasure"])
        return result

    def _check(self, compiled: Function, real: Outcome | None, replay: Replay) -> None:
        """For a call that is over, `real` has no inputs, and is None if it has changed them: it is then made again."""
        got, eager = self._run_with_gradients_if_possible(compiled, real, replay)
        epsilon, drew, backward = comparison.epsilon_of(self.dtypes), eager.drew, bool(got.gradients)
        with compat.unobserved():
            pairs = zip(replay.arguments, eager.inputs)
            self.pure = (
                self.pure and not drew and all(id(a) in replay.shared or comparison.same(a, b) for a, b in pairs)
            )
        if self.pure and real and hasattr(current, "graphs"):
            current.traced = {id(a): b for a, b in zip(real.outputs, eager.outputs) if torch.is_tensor(a)}
        if real and real.inputs:
            self.aliases.look_at(real, eager, replay.arguments, epsilon)
        result = self._compare(compiled, got, eager, replay, epsilon)
        doubts = [f"the custom op {name} may have effects, so a stand-in took its place" for name in eager.stood_in]
        del got, eager
        seen = self._check_parts(replay, backward, epsilon) if parts.cannot_tell(result, epsilon) else None
        result = seen.comparison if seen and seen.comparison.found else result
        if self.by_parts:
            doubts += self.by_parts.doubts
            result.agreed |= self.by_parts.agreed and self.sizes_of_parts == self.schedule.sizes_of(replay.arguments)
        result.doubts = [*result.doubts, *doubts, *filter(None, [self.no_gradients])]
        self._conclude(result, replay, epsilon, drew)
        if result.found and (what := result.found[0]["what"]) != "input":
            # A part can be saved with its own weights, where all of them are too many.
            seen = seen or (self._check_parts(replay, what == "gradient", epsilon) if replay.is_large else None)
            if (index := isolation.output_of(self.function)) is not None:
                self._slice([list(self.module.graph.nodes)[-1].args[0][index]], {}, replay)
            elif seen and seen.wrong and seen.comparison.found[0]["what"] == what:
                self._slice(seen.wrong, seen.values, replay)

    def _conclude(self, result: Comparison, replay: Replay, epsilon: float, drew: bool = False) -> None:
        if result.found:
            self.stopped, self.pure, self.aliases.suspects = ledger.FOUND_WRONG, False, []
            names = [*self.sources, *self.state]
            for difference in result.found:
                if "name" not in difference:
                    difference["name"] = "" if difference["what"] == "output" else names[difference["index"]]
            fields = {"function": self.function, "random": drew, "epsilon": epsilon}
            self.ledger.wrong(result.found, replay.arguments[: len(self.sources)], **fields)
        self.ledger.compared(result, epsilon, random=drew and self.twin is not None)
