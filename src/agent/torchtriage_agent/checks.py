"""Checks the results of compiled code while the target runs, and in a trial."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import operator
import sys
import threading
import traceback
from typing import Any, Callable, Iterator, Sequence

import torch
import torch.nn.functional as F

from . import aliasing, calls, comparison, compat, compat_checks, journal, references, settings, shadows, values
from .comparison import Comparison
from .names import is_installed
from .shadows import Moment, Outcome, Uncheckable

Function = Callable[..., Any]
WRONG_CALL_BYTES, MANY_WEIGHTS_BYTES = 256 << 20, 256 << 20
READERS = (F.linear, F.conv1d, F.conv2d, F.conv3d, F.embedding, torch.addmm, torch.matmul, torch.mm, operator.matmul)
_current = threading.local()


def _record(number: int, found: list[dict[str, Any]], **fields: Any) -> None:
    callers: list[Any] = []
    for frame, number_of_line in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module == "torch._dynamo.eval_frame":
            callers.clear()
        elif not is_installed(module) and not module.startswith("torchtriage_agent"):
            callers.append((frame, number_of_line))
    line = [list(frame) for frame in traceback.StackSummary.extract(iter(callers[:1]))]
    activity = journal.BACKWARD if found[0]["what"] == "gradient" else journal.FORWARD
    log = journal.current()
    log.write("mismatch", graph=number, activity=activity, found=found, line=line, **{"call": log.calls, **fields})


def record_wrong_call(number: int, found: list[dict[str, Any]], arguments: Sequence[Any], **fields: Any) -> None:
    with journal.never_failing("recording a wrong result"), compat.unobserved():
        store = values.Store(journal.current().folder, f"wrong{number}", WRONG_CALL_BYTES)
        _record(number, found, arguments=values.describe_arguments(arguments, store, values.WANTS_WEIGHTS), **fields)


class Ledger:
    """Says once for each graph that it was checked, and once each reason why a call of it was not."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.written: set[Any] = set()

    def _write(self, event: str, **fields: Any) -> None:
        if (key := (event, *fields.values())) not in self.written:
            self.written.add(key)
            with journal.never_failing("recording a check"):
                journal.current().write(event, graph=self.number, **fields)

    def unchecked(self, reason: str) -> None:
        self._write("unchecked", reason=reason[:300])

    def compared(self, result: Comparison, drew: bool) -> None:
        for reason in result.doubts:
            self.unchecked(reason)
        if result.told:
            self._write("checked", random=drew)


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, Uncheckable) else f"a run on copies raised {error!r}"


