"""Records the graph of an exported program, and watches and checks the runs of its compiled package."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Sequence

import torch

from . import checks, comparison, compat, compat_native, hooks, journal, settings, shadows, values
from .graphs import GraphWriter
from .shadows import Moment, Outcome

OTHER_NUMBERS = "a compiled package draws other random numbers than eager"
_settled: set[int] = set()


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


def run(call: Callable[[], Any], program: Any, number: int, args: Any, kwargs: Any) -> Any:
    """Makes one call of a package. `program` is None if it has been freed."""
    arguments: list[Any] = []
    with contextlib.suppress(Exception):  # the package will say what is wrong with its arguments
        arguments = compat_native.lifted_inputs(program, args, kwargs) if program else []
    watched = hooks.watched(lambda *_: call(), journal.FORWARD, number)
    if not hooks.CHECKING or not arguments or number in _settled:
        return watched(*arguments)
    _settled.add(number)
    specs = program.graph_signature.input_specs
    before = [
        value.clone() if spec.kind.name == "USER_INPUT" and torch.is_tensor(value) else value
        for value, spec in zip(arguments, specs)
    ]
    result = watched(*arguments)
    with journal.never_failing("checking a package"), torch.no_grad():
        try:
            if check(program, number, before, shadows.flat(result), Moment(), f"package {number}"):
                _settled.discard(number)
        except shadows.Uncheckable as error:
            checks.Ledger(number).unchecked(str(error))
    return result
