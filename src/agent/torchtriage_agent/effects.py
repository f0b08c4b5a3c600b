"""What a graph may do besides computing its results: write to memory, call other people's ops, talk to other ranks."""

from __future__ import annotations

import operator
import re
from typing import Any, Iterator

import torch
from torch.fx import GraphModule, Node

from . import compat, compat_checks

PYTORCHS = re.compile(r"aten|prims?|\w*prims|inductor|mkl|mkldnn|onednn|_?quantized\w*|profiler|flex_lib|fsdp|streams")
COLLECTIVES = re.compile(r"_?c10d\w*|_dtensor|symm_mem")
IN_PLACE = {getattr(operator, name) for name in dir(operator) if re.fullmatch(r"__(i(?!n[dv])\w+|\w+item)__", name)}
IN_PLACE.remove(operator.getitem)
# The modules whose functions say by their names and arguments whether they write.
PLAIN_SPOKEN = re.compile(r"_operator|math|torch(\._C\.\w+|\.functional|\.nn\.functional|\._tensor|\._VF)?|builtins")


def example_of(node: Node) -> Any:
    """What tracing has made of the node's value."""
    return node.meta.get("example_value", node.meta.get("val"))


def memory_of(node: Node) -> set[int]:
    """Nodes that have some of it in common are views of each other."""
    leaves = torch.utils._pytree.tree_leaves(example_of(node))
    plain = (one for one in leaves if torch.is_tensor(one) and one.layout == torch.strided and not one.is_nested)
    return {compat.storage_id(one) for one in plain if compat.has_storage(one)}


def _is_opaque(node: Node) -> bool:
    """Whether it may call any ops at all: a function that Dynamo was told to leave whole, or a module before 2.5."""
    if node.op != "call_function" or compat.is_operator(node.target):
        return node.op == "call_module"
    return not PLAIN_SPOKEN.fullmatch(getattr(node.target, "__module__", None) or "torch")


def _may_write(node: Node) -> bool:
    target: Any = node.target
    if node.op not in ("call_function", "call_method"):
        return node.op == "call_module"
    if compat.is_operator(target):
        schemas = compat.schemas_of(target)
        return not schemas or any(schema.is_mutable for schema in schemas)
    name = target if isinstance(target, str) else getattr(target, "__name__", "")
    if _is_opaque(node):
        return True
    given = {**dict(zip(getattr(getattr(target, "__code__", None), "co_varnames", ()), node.args)), **node.kwargs}
    asks_to = any(given.get(key) not in (None, False) for key in ("out", "inplace", "max_norm"))
    return asks_to or target in IN_PLACE or name.endswith("_")


def written_by(node: Node) -> set[int]:
    """The memory that it may write to, but for the running statistics of normalizations."""
    return {one for read in node.all_input_nodes for one in memory_of(read)} if _may_write(node) else set()


def is_in_place(node: Node) -> bool:
    """Whether its result lies in memory that it writes to."""
    return bool(memory_of(node) & written_by(node))


def read_only_inputs(module: GraphModule) -> list[bool]:
    written = {one for node in module.graph.nodes for one in written_by(node)}
    inputs = [node for node in module.graph.nodes if node.op == "placeholder"]
    return [bool(memory_of(node)) and not memory_of(node) & written for node in inputs]


def _nodes_within(module: GraphModule) -> Iterator[Node]:
    return (node for part in module.modules() if isinstance(part, GraphModule) for node in part.graph.nodes)


def writes_to_inputs(module: GraphModule) -> bool:
    inputs = (node for node in module.graph.nodes if node.op == "placeholder")
    return any(memory_of(node) and not safe for node, safe in zip(inputs, read_only_inputs(module)))


def hides_ops(module: GraphModule) -> bool:
    """Whether only a run can tell which ops it calls."""
    return any(_is_opaque(node) or hasattr(example_of(node), "__tensor_flatten__") for node in _nodes_within(module))


def ops_of(module: GraphModule) -> Iterator[tuple[str, Any]]:
    """The name of each, which is "" if it may be any, and its example value."""
    for node in _nodes_within(module):
        is_any = _is_opaque(node) or (compat.is_operator(node.target) and not compat.schemas_of(node.target))
        yield "" if is_any else str(getattr(node.target, "__name__", node.target)), example_of(node)


def is_collective(op: Any) -> bool:
    return bool(COLLECTIVES.fullmatch(op.namespace))


def is_custom(op: Any) -> bool:
    """Whether the compiler calls it as it stands, so that nobody knows what else it does."""
    return not PYTORCHS.fullmatch(op.namespace) and not is_collective(op) and not compat_checks.is_traced_through(op)


def calls_custom_ops(module: GraphModule) -> bool:
    return any(is_custom(op) for node in _nodes_within(module) for op in compat_checks.overloads_of(node.target))


def talks_to_other_ranks(module: GraphModule) -> bool:
    nodes = list(_nodes_within(module))
    # A subclass may do so in any op, as a DTensor does.
    if compat.ranks() > 1 and any(hasattr(example_of(node), "__tensor_flatten__") for node in nodes):
        return True
    names = (getattr(node.target, "__module__", None) or "" for node in nodes)
    return any(name.startswith("torch.distributed._functional") for name in names) or any(
        is_collective(op) for node in nodes for op in compat_checks.overloads_of(node.target)
    )
