"""Checks a deep graph of low precision op by op, where rounding swamps an error by the time it reaches the results.

A twin of the graph is compiled that also gives its inner values and their gradients. Each eager run then goes on from
the twin's in place of its own, so that the error of one part is measured on the same inputs, and does not add up.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Callable, Collection, Sequence

import torch
from torch.fx import GraphModule, Node

from . import comparison, compat, compat_checks, effects, references, shadows, values
from .comparison import Comparison
from .outcomes import Outcome, Uncheckable, flat, rule
from .shadows import Replay

SAMPLE = 1 << 13
LEAST_BYTES = 256 << 20


def cannot_tell(whole: Comparison, epsilon: float) -> bool:
    """Whether an op may be wrong although no result is. In float32 that leaves a trace far above rounding."""
    outputs = [one["relative"] or 0 for one in whole.right if one["what"] == "output"]
    is_unexplained = max(outputs, default=0) > rule()["unexplained"] * epsilon
    return not whole.found and bool(whole.right) and (references.is_coarse(epsilon) or is_unexplained)


def count_ops(module: GraphModule) -> int:
    return sum(node.op.startswith("call") and bool(effects.memory_of(node)) for node in module.graph.nodes)


def _bytes_of(example: torch.Tensor) -> int:
    return (compat.hint_of(example.numel())[0] or 0) * example.element_size()


def _checkpoints(module: GraphModule, room: int) -> list[Node]:
    """The values that have memory of their own or are written in place, as evenly spread as fit into the room."""
    seen: set[int] = set()
    inputs = {one for node in module.graph.nodes if not node.op.startswith("call") for one in effects.memory_of(node)}
    found = []
    for node in module.graph.nodes:
        example, memory = effects.example_of(node), effects.memory_of(node)
        if not compat_checks.stands_for_plain_tensor(example) or not memory or memory & inputs or not node.users:
            continue
        is_view = bool(memory & seen) and not effects.is_in_place(node)
        if not is_view and _bytes_of(example) and 0 not in [compat.hint_of(step)[0] for step in example.stride()]:
            found.append(node)
        seen |= memory
    share, credit = room / max(sum(_bytes_of(effects.example_of(node)) for node in found), 1), 0.0
    chosen = []
    for node in found:
        size = _bytes_of(effects.example_of(node))
        credit += size * share
        if credit >= size:
            credit -= size
            chosen.append(node)
    return chosen


def _returning(module: GraphModule, nodes: Sequence[Node], tapped: Collection[str]) -> GraphModule:
    """Also returns the nodes' values. To each tapped one it adds a further input, whose gradient is then the node's."""
    twin = compat_checks.copy_graph(module)
    graph, own = twin.graph, {node.name: node for node in twin.graph.nodes}
    first = next(node for node in graph.nodes if node.op != "placeholder")
    extra = []
    for node in (own[node.name] for node in nodes):
        value = node
        if node.name in tapped:
            with graph.inserting_before(first):
                zeros = graph.placeholder("tap_" + node.name)
            with graph.inserting_after(node):
                value = graph.call_function(torch.add, (node, zeros))
            for user in [user for user in node.users if user is not value]:
                user.replace_input_with(node, value)
        # A copy, because a later op may write to the value.
        with graph.inserting_before(value.next):
            extra.append(graph.call_method("clone", (graph.call_method("detach", (value,)),)))
    output = next(node for node in graph.nodes if node.op == "output")
    output.args = ((*output.args[0], *extra),)
    twin.recompile()
    return twin


def _sample(value: torch.Tensor) -> torch.Tensor:
    # An odd step does not stay in one column of the usual widths.
    return value.detach().reshape(-1)[:: value.numel() // SAMPLE | 1].clone()


class _Taps(torch.fx.Interpreter):
    """Makes zeros for each of the nodes that has a gradient and memory of its own. They take no memory."""

    def __init__(self, module: GraphModule, nodes: Sequence[Node]) -> None:
        super().__init__(module)
        self.nodes = {node for node in nodes if not effects.is_in_place(node)}
        self.zeros: dict[str, torch.Tensor] = {}

    def run_node(self, node: Node) -> Any:
        value = super().run_node(node)
        if node in self.nodes and value.requires_grad:
            self.zeros[node.name] = value.detach().new_zeros(()).expand(value.shape).requires_grad_()
        return value


class _Tap(torch.autograd.Function):
    """Hands on the given gradient, and gives a sample of the one that came to its second input."""

    @staticmethod
    def forward(context: Any, value: torch.Tensor, _zeros: torch.Tensor, given: Callable[[], torch.Tensor]) -> Any:
        context.given = given
        return value.clone()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        return context.given().to(gradient.dtype), _sample(gradient), None


@dataclasses.dataclass
class Inside:
    """What the twin computed, by the names of the nodes."""

    values: dict[str, torch.Tensor]
    gradients: dict[str, torch.Tensor]


class _Forced(torch.fx.Interpreter):
    """Takes the graph's inputs and then those of the taps. Returns its outputs, and then a sample of what it made of
    each given value by itself."""

    def __init__(
        self, module: GraphModule, given: Inside, replay: Replay, nudging: references.Nudged | None = None
    ) -> None:
        super().__init__(module)
        self.given, self.nudging = given, nudging
        self.weights = {compat.storage_id(one) for one in replay.arguments if id(one) in replay.shared}
        self.samples: list[torch.Tensor] = []
        self.taps: dict[str, torch.Tensor] = {}

    def __call__(self, *arguments: Any) -> list[Any]:
        count = len(arguments) - len(self.given.gradients)
        self.samples, self.taps = [], dict(zip(self.given.gradients, arguments[count:]))
        return [*flat(self.run(*arguments[:count])), *self.samples]

    def _unrounded(self, given: torch.Tensor) -> torch.Tensor:
        """Compiled code goes on with a value as it was before it was rounded."""
        if self.nudging and given.dtype in (torch.bfloat16, torch.float16, torch.float32):
            return self.nudging.of_result(given, torch.finfo(given.dtype).eps)
        return given

    def run_node(self, node: Node) -> Any:
        value = super().run_node(node)
        if (given := self.given.values.get(node.name)) is None:
            return value
        with compat_checks.without_function_modes():
            self.samples.append(_sample(value))
            # Through `data`, so that the backward pass takes the new value for the one that it saved.
            if value.shape == given.shape and compat.storage_id(value) not in self.weights:
                value.data.copy_(self._unrounded(given))
            if node.name in self.taps:
                gradient = functools.partial(self._unrounded, self.given.gradients[node.name])
                return _Tap.apply(value, self.taps[node.name], gradient)
        return value


@dataclasses.dataclass
class Parts:
    """`wrong` are the last nodes of the part that is wrong, if one is. `values` has the twin's, by name."""

    comparison: Comparison
    wrong: list[Node]
    values: dict[str, Any]


