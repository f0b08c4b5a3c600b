"""Writes an FX graph as JSON."""

from __future__ import annotations

import contextlib
import copy
import inspect
import operator
import re
from typing import Any, Callable

import torch

from . import compat, compat_objects, spelling, values
from .names import Names, Unnameable

FRAME = re.compile(r'File "([^"]+)", line (\d+), in (.*)(?:\n {4}(.*))?')


class GraphWriter:
    def __init__(self) -> None:
        self.names = Names()

    def describe(self, module: torch.fx.GraphModule) -> dict[str, Any]:
        nodes = self._nodes(module)
        return {"nodes": nodes, "definitions": list(self.names.definitions.items())}

    def _nodes(self, module: torch.fx.GraphModule) -> list[dict[str, Any]]:
        nodes: list[dict[str, Any]] = []
        for node in module.graph.nodes:
            entry: dict[str, Any] = {"name": node.name, "op": node.op}
            known = [node.meta[key] for key in ("example_value", "val") if key in node.meta]
            entry["value"] = values.describe(known[0], self.names) if known else {}
            entry["lines"] = FRAME.findall(node.meta.get("stack_trace") or "")
            if node.op == "placeholder":
                entry["source"], entry["number"] = compat.source_of(node)
                entry.update(self._as_constant(known[0] if known else None))
            elif node.op == "get_attr":
                target = operator.attrgetter(node.target)(module)
                if isinstance(target, torch.fx.GraphModule):
                    entry["nodes"] = self._nodes(target)
                else:
                    entry["value"] = values.describe_with_data(target, 0, None, names=self.names)
            else:
                try:
                    if node.op == "call_module":
                        nodes += _ModuleCall(self, node, entry).expand(module.get_submodule(node.target))
                        continue
                    self._fill_node(entry, node)
                except Exception as error:
                    entry.update(op="unnameable", target=str(error if isinstance(error, Unnameable) else node.target))
            nodes.append(entry)
        return nodes

    def _as_constant(self, example: Any) -> dict[str, str]:
        """Newer releases pass a device mesh or a placement to the graph, where a person would name it."""
        real = compat.real_object(example)
        with contextlib.suppress(Exception):
            if compat_objects.maker_of(real):
                return {"constant": self.names.of(real)}
        return {}

    def _fill_node(self, entry: dict[str, Any], node: torch.fx.Node) -> None:
        if launch := compat.kernel_launch(node):
            kernel, grid, arguments = launch
            self.fill_call(entry, f"{self.names.of(kernel)}[{self.names.of(grid)}]", (), arguments, _reference)
            entry.update(writes=True, value={"none": True})
        elif call := compat.distributed_call(node):
            self.fill_call(entry, *call, _reference)
            entry["op"] = "call_method" if isinstance(call[0], str) else "call_function"
        else:
            self.fill_call(entry, node.target, node.args, node.kwargs, _reference)

    def fill_call(self, entry: dict[str, Any], target: Any, args: Any, kwargs: Any, refer: Callable[..., Any]) -> None:
        def encode(value: Any) -> Any:
            if isinstance(value, (torch.fx.Node, torch.Tensor)):
                return refer(value)
            if isinstance(value, (list, tuple)):
                return {"list" if isinstance(value, list) else "tuple": [encode(item) for item in value]}
            if isinstance(value, slice):
                return {"slice": [encode(item) for item in (value.start, value.stop, value.step)]}
            if isinstance(value, dict):
                return {"dict": [encode(item) for pair in value.items() for item in pair]}
            value = compat.hint_of(value)[0]
            return value if type(value) is int and abs(value) < 2**63 else self.names.of(value)

        if inspect.isfunction(target) and "inplace" in (names := target.__code__.co_varnames[: len(args)]):
            first = names.index("inplace")
            args, kwargs = args[:first], {**dict(zip(names[first:], args[first:])), **kwargs}
        entry["target"] = target if isinstance(target, str) else self.names.of(target)
        if entry["op"] != "output":
            with contextlib.suppress(TypeError, ValueError, RuntimeError):  # not every callable has a signature
                entry.update(spelling.facts_of(target, len(args)))
        entry["args"] = [encode(argument) for argument in args]
        entry["kwargs"] = [[key, encode(argument)] for key, argument in kwargs.items()]


def _reference(node: Any) -> dict[str, str]:
    if not isinstance(node, torch.fx.Node):
        raise Unnameable("a tensor argument")
    return {"ref": node.name}


def _fake_like(tensor: torch.Tensor) -> torch.Tensor:
    layout = values.describe(tensor)
    fake = torch.empty_strided(layout["sizes"], layout["strides"], dtype=tensor.dtype, device=tensor.device)
    return fake.requires_grad_(tensor.requires_grad)


class _ModuleCall(torch.overrides.TorchFunctionMode):
    """Turns a call of a torch.nn module, which Dynamo keeps whole before 2.5, into the functions that it calls."""

    def __init__(self, writer: GraphWriter, node: torch.fx.Node, entry: dict[str, Any]) -> None:
        super().__init__()
        self.writer, self.node, self.entry = writer, node, entry
        self.nodes: list[dict[str, Any]] = []
        self.known: dict[int, tuple[torch.Tensor, str]] = {}  # holds each tensor, so that its id stays its own

    def expand(self, module: torch.nn.Module) -> list[dict[str, Any]]:
        with compat.fake_mode():
            args, kwargs = torch.fx.node.map_arg((self.node.args, self.node.kwargs), self._stand_in)
            # Fake mode would let a layer update a real buffer, such as BatchNorm's count of batches.
            members = {id(tensor): _fake_like(tensor) for tensor in (*module.parameters(), *module.buffers())}
            module = copy.deepcopy(module, members)
            with self:
                result = module.forward(*args, **kwargs)
        self.writer.fill_call(self.entry, "alias", [result], {}, self._refer)
        return [*self.nodes, {**self.entry, "op": "alias"}]

    def _stand_in(self, node: torch.fx.Node) -> Any:
        value = node.meta["example_value"]
        if not isinstance(value, torch.Tensor):
            return compat.hint_of(value)[0]
        fake = _fake_like(value).clone() if value.requires_grad else _fake_like(value)
        self.known[id(fake)] = fake, node.name
        return fake

    def _add(self, op: str, value: Any) -> dict[str, Any]:
        name = f"{self.node.name}/{len(self.nodes)}"
        self.nodes.append({"name": name, "op": op, "value": values.describe(value), "lines": self.entry["lines"]})
        if isinstance(value, torch.Tensor):
            self.known[id(value)] = value, name
        return self.nodes[-1]

    def _refer(self, tensor: torch.Tensor) -> dict[str, str]:
        if id(tensor) not in self.known:
            self._add("get_attr", tensor)
        return {"ref": self.known[id(tensor)][1]}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        several = isinstance(result, (list, tuple)) and any(isinstance(item, torch.Tensor) for item in result)
        if several or isinstance(result, torch.Tensor):
            method = getattr(torch.Tensor, func.__name__, None) is func
            call: dict[str, Any] = {"op": "call_method" if method else "call_function"}
            self.writer.fill_call(call, func.__name__ if method else func, args, kwargs or {}, self._refer)
            whole = self._add(call["op"], result)
            whole.update(call)
            for index, item in enumerate(result if several else ()):
                part = {"target": "operator.getitem", "args": [{"ref": whole["name"]}, index], "kwargs": []}
                self._add("call_function", item).update(part)
        return result
