"""Tells the global names in Python syntax from those that a function or class binds for itself."""

from __future__ import annotations

import ast
from typing import Any, Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a scope, without the insides of those nested in it."""
    for node in ast.iter_child_nodes(scope):
        yield node
        if not isinstance(node, (*FUNCTIONS, *COMPREHENSIONS, ast.ClassDef)):
            yield from own_nodes(node)


def bound_in(scope: ast.AST) -> set[str]:
    """Its parameters, variables and definitions. Imports are left out."""
    names, foreign = set(), set()
    for node in own_nodes(scope):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            names.add(node.name)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            foreign.update(node.names)
    return names - foreign


class ScopedRewriter(ast.NodeTransformer):
    """Calls `rename` for each use of a global name."""

    def __init__(self) -> None:
        self.shadowed: set[str] = set()
        self.in_functions: set[str] = set()  # what a nested function sees: it skips the class around it
        self.depth = 0

    def rename(self, name: str) -> str:
        raise NotImplementedError

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self.shadowed:
            node.id = self.rename(node.id)
        return node

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Global([self.rename(name) for name in node.names])

    def visit_scope(self, node: Any) -> ast.AST:
        if isinstance(node, COMPREHENSIONS):
            inside = [field for field, _ in ast.iter_fields(node)]
        else:
            inside, body = ["body"], node.body
            node.body = []
            self.generic_visit(node)  # decorators, bases, defaults and annotations belong to the scope outside
            node.body = body
        outer = self.shadowed, self.in_functions
        bound = bound_in(node)
        if isinstance(node, ast.ClassDef):
            self.shadowed = self.in_functions | bound
        else:
            self.shadowed = self.in_functions = self.in_functions | bound
        self.depth += 1
        for field in inside:
            value = getattr(node, field)
            setattr(node, field, [self.visit(item) for item in value] if isinstance(value, list) else self.visit(value))
        self.depth -= 1
        self.shadowed, self.in_functions = outer
        return node

    def visit(self, node: Any) -> Any:
        is_scope = isinstance(node, (*FUNCTIONS, *COMPREHENSIONS, ast.ClassDef))
        return self.visit_scope(node) if is_scope else super().visit(node)
