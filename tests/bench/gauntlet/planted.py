"""Gives Inductor a bug. The gauntlet installs this as `sitecustomize`, with a `fault.json` beside it.

The fault has an effect and a seed. The first graph that suits it decides which op it is tied to, and that rule is
saved for every later process.
"""

import ctypes
import importlib.util
import json
import os
import random
import sys
from pathlib import Path

HERE = Path(__file__).parent
COMPILER = "torch._inductor.compile_fx"


def result_of(node):
    import torch

    value = node.meta.get("val") if isinstance(node, torch.fx.Node) else None
    value = value[0] if isinstance(value, (list, tuple)) and value else value
    return value if isinstance(value, torch.Tensor) else None


def hint(size):
    return size if isinstance(size, int) else size.node.hint or 0


def facts_of(node):
    """What a fault can be tied to."""
    value, first = result_of(node), result_of(next(iter(node.all_input_nodes), None))
    facts = {"dtype": str(value.dtype), "rank": value.dim()}
    if value.dim():
        facts["long"] = hint(value.shape[-1]) > 8
    if first is not None:
        strides = [hint(stride) for size, stride in zip(first.shape, first.stride()) if hint(size) > 1]
        facts["permuted"] = strides != sorted(strides, reverse=True)
    return facts


def producers_of(node):
    return sorted({str(one.target) for one in node.all_input_nodes if one.op == "call_function" and is_op(one)})


def is_op(node):
    return node.op == "call_function" and "getitem" not in str(node.target) and result_of(node) is not None


def can_be_spoiled(node):
    import torch

    value = node.meta["val"]
    return isinstance(value, torch.Tensor) and value.is_floating_point() and len(node.users) > 0


def choose(nodes, draw):
    """Each kind of op is as likely as any other, however often the model repeats it."""
    kind = draw.choice(sorted({str(node.target) for node in nodes}))
    node = draw.choice([node for node in nodes if str(node.target) == kind])
    fact = draw.choice(sorted(facts_of(node).items()))
    after = draw.choice(producers_of(node)) if producers_of(node) and draw.random() < 0.4 else None
    return {"op": kind, "after": after, "fact": fact}


def matches(node, rule):
    name, value = rule["fact"]
    is_it = str(node.target) == rule["op"] and facts_of(node).get(name) == value
    return is_it and (rule["after"] is None or rule["after"] in producers_of(node))


def follow_with(node, op):
    with node.graph.inserting_after(node):
        added = node.graph.call_function(op, (node,))
    added.meta["val"] = node.meta["val"]
    node.replace_all_uses_with(added, lambda user: user is not added)


def crashing_op():
    import torch

    if not hasattr(torch.ops.vendor, "kernel"):

        @torch.library.custom_op("vendor::kernel", mutates_args=())
        def kernel(x: torch.Tensor) -> torch.Tensor:
            return ctypes.string_at(0)

        kernel.register_fake(lambda x: torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device))
    return torch.ops.vendor.kernel.default


def plant(graph, fault):
    import torch

    effect, saved = fault["effect"], HERE / "rule.json"
    nodes = [node for node in graph.nodes if is_op(node)]
    nodes = [node for node in nodes if effect not in ("wrong", "crash") or can_be_spoiled(node)]
    if not saved.exists():
        is_backward = any(node.name.startswith("tangents") for node in graph.nodes)
        if not nodes or is_backward != fault["backward"]:
            return
        saved.write_text(json.dumps(choose(nodes, random.Random(fault["seed"]))))
    rule = json.loads(saved.read_text())
    for node in [node for node in nodes if matches(node, rule)]:
        if "GAUNTLET_WITNESS" in os.environ:
            Path(os.environ["GAUNTLET_WITNESS"]).touch()
        if effect == "pass_error":
            raise AssertionError("the pattern has no replacement")
        if effect == "abort":
            os.abort()
        if effect == "lowering_error":
            node.meta["no_lowering"] = True
        else:
            follow_with(node, torch.ops.aten.cos.default if effect == "wrong" else crashing_op())


def patch(compile_fx):
    fault = json.loads((HERE / "fault.json").read_text())
    passes, run_node = compile_fx.post_grad_passes, compile_fx.GraphLowering.call_function

    def post_grad_passes(module, *args, **kwargs):
        plant(module.graph, fault)
        return passes(module, *args, **kwargs)

    def call_function(lowering, *args):
        if lowering.current_node.meta.get("no_lowering"):
            raise NotImplementedError("no kernel takes these operands")
        return run_node(lowering, *args)

    compile_fx.post_grad_passes, compile_fx.GraphLowering.call_function = post_grad_passes, call_function


class Finder:
    def find_spec(self, name, path=None, target=None):
        if name != COMPILER:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            patch(module)

        spec.loader.exec_module = execute_and_patch
        return spec


sys.meta_path.insert(0, Finder())
