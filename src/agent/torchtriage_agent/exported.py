"""Records the graph of an exported program, and watches and checks the runs of its compiled package."""

from __future__ import annotations

import weakref
from typing import Any, Callable, Sequence

import torch
from torch.utils._pytree import tree_leaves

from . import checks, comparison, compat, compat_native, hooks, journal, settings, shadows, values
from .graphs import GraphWriter
from .shadows import Moment, Outcome

OTHER_NUMBERS = "a compiled package draws other random numbers than eager"
_weights: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


def record_graph(program: Any, exporter: str, keywords: dict[str, Any], weights: bool = False) -> int:
    """`exporter` names what is done with the program, as docs/protocol.md lists. Returns the graph's number."""
    log, number, writer = journal.current(), hooks.next_graph(), GraphWriter()
    with compat.unobserved():
        arguments = compat_native.lifted_inputs(program, *program.example_inputs) if program.example_inputs else []
        store = values.Store(
            log.folder, f"graph{number}", hooks.FAILED_CALL_BYTES if weights else hooks.FIRST_CALL_BYTES
        )
        described = values.describe_arguments(arguments, store, weights or values.WANTS_WEIGHTS)
        options = {key: settings.source_of(value, writer.names) for key, value in keywords.items()}
        configs = {k: settings.source_of(v, writer.names) for k, v in (keywords.get("inductor_configs") or {}).items()}
        options.pop("inductor_configs", None)
        statements = settings.statements(writer.names)
        graph = writer.describe(program.graph_module)
    placeholders = [node for node in graph["nodes"] if node["op"] == "placeholder"]
    for node, spec in zip(placeholders, program.graph_signature.input_specs):
        node.update(source=node["name"], held=spec.kind.name in ("PARAMETER", "CONSTANT_TENSOR"))
    if exporter == "aoti":
        log.create_marker("inductor")
        specs = program.graph_signature.input_specs
        held = [value for value, spec in zip(arguments, specs) if spec.kind.name != "USER_INPUT"]
        runs[number] = Runs(number, compat.versions_of(held))
    log.write(
        "graph",
        graph=number,
        call=log.calls,
        frame=-number,
        exporter=exporter,
        arguments=described,
        options={**options, "options": configs},
        settings=statements,
        contexts=settings.contexts(),
        **graph,
    )
    return number


def eager_form(program: Any) -> Callable[..., list[Any]]:
    """The program as a function of its weights and inputs."""

    def eager(*inputs: Any) -> list[Any]:
        outputs = zip(program.graph_module(*inputs), program.graph_signature.output_specs)
        return [output for output, spec in outputs if spec.kind.name == "USER_OUTPUT"]

    return eager


def check(program: Any, number: int, arguments: Sequence[Any], got: list[Any], moment: Moment, label: str) -> bool:
    """Holds what a package gave against its program. Returns whether another call can be checked as well."""
    eager = eager_form(program)
    expected = shadows.run(eager, arguments, moment, backward=False)
    # A package has no gradients, and returns a number as a tensor.
    expected.outputs = [value.detach() if torch.is_tensor(value) else value for value in expected.outputs]
    if len(got) == len(expected.outputs):
        got = [a if torch.is_tensor(b) else None if b is None else a.item() for a, b in zip(got, expected.outputs)]
    examples = shadows.flat([node.meta.get("val") for node in program.graph.nodes])
    epsilon = comparison.epsilon_of(comparison.dtypes_of(examples))
    if expected.drew:
        result = comparison.without_values(Outcome(got, ()), expected, OTHER_NUMBERS)
    else:
        result = comparison.beyond_rounding(Outcome(got, ()), expected, eager, arguments, moment, epsilon)
    if result.found:
        checks.record_wrong_call(number, result.found, arguments, function=label, random=False, epsilon=epsilon)
    checks.Ledger(number).compared(result, expected.drew)
    # A package changes its own copy of a buffer, so from then on the program's is out of date.
    pairs = zip(arguments, expected.inputs, program.graph_signature.input_specs)
    stateful = any(
        spec.kind.name != "USER_INPUT" and torch.is_tensor(a) and not torch.equal(a, b) for a, b, spec in pairs
    )
    if stateful:
        checks.Ledger(number).unchecked("a package that changes its buffers is checked in its first call only")
    return not result.found and not stateful


class Runs:
    """The calls of one package."""

    def __init__(self, number: int, versions: list[int]) -> None:
        self.number, self.versions, self.ledger = number, versions, checks.Ledger(number)
        self.is_checked, self.unfit = hooks.CHECKING, ""
        self.sizes: set[Any] = set()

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

    def run(self, call: Callable[[], Any], program: Any, args: Any, kwargs: Any) -> Any:
        """`program` is None if it has been freed."""
        arguments: list[Any] = []
        before = None
        with journal.never_failing("recording a call of a package"):
            arguments = self._arguments(program, args, kwargs) if program else []
            weights = _weights.get(program, []) if program else []
            if self.is_checked and (not arguments or compat.versions_of(weights) != self.versions):
                self.ledger.unchecked(self.unfit or "the weights of a package or of its program have been changed")
            elif self.is_checked:
                inputs = arguments[len(weights) :]
                before = [*weights, *(value.clone() if torch.is_tensor(value) else value for value in inputs)]
        result = hooks.watched(lambda *_: call(), journal.FORWARD, self.number)(*arguments)
        if before is not None:
            self.is_checked = False
            with journal.never_failing("checking a package"), torch.no_grad():
                try:
                    label = f"package {self.number}"
                    self.is_checked = check(program, self.number, before, tree_leaves(result), Moment(), label)
                except shadows.Uncheckable as error:
                    self.ledger.unchecked(str(error))
        return result


runs: dict[int, Runs] = {}