def _is_own_fault(error: Exception) -> bool:
    """The program's code may raise anything when it is run again. A name that the agent misses is another matter."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    ours = frame.f_globals.get("__name__", "").startswith("torchtriage_agent")
    return ours and isinstance(error, (AttributeError, ImportError, NameError))


def _only_reads(node: torch.fx.Node) -> bool:
    renormalizes = node.target is F.embedding and (*node.args, *[None] * 4)[3] is not None
    return node.target in READERS and not renormalizes and not node.kwargs.keys() & {"out", "max_norm"}


def _checksums(weights: Sequence[torch.Tensor]) -> dict[int, str]:
    with compat.unobserved(), torch.no_grad():
        return {id(weight): f"a sum of {weight.sum().item()}" for weight in weights}


def _changed_weights(inputs: Sequence[Any], before: dict[int, str]) -> list[dict[str, Any]]:
    """The graph only reads these, and they have no copies to be compared with."""
    after = _checksums([value for value in inputs if id(value) in before])
    return [
        {"what": "input", "index": index, "kind": "values", "got": after[id(value)], "expected": before[id(value)]}
        for index, value in enumerate(inputs)
        if after.get(id(value)) != before.get(id(value))
    ]


class GraphCheck:
    """Made as a graph is compiled, since the compiler may change the graph that it is given."""

    def __init__(self, output: Any, module: torch.fx.GraphModule, number: int) -> None:
        self.number, self.active, self.twin, self.ledger = number, True, None, Ledger(number)
        self.takes_gradients = True
        self.alias: aliasing.Alias | None = None
        self.has_aliased = False
        self.pure = compat_checks.traced_whole_without_effects(output)
        self.function, self.request = compat_checks.place_of(output), compat.request_of(output)
        placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
        self.sources = [compat.source_of(node)[0] for node in placeholders]
        self.read_only = [all(map(_only_reads, node.users)) for node in placeholders]
        # Before 2.5 the weights belong to the graph, and are no arguments of it.
        self.state = dict((*module.named_parameters(), *module.named_buffers()))
        examples = shadows.flat([node.meta.get("example_value") for node in module.graph.nodes])
        self.dtypes = comparison.dtypes_of(examples)
        with self._or_give_up():
            self.module = compat_checks.copy_graph(module)

    @contextlib.contextmanager
    def _or_give_up(self) -> Iterator[None]:
        with journal.never_failing("checking a graph"):
            try:
                yield
            except Exception as error:
                self.active = self.pure = False
                self.ledger.unchecked(_reason(error))
                if _is_own_fault(error):
                    raise

    def _large_weights(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        """The weights that need no copies, if copies would take much memory."""
        pairs = [(value, safe) for value, safe in zip(arguments, self.read_only) if values.has_data(value)]
        written = {compat.storage_id(value) for value, safe in pairs if not safe}
        weights = [
            v for v, _ in pairs if values.is_weight(v) and v.is_floating_point() and compat.storage_id(v) not in written
        ]
        return weights if sum(weight.nbytes for weight in weights) > MANY_WEIGHTS_BYTES else []

    def _eager(self, *arguments: Any) -> Any:
        count = len(arguments) - len(self.state)
        if not self.state:
            return self.module.forward(*arguments)
        return torch.func.functional_call(self.module, dict(zip(self.state, arguments[count:])), arguments[:count])

    def prepare(self, output: Any, examples: Sequence[Any]) -> None:
        """Inductor draws other random numbers than eager, and CUDA graphs overwrite what they returned before. Such a
        graph gets a twin without either, since changing the program's own would change what it computes."""
        if not self.active:
            return
        with self._or_give_up():
            if compat_checks.has_collectives(self.module):
                raise Uncheckable("it talks to other ranks")
            arguments = [
                compat.hint_of(value)[0] for value in (*compat.example_arguments(output), *self.state.values())
            ]
            with shadows.sharing(self._large_weights(arguments)):
                drew = shadows.run(self._eager, arguments, Moment(), backward=False).drew
            if compat_checks.needs_twin(output, drew):
                if self.state:
                    raise Uncheckable("before torch 2.5, modules that draw random numbers or use CUDA graphs cannot be")
                self.twin = compat_checks.compile_twin(output, compat_checks.copy_graph(self.module), examples)

    def around(self, compiled: Function, watched: Function) -> Function:
        def checked(*arguments: Any) -> Any:
            getattr(_current, "graphs", []).append(self)
            self._settle_alias()
            with contextlib.ExitStack() as stack:
                if self.active:
                    with self._or_give_up(), compat.unobserved():
                        shared = self._large_weights(arguments)
                        sums = _checksums(shared)
                        stack.enter_context(shadows.sharing(shared))
                        moment, before = Moment(), shadows.copies([*arguments, *self.state.values()])
                outputs = watched(*arguments)
                if self.active:
                    with self._or_give_up():
                        real = Outcome(shadows.flat(outputs), [*arguments, *self.state.values()])
                        self._check(self.twin or compiled, real, before, moment, sums)
            return outputs

        return compat.standing_for(watched, checked)

    def _run(
        self, compiled: Function, real: Outcome, before: list[Any], moment: Moment, backward: bool
    ) -> tuple[Outcome, Outcome]:
        """What the compiled call gave, and what eager gives."""
        eager = shadows.run(self._eager, before, moment, backward=backward)
        if self.twin and eager.drew:
            return shadows.run(compiled, before, moment, backward=backward), eager
        # The program's own backward pass may never come, so gradients are taken from a second call, on copies.
        if backward:
            real.gradients = shadows.run(compiled, before, moment, backward=True).gradients
        return real, eager

    def _run_with_gradients_if_possible(
        self, compiled: Function, real: Outcome, before: list[Any], moment: Moment
    ) -> tuple[Outcome, Outcome]:
        if not self.takes_gradients or not any(getattr(output, "requires_grad", False) for output in real.outputs):
            return self._run(compiled, real, before, moment, backward=False)
        reason = "before torch 2.5, the gradients of a module with weights cannot be"
        if not self.state:
            try:
                return self._run(compiled, real, before, moment, backward=True)
            except Exception as error:
                reason = f"taking its gradients raised {error!r}"
        outcomes = self._run(compiled, real, before, moment, backward=False)
        self.takes_gradients = False
        self.ledger.unchecked(reason)
        return outcomes

    def _compare(
        self, compiled: Function, got: Outcome, eager: Outcome, before: list[Any], moment: Moment, epsilon: float
    ) -> Comparison:
        result = comparison.beyond_rounding(got, eager, self._eager, before, moment, epsilon)
        if result.found and eager.drew and not self._draws_alike(compiled, before, moment):
            others = [references.reseeded(self._eager, before, moment, bool(eager.gradients))]
            still = {(d["what"], d["index"]) for d in comparison.differences(got, eager, epsilon, None, others).found}
            result.found = [d for d in result.found if (d["what"], d["index"]) in still]
            if not result.found:
                raise Uncheckable("the compiler draws its random numbers in another order or layout")
        return result

    def _check(
        self, compiled: Function, real: Outcome, before: list[Any], moment: Moment, sums: dict[int, str]
    ) -> None:
        got, eager = self._run_with_gradients_if_possible(compiled, real, before, moment)
        with shadows.unseen(moment):
            mutated = any(torch.is_tensor(a) and not comparison.same(a, b) for a, b in zip(before, eager.inputs))
            epsilon = comparison.epsilon_of(self.dtypes)
        changed = _changed_weights(real.inputs, sums)
        result = Comparison(changed) if changed else self._compare(compiled, got, eager, before, moment, epsilon)
        self.pure = self.pure and not (result.found or mutated or eager.drew)
        if self.pure and hasattr(_current, "graphs"):
            _current.traced = {id(a): b for a, b in zip(real.outputs, eager.outputs) if torch.is_tensor(a)}
        if result.found:
            self.active = False
            names = [*self.sources, *self.state]
            for difference in result.found:
                difference["name"] = "" if difference["what"] == "output" else names[difference["index"]]
            fields = {"function": self.function, "random": eager.drew, "epsilon": epsilon}
            record_wrong_call(self.number, result.found, before[: len(self.sources)], **fields)
        elif not self.has_aliased and (alias := aliasing.find(real, eager)):
            self.alias, self.aliased_call = alias, (journal.current().calls, before[: len(self.sources)], epsilon)
            atexit.unregister(self._settle_alias)
            atexit.register(self._settle_alias)
        self.ledger.compared(result, eager.drew)

    def _settle_alias(self) -> None:
        """A result in the memory of an input is wrong only once one of the two has been written to."""
        alias, self.alias = self.alias, None
        with self._or_give_up() if alias else contextlib.nullcontext():
            if alias and alias.was_written():
                call, arguments, epsilon = self.aliased_call
                found, self.has_aliased = [alias.difference(self.sources)], True
                record_wrong_call(self.number, found, arguments, function=self.function, epsilon=epsilon, call=call)

    def _draws_alike(self, compiled: Function, before: list[Any], moment: Moment) -> bool:
        with contextlib.suppress(Exception):
            return references.draws(compiled, before, moment) == references.draws(self._eager, before, moment)
        return False


