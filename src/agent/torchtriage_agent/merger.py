"""Joins a program's own modules into one file, in the order in which they would be imported."""

from __future__ import annotations

import ast
import importlib.util
from typing import Any


class Merger:
    def __init__(self, modules: dict[str, dict[str, str]]) -> None:
        self.modules = modules
        self.statements: list[ast.stmt] = []
        self.owners: dict[str, str] = {}  # name in the merged file -> what it stands for
        self.names: dict[str, dict[str, str]] = {}  # module -> its globals -> their names in the merged file
        self.aliases: dict[str, dict[str, str]] = {}  # module -> its globals -> the user's modules that they are

    def is_local(self, module: str) -> bool:
        return module in self.modules or any(name.startswith(module + ".") for name in self.modules)

    def load(self, module: str) -> None:
        if "." in module:
            self.load(module.rpartition(".")[0])
        if module in self.names:
            return
        self.names[module], self.aliases[module] = {}, {}
        tree = ast.parse(self.modules.get(module, {}).get("text", ""))
        for name, meaning in _globals_of(tree, module):
            merged = name
            while self.owners.setdefault(merged, meaning) != meaning:
                merged += "_"
            self.names[module][name] = merged
        for statement in tree.body:
            is_main_guard = isinstance(statement, ast.If) and "__name__ ==" in ast.unparse(statement.test)
            if module == "__main__" or not is_main_guard:
                rewritten = _Rewriter(self, module, tree).visit(statement)
                self.statements.append(rewritten)


def _globals_of(tree: ast.AST, module: str) -> list[tuple[str, str]]:
    """What a module defines, each with what it stands for. Imports of libraries mean the same in every module."""
    found = []
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            found.append((node.name, f"{module}.{node.name}"))
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found.append((node.id, f"{module}.{node.id}"))
        elif not isinstance(node, (ast.Lambda, ast.comprehension)):
            found += _globals_of(node, module)
    return found


class _Rewriter(ast.NodeTransformer):
    def __init__(self, merger: Merger, module: str, tree: ast.Module) -> None:
        self.merger, self.module, self.top = merger, module, tree.body
        self.names, self.aliases = merger.names[module], merger.aliases[module]
        self.shadowed: set[str] = set()

    def visit_Import(self, node: ast.Import) -> ast.stmt:
        for alias in [alias for alias in node.names if self.merger.is_local(alias.name)]:
            node.names.remove(alias)
            self.merger.load(alias.name)
            root = alias.name.partition(".")[0]
            self.aliases[alias.asname or root] = alias.name if alias.asname else root
        return node if node.names else ast.Pass()

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        package = self.merger.modules[self.module]["package"]
        source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        if not self.merger.is_local(source):
            return ast.Pass() if source == "__future__" else node
        self.merger.load(source)
        for alias in node.names:
            if alias.name == "*":
                self.names.update(self.merger.names[source])
            elif self.merger.is_local(f"{source}.{alias.name}") and alias.name not in self.merger.names[source]:
                self.merger.load(f"{source}.{alias.name}")
                self.aliases[alias.asname or alias.name] = f"{source}.{alias.name}"
            else:
                self.names[alias.asname or alias.name] = self.merger.names[source].get(alias.name, alias.name)
        return ast.Pass()

    def _module_of(self, node: ast.AST) -> str | None:
        if isinstance(node, ast.Name) and node.id not in self.shadowed:
            return self.aliases.get(node.id)
        if isinstance(node, ast.Attribute) and (outer := self._module_of(node.value)):
            inner = f"{outer}.{node.attr}"
            return inner if self.merger.is_local(inner) else self.merger.aliases[outer].get(node.attr)
        return None

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if module := self._module_of(node.value):
            self.merger.load(module)
            return ast.Name(self.merger.names[module].get(node.attr, node.attr), node.ctx)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self.shadowed:
            node.id = self.names.get(node.id, node.id)
        return node

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Global([self.names.get(name, name) for name in node.names])

    def _visit_scope(self, node: Any) -> ast.AST:
        outer = self.shadowed
        if node in self.top:
            node.name = self.names.get(node.name, node.name)
        local = {name for name, _ in _globals_of(node, "")}
        if not isinstance(node, ast.ClassDef):
            local |= {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
            declared = {name for inner in ast.walk(node) if isinstance(inner, ast.Global) for name in inner.names}
            self.shadowed = outer | local - declared
        self.generic_visit(node)
        self.shadowed = outer
        return node

    visit_FunctionDef = visit_ClassDef = visit_Lambda = _visit_scope


def merge(modules: dict[str, dict[str, str]]) -> str:
    merger = Merger(modules)
    merger.load("__main__")
    postponed = any("from __future__ import annotations" in module["text"] for module in modules.values())
    tree = ast.Module(merger.statements, [])
    for node in ast.walk(tree) if postponed else ():
        # The __future__ import is gone, since it must come first. Quotes postpone an annotation just as well.
        for field in ("annotation", "returns"):
            if getattr(node, field, None):
                setattr(node, field, ast.Constant(ast.unparse(getattr(node, field))))
    return ast.unparse(ast.fix_missing_locations(tree))
