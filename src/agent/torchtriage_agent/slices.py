"""Records the piece of a graph that computes a wrong value as a graph of its own, with the values that it read."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_map_only

from . import compat, effects, hooks, journal, ledger, settings
from .graphs import GraphWriter
from .shadows import Replay


def _nodes_behind(module: GraphModule, ends: Sequence[Node], given: Mapping[str, Any]) -> list[Node]:
    """Back to the given values, with the ops that write to what they read, and those that switch autocast or grad."""
    nodes = list(module.graph.nodes)
    switches: set[Node] = set()
    for node in nodes:
        if node.op == "call_function" and effects.example_of(node) is None and switches >= set(node.all_input_nodes):
            switches.add(node)
    kept = set(ends)
    read: set[int] = set()
    for node in reversed(nodes[: max(map(nodes.index, ends)) + 1]):
        if node in kept and node.name in given:
            read -= effects.memory_of(node)
        elif node in kept or effects.written_by(node) & read:
            kept.update(node.all_input_nodes, [node])
            read.update(*map(effects.memory_of, node.all_input_nodes))
    return [node for node in nodes if node in kept or node in switches]


class _Examples(torch.fx.Interpreter):
    """Gives each node the sizes of this call, where tracing had symbols whose sources the piece may lack."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.fake = compat.fake_mode()

    def run_node(self, node: Node) -> Any:
        value = super().run_node(node)
        if node.op == "placeholder" or effects.example_of(node) is not None:
            with compat.unobserved():
                node.meta["example_value"] = tree_map_only(torch.Tensor, self.fake.from_tensor, value)
        return value


def record(
    module: GraphModule,
    ends: Sequence[Node],
    known: Mapping[str, Any],
    replay: Replay,
    request: compat.Request,
    within: int,
) -> None:
    """`known` has values from within the graph, by their nodes' names. `within` is that graph's number."""
    inputs = [node.name for node in module.graph.nodes if node.op == "placeholder"]
    given = {**dict(zip(inputs, replay.arguments)), **{k: one for k, one in known.items() if k not in map(str, ends)}}
    nodes, graph, made = _nodes_behind(module, ends, given), Graph(), {}
    sources = [node for node in nodes if node.name in given]
    for node in sources:
        made[node] = graph.placeholder(node.name)
        made[node].meta = dict(node.meta)
    written = {one for node in nodes for one in effects.written_by(node)}
    # Autograd lets no op write to an input that needs a gradient.
    for node in sources:
        if effects.memory_of(node) & written and getattr(given[node.name], "requires_grad", False):
            made[node] = graph.call_method("clone", (made[node],))
            made[node].meta["example_value"] = effects.example_of(node)
    for node in nodes:
        made[node] = made[node] if node in made else graph.node_copy(node, made.__getitem__)
    graph.output(tuple(made[end] for end in ends))
    piece, arguments = GraphModule(module, graph), [given[node.name] for node in sources]
    Replay(arguments, replay.moment, replay.shared, replay.stand_ins).run(_Examples(piece).run, backward=False)
    log, number, writer = journal.current(), hooks.next_graph(), GraphWriter()
    with compat.unobserved():
        fields = {
            "arguments": ledger.saved(f"graph{number}", arguments),
            "options": settings.compile_options(request, writer.names),
            "settings": settings.statements(writer.names),
            "contexts": settings.contexts(),
        }
        log.write(
            "part", graph=number, call=log.calls, frame=-number, within=within, **fields, **writer.describe(piece)
        )