def _run_twin(
    module: GraphModule, nodes: list[Node], compile_twin: Callable[..., Any], replay: Replay, backward: bool
) -> tuple[Outcome, Inside]:
    """The outcome has samples of what lies inside, after the graph's own outputs and gradients."""
    taps = _Taps(module, nodes)
    if backward:
        replay.run(taps.run, backward=False)
    tapped = dataclasses.replace(replay, arguments=[*replay.arguments, *taps.zeros.values()])
    with shadows.unseen(replay.moment):
        examples = shadows.copies(tapped.arguments, shared=replay.shared)
        twin = compile_twin(_returning(module, nodes, taps.zeros), examples)
    got, inputs = tapped.run(twin, backward), len(replay.arguments)
    if got.drew and not references.draw_alike(twin, lambda *some: module.forward(*some[:inputs]), tapped):
        raise Uncheckable("the compiler draws its random numbers in another order or layout")
    count = len(got.outputs) - len(nodes)
    inside = Inside(
        {n.name: v for n, v in zip(nodes, got.outputs[count:])}, dict(zip(taps.zeros, got.gradients[inputs:]))
    )
    got.outputs[count:] = map(_sample, inside.values.values())
    got.gradients, got.inputs = [*got.gradients[:inputs], *map(_sample, inside.gradients.values())], ()
    return got, inside


def _reached_from(start: Node, tapped: Collection[str]) -> list[Node]:
    """The nodes through which its gradient comes, up to the next ones whose gradients were given."""
    reached: list[Node] = []
    carriers = {start}
    written: set[int] = set()
    for node in start.graph.nodes:
        reads = (one in carriers or effects.memory_of(one) & written for one in node.all_input_nodes)
        if node.op != "output" and any(reads):
            reached.append(node)
            written.update(effects.written_by(node))
            carriers.update([] if node.name in tapped else [node])
    return reached


def _has_gradient(node: Node) -> bool:
    return bool(getattr(effects.example_of(node), "requires_grad", False))


def check(
    module: GraphModule, compile_twin: Callable[..., Any], replay: Replay, backward: bool, epsilon: float
) -> Parts:
    weights = sum(one.nbytes for one in replay.arguments if values.is_weight(one))
    nodes = _checkpoints(module, max(LEAST_BYTES, weights // 4))
    if not nodes:
        raise Uncheckable("it has no plain tensors within it")
    got, inside = _run_twin(module, nodes, compile_twin, replay, backward)
    inputs, count = len(replay.arguments), len(got.outputs) - len(nodes)
    zeros = [torch.zeros_like(sample, requires_grad=True) for sample in got.gradients[inputs:]]
    replay = dataclasses.replace(replay, arguments=[*replay.arguments, *zeros])
    forced = functools.partial(_Forced, module, inside, replay)
    eager = replay.run(forced(), backward)
    if eager.stood_in != got.stood_in:
        raise Uncheckable("the compiler replaces some of its custom ops")
    # The results and the inputs were compared for the whole graph.
    got.outputs[:count] = eager.outputs[:count]
    result = comparison.beyond_rounding(got, eager, forced(), replay, epsilon, forced)
    # Where its attributes differ, the compiler may rightly have computed a value in another dtype.
    result.found = [one for one in result.found if one["kind"] in ("values", "nonfinite")][:1]
    # Among so many values, a few have no digits in any model. There is one doubt for each.
    result.agreed = 2 * len(result.doubts) < len(nodes)
    if not result.found:
        return Parts(result, [], {})
    found, named = result.found[0], {node.name: node for node in module.graph.nodes}
    if found["what"] == "output":
        wrong = [nodes[found["index"] - count]]
        found.update(index=0, name=wrong[0].name)
    else:
        source = [*list(named.values())[:inputs], *map(named.__getitem__, inside.gradients)][found["index"]]
        found.update({"name": source.name} if found["index"] >= inputs else {})
        within = _reached_from(source, inside.gradients)
        is_last = {node: node.name in inside.gradients or any(u.op == "output" for u in node.users) for node in within}
        wrong = [node for node in within if is_last[node] and _has_gradient(node)]
        nodes = [node for node in nodes if node not in is_last]
    # An op in place is run again, since others may read its result through the value that it wrote to.
    fresh = (node for node in nodes if not effects.is_in_place(node))
    known = {node.name: inside.values[node.name].detach().requires_grad_(_has_gradient(node)) for node in fresh}
    return Parts(result, wrong, known)
