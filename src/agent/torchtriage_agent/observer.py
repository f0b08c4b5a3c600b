"""Runs a program uncompiled, and notes what each node of its syntax did."""

from __future__ import annotations

import ast
import builtins
import collections
import contextlib
import inspect
import sys
import textwrap
import traceback
from types import ModuleType
from typing import Any

import torch

from . import compat, control, values
from .names import Names, Unnameable, is_installed
from .syntax import Tree, imported_packages

WATCHED = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp)
WATCHED_TOO = (ast.IfExp, ast.ListComp, ast.DictComp, ast.JoinedStr)
MAX_ITEMS, MAX_TEXT, EVERY_TIME, SHORT_PROGRAM = 8, 60, 32, 80


class _Instrument(ast.NodeTransformer):
    def __init__(self, ids: dict[ast.AST, int]) -> None:
        self.ids = ids

    def _note(self, what: str, about: Any, *arguments: Any) -> Any:
        function = ast.Attribute(ast.Name("_observer", ast.Load()), what, ast.Load())
        call = ast.Call(function, [ast.Constant(self.ids.get(about, -1)), *arguments], [])
        return ast.copy_location(call, about)

    def visit(self, node: Any) -> Any:
        if type(node).__name__.startswith("Match") and not isinstance(node, ast.stmt):
            return node
        if type(node).__name__ in ("FormattedValue", "Interpolation"):
            node.value = self.visit(node.value)
            return node
        self.generic_visit(node)
        if isinstance(node, ast.Call):
            node.func = self._note("call", node, node.func)
        elif isinstance(node, ast.For):
            node.iter = self._note("items", node.target, node.iter)
        if isinstance(node, (ast.For, ast.While)):
            node.body.insert(0, ast.Expr(self._note("round", node)))
            return [ast.Expr(self._note("enter", node)), node, ast.Expr(self._note("leave", node))]
        if isinstance(node, ast.stmt) and getattr(node, "module", None) != "__future__":
            return [ast.Expr(self._note("statement", node)), node]
        read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return self._note("value", node, node) if read and isinstance(node, WATCHED + WATCHED_TOO) else node


def _describe(value: Any) -> Any:
    """Source for a constant, and descriptions for tensors. Raises Unnameable for anything else."""
    if isinstance(value, torch.Tensor):
        return {"tensor": values.describe_with_data(value, 0, None, floats=False)}
    if type(value) in (list, tuple, torch.Size) and len(value) <= MAX_ITEMS:
        return {"list" if type(value) is list else "tuple": [_describe(item) for item in value]}
    if type(value) is dict and len(value) <= MAX_ITEMS:
        return {"dict": [_describe(item) for pair in value.items() for item in pair]}
    constant = value is None or type(value) in (bool, int, float, complex, str, torch.dtype, torch.device)
    if not constant or len(text := Names().of(value)) > MAX_TEXT:
        raise Unnameable
    return text


def _library_definition(value: Any) -> list[str]:
    """The source of a library's function or class, after an import of the globals that it names."""
    text = textwrap.dedent(inspect.getsource(value))
    tree: Any = ast.parse(text).body[0]
    module = sys.modules[value.__module__]
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & vars(module).keys() - {tree.name}
    lines = []
    for name in sorted(names):
        item = vars(module)[name]
        home = getattr(item, "__module__", None)
        if isinstance(item, ModuleType):
            lines.append(f"import {item.__name__}" + (f" as {name}" if item.__name__ != name else ""))
        elif type(item) in (bool, int, float, str):
            lines.append(f"{name} = {item!r}")
        else:
            defined_there = home in sys.modules and vars(sys.modules[home]).get(name) is item
            lines.append(f"from {home if defined_there else module.__name__} import {name}")
    return [tree.name, "\n".join([*lines, text])]


class Observer:
    def __init__(self, tree: Tree) -> None:
        self.functions = {n["line"]: i for i, n in enumerate(tree.nodes) if n["type"] == "FunctionDef"}
        self.names = {i for i, n in enumerate(tree.nodes) if n["type"] in ("Name", "Attribute")}
        self.ran: set[int] = set()
        self.counts: collections.Counter[int] = collections.Counter()
        self.values: dict[int, Any] = {}
        self.callees: dict[int, int] = {}
        self.loops: dict[int, int] = {}
        self.named: dict[int, Any] = {}

    def statement(self, node: int) -> None:
        self.ran.add(node)

    def enter(self, node: int) -> None:
        self.ran.add(node)
        self.loops[node] = 0

    def round(self, node: int) -> None:
        self.loops[node] = self.loops.get(node, 0) + 1

    def leave(self, node: int) -> None:
        self.loops.pop(node, None)

    def items(self, target: int, iterable: Any) -> Any:
        return (self.value(target, item) for item in iterable)

    def value(self, node: int, value: Any) -> Any:
        count = self.counts[node] = self.counts[node] + 1
        if count <= EVERY_TIME or count & (count - 1) == 0:
            with contextlib.suppress(Exception):
                self.values[node] = _describe(value)
            if node in self.names and (isinstance(value, type) or inspect.isfunction(value)):
                self.named[node] = value
        return value

    def call(self, node: int, callee: Any) -> Any:
        target = compat.uncompiled(callee)
        code = getattr(target.forward if isinstance(target, torch.nn.Module) else target, "__code__", None)
        if inspect.iscode(code) and code.co_filename == "repro.py" and code.co_firstlineno in self.functions:
            self.callees[node] = self.functions[code.co_firstlineno]
        return callee

    def library(self, packages: list[str]) -> dict[int, list[str]]:
        found = {}
        for node, value in self.named.items():
            module = getattr(value, "__module__", None) or ""
            if is_installed(module) and module.partition(".")[0] in (p.partition("==")[0] for p in packages):
                with contextlib.suppress(OSError, TypeError, SyntaxError, AttributeError):
                    found[node] = _library_definition(value)
        return found


def observe(text: str, last_call: int) -> dict[str, Any]:
    """With `last_call`, the run ends as the compiled call after that one begins."""
    tree = Tree(text)
    packages = imported_packages(tree.root) if text.count("\n") < SHORT_PROGRAM else []
    observer = vars(builtins)["_observer"] = Observer(tree)
    was_ended = control.end_after(last_call)
    code = compile(
        ast.fix_missing_locations(_Instrument(tree.ids).visit(tree.root)), "repro.py", "exec", dont_inherit=True
    )
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = "repro.py"
    try:
        exec(code, vars(main))
    except BaseException:
        traceback.print_exc()
    return {
        "ran": sorted(observer.ran),
        "values": list(observer.values.items()),
        "callees": list(observer.callees.items()),
        "loops": list(observer.loops.items()) if was_ended() else [],
        "library": list(observer.library(packages).items()),
    }
