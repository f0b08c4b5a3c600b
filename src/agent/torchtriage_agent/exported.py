"""Records the graph of an exported program."""

from __future__ import annotations

from typing import Any

from . import compat, compat_native, hooks, journal, packages, settings, values
from .graphs import GraphWriter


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
        packages.runs[number] = packages.Runs(number, compat.versions_of(held), program)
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
