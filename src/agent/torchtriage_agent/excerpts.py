"""Makes a function of some statements that were taken out of another, and of the values that they read."""

from __future__ import annotations

import ast
import copy
import inspect
import textwrap
from types import ModuleType
from typing import Any, cast

import torch

from . import compat
from .definitions import Globals
from .recipes import Recipe
from .scopes import bound_in
from .unparsing import unparse

MISSING = object()


def _holds_tensors(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return any(map(_holds_tensors, value.values() if isinstance(value, dict) else value))
    return isinstance(value, torch.Tensor)


def _data_of(owner: Any, name: str) -> Any:
    """An attribute that is only stored, so that reading it runs no code."""
    if isinstance(owner, (torch.Tensor, ModuleType, type)) or inspect.isroutine(owner):
        return MISSING
    members = compat.members_of(owner) if isinstance(owner, torch.nn.Module) else ()
    stores = (getattr(owner, "__dict__", {}), *members)
    return next((store[name] for store in stores if name in store), MISSING)


class _Attributes(Globals):
    """Also puts a variable of its own in the place of `self.layer`, so that the rest of `self` need not be built."""

    def __init__(self, scope: dict[str, Any], recipe: Recipe, written: set[str]) -> None:
        super().__init__(scope, recipe.bind, recipe.operator)
        self.written = written

    def _value_of(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Name) and node.id not in self.shadowed:
            return self.scope.get(node.id, MISSING)
        if isinstance(node, ast.Attribute) and node.attr not in self.written:
            return _data_of(self._value_of(node.value), node.attr)
        return MISSING

    def rename(self, name: str) -> str:
        return self.bind("owner", self.scope[name]) if name == "self" and name in self.scope else super().rename(name)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        value = self._value_of(node)
        return super().visit_Attribute(node) if value is MISSING else ast.Name(self.bind(node.attr, value), node.ctx)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        # Outside its class, super() has to be told what it took from there.
        if unparse(node) == "super()" and {"__class__", "self"} <= self.scope.keys():
            names = self.bind("Owner", self.scope["__class__"]), self.rename("self")
            return ast.Call(node.func, [ast.Name(name, ast.Load()) for name in names], [])
        return self.generic_visit(node)


class Excerpt:
    """Tensors become its inputs, and the other variables globals."""

    def __init__(self, statements: list[ast.stmt], variables: dict[str, Any], scope: dict[str, Any]) -> None:
        self.recipe = Recipe()
        self.recipe.taken |= {"f", "Model", "self"}
        self.tree: Any = cast(Any, ast.parse("def f(): pass").body[0])
        self.tree.body = copy.deepcopy(statements)
        nodes = list(ast.walk(self.tree))
        read = [name for name in dict.fromkeys(n.id for n in nodes if isinstance(n, ast.Name)) if name in variables]
        self.inputs = {name: variables[name] for name in read if _holds_tensors(variables[name])}
        assigned = bound_in(self.tree)
        self.recipe.taken |= assigned | self.inputs.keys()
        self.tree.args.args = [ast.arg(name, None) for name in self.inputs]
        written = {n.attr for n in nodes if isinstance(n, ast.Attribute) and not isinstance(n.ctx, ast.Load)}
        self.tree = _Attributes({**scope, **variables}, self.recipe, written).visit(self.tree)
        for name in read:
            if name in assigned and name not in self.inputs:
                self.tree.body.insert(0, ast.parse(f"{name} = {self.recipe.named(variables[name], name)}").body[0])
        # A `break` or an `await` cannot leave what was around it.
        compile(self._text(), "excerpt", "exec")

    def _text(self) -> str:
        return unparse(ast.fix_missing_locations(self.tree))

    def arguments(self) -> list[str]:
        return [self.recipe.named(value, name) for name, value in self.inputs.items()]

    def as_function(self) -> str:
        self.recipe.definitions["f"] = self._text()
        return "f"

    def as_module(self) -> str:
        self.tree.name = "forward"
        self.tree.args.args.insert(0, ast.arg("self", None))
        self.recipe.definitions["Model"] = "class Model(torch.nn.Module):\n" + textwrap.indent(self._text(), "    ")
        return "Model"
