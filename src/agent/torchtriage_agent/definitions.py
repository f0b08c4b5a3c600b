"""The syntax of the user's functions and classes, with the names that they read from outside pointed elsewhere."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import inspect
import re
import sys
from types import ModuleType
from typing import Any, Callable

from .cells import source_of
from .names import Unnameable, is_installed
from .scopes import ScopedRewriter
from .unparsing import unparse

COMPILES = re.compile(r"(torch\.compile|[\w.]*dynamo\.optimize)(\(|$)")
_source_of = functools.lru_cache(maxsize=None)(source_of)


def tree_of(value: Any) -> Any:
    """The syntax of a class or function. A lambda is picked out of the lines around it."""
    try:
        text = _source_of(value if isinstance(value, type) else value.__code__)
        if value.__name__ != "<lambda>":
            return ast.parse(text).body[0]
    except (OSError, TypeError, SyntaxError, AttributeError) as error:
        raise Unnameable(type(value).__name__) from error
    found = []
    for start in (match.start() for match in re.finditer(r"\blambda\b", text)):
        for end in range(len(text), start, -1):
            with contextlib.suppress(SyntaxError):
                tree = ast.parse(text[start:end], mode="eval").body
                if isinstance(tree, ast.Lambda):
                    found.append(tree)
                    break
    code = value.__code__
    fitting = [tree for tree in found if tuple(a.arg for a in tree.args.args) == code.co_varnames[: code.co_argcount]]
    if not fitting:
        raise Unnameable("lambda")
    return fitting[0]


def as_written(function: Any) -> Any:
    """What to carry over for a wrapped function: the one inside if its source has the decorator, else the wrapper."""
    inner = inspect.unwrap(function)
    if inner is function or getattr(tree_of(inner), "decorator_list", None):
        return inner
    return inner if is_installed(getattr(function, "__globals__", {}).get("__name__", "torch")) else function


def scope_of(value: Any) -> dict[str, Any]:
    scope = dict(getattr(value, "__globals__", None) or vars(sys.modules[value.__module__]))
    for function in filter(inspect.isfunction, vars(value).values() if isinstance(value, type) else (value,)):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):
                scope[name] = cell.cell_contents
    return scope


def without_bodies(tree: Any) -> Any:
    """The part of a definition that runs as it is defined."""
    tree = copy.deepcopy(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.body = []
        elif isinstance(node, ast.Lambda):
            node.body = ast.Constant(None)
    return tree


class Globals(ScopedRewriter):
    """Renames global names, and `module.name` for the user's modules, to what `bind` gives for their values."""

    def __init__(self, scope: dict[str, Any], bind: Callable[[str, Any], str], operator: Callable[[str], str]) -> None:
        super().__init__()
        self.scope, self.bind, self.operator = scope, bind, operator

    def rename(self, name: str) -> str:
        return self.bind(name, self.scope[name]) if name in self.scope and not name.startswith("__") else name

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.AST:
        outside = not any(name in self.shadowed for name in node.names)
        return ast.Global([self.rename(name) for name in node.names]) if outside else node

    def _users_module(self, node: ast.AST) -> ModuleType | None:
        found = None
        if isinstance(node, ast.Name) and node.id not in self.shadowed:
            found = self.scope.get(node.id)
        elif isinstance(node, ast.Attribute):
            found = getattr(self._users_module(node.value), node.attr, None)
        return found if isinstance(found, ModuleType) and not is_installed(found.__name__) else None

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        module = self._users_module(node.value)
        if module is not None and hasattr(module, node.attr):
            return ast.Name(self.bind(node.attr, getattr(module, node.attr)), node.ctx)
        if match := re.fullmatch(r"torch\.ops\.(\w+\.\w+)", unparse(node)):
            with contextlib.suppress(Unnameable):
                return ast.parse(self.operator(match[1]), mode="eval").body
        return self.generic_visit(node)