def check_call(function: Function, compiled: Function, args: Any, kwargs: Any) -> Any:
    """A graph can be run right and still be traced wrong. That shows against the Python function itself, which can be
    called a second time where Dynamo found that it does nothing but compute."""
    graphs: list[GraphCheck] = []
    _current.graphs = graphs
    try:
        result = compiled(*args, **kwargs)
        if len(graphs) == 1 and graphs[0].pure:
            with journal.never_failing("checking a call"):
                _check_tracing(graphs[0], function, args, kwargs, result)
    finally:
        vars(_current).clear()
    return result


def _check_tracing(graph: GraphCheck, function: Function, args: Any, kwargs: Any, result: Any) -> None:
    # With eager's values in place of the graph's, rounding plays no part.
    got = Outcome([_current.traced.get(id(value), value) for value in shadows.flat(result)], ())
    graph.pure = False  # until the function has been seen to agree
    with shadows.unseen(Moment()), compat_checks.as_if_compiling():
        epsilon = comparison.epsilon_of(graph.dtypes)
        try:
            expected = Outcome(shadows.flat(function(*args, **kwargs)), ())
            compared = comparison.differences(got, expected, epsilon)
            if compared.found:
                again = []
                for turn in range(2):
                    with references.Poisoned(turn):
                        again.append(Outcome(shadows.flat(function(*args, **kwargs)), ()))
                compared = comparison.differences(got, expected, epsilon, None, again)
        except Exception as error:
            graph.ledger.unchecked(f"holding it against the Python function raised {error!r}")
            if _is_own_fault(error):
                raise
            return
    for reason in compared.doubts:
        graph.ledger.unchecked(reason)
    graph.pure = not compared.found
    if compared.found:
        with journal.never_failing("recording a call"):
            calls.record_call(function, args, kwargs, functools.partial(settings.compile_options, graph.request))
        _record(0, compared.found, function=graph.function, random=False, epsilon=epsilon)


def _compare_in_trial(
    function: Function, compiled: Function, got: Outcome, before: list[Any], moment: Moment, inductor: bool
) -> list[dict[str, Any]]:
    backward = comparison.rule()["backward"] > 0
    eager = shadows.run(function, before, moment, backward=backward)
    if eager.drew and inductor and not compat_checks.draws_like_eager():
        raise Uncheckable("Inductor draws other random numbers than eager")
    if backward:
        got.gradients = shadows.run(compiled, before, moment, backward=True).gradients
    epsilon = comparison.epsilon_of(references.dtypes_used(function, before, moment))
    result = comparison.beyond_rounding(got, eager, function, before, moment, epsilon)
    if not result.told:
        raise Uncheckable(result.doubts[0])
    return result.found


def _print_unchecked(error: Exception) -> None:
    print("torchtriage unchecked:", " ".join(_reason(error).split())[:300], file=sys.stderr)


def check_in_trial() -> None:
    """Makes torch.compile print how each call's results differ from those of the function that it was given, or why
    that is not known."""
    original = torch.compile

    def checking_compile(function: Function, **options: Any) -> Function:
        compiled, inductor = original(function, **options), options.get("backend", "inductor") == "inductor"
        if compat.is_higher_order_op(sys._getframe(1)):
            return compiled

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            try:
                moment, before = Moment(), shadows.copies(arguments)
            except Uncheckable as error:
                _print_unchecked(error)
                return compiled(*arguments)
            result = compiled(*arguments)
            try:
                got = Outcome(shadows.flat(result), arguments)
                found = _compare_in_trial(function, compiled, got, before, moment, inductor)
            except Exception as error:
                _print_unchecked(error)
            else:
                print("torchtriage differences:", json.dumps(found), file=sys.stderr)
            return result

        return call

    torch.compile = checking_compile
