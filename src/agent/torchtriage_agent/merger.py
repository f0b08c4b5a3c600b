"""Joins a program's own modules into one file, in the order in which they would be imported."""

from __future__ import annotations

import ast
import importlib.util
from typing import Any

from .scopes import COMPREHENSIONS, FUNCTIONS, ScopedRewriter, bound_in
from .unparsing import unparse


class Merger:
    def __init__(self, modules: dict[str, dict[str, str]]) -> None:
        self.modules = modules
        self.trees = {name: ast.parse(module["text"]) for name, module in modules.items()}
        self.statements: list[ast.stmt] = []
        self.owners: dict[str, str] = {}  # name in the merged file -> what it stands for
        self.names: dict[str, dict[str, str]] = {}  # module -> its globals -> their names in the merged file
        self.aliases: dict[str, dict[str, str]] = {}  # module -> its globals -> the user's modules that they are
        scopes = (node for tree in self.trees.values() for node in ast.walk(tree))
        inner = (*FUNCTIONS, *COMPREHENSIONS, ast.ClassDef)
        self.local_names = {name for node in scopes if isinstance(node, inner) for name in bound_in(node)}

    def is_local(self, module: str) -> bool:
        return module in self.modules or any(name.startswith(module + ".") for name in self.modules)

    def claim(self, name: str, meaning: str) -> str:
        while self.owners.setdefault(name, meaning) != meaning:
            name += "_"
        return name

    def load(self, module: str) -> None:
        if "." in module:
            self.load(module.rpartition(".")[0])
        if module in self.names:
            return
        self.names[module], self.aliases[module] = {}, {}
        tree = self.trees.get(module, ast.Module([], []))
        for name in sorted(bound_in(tree)):
            # `config.rate` must not turn into a `rate` that some function has for itself.
            clashes = module != "__main__" and name in self.local_names
            wanted = f"{module.rpartition('.')[2]}_{name}" if clashes else name
            self.names[module][name] = self.claim(wanted, f"{module}.{name}")
        rewriter = _Rewriter(self, module, bound_in(tree))
        for statement in tree.body:
            is_main_guard = isinstance(statement, ast.If) and "__name__ ==" in unparse(statement.test)
            if module == "__main__" or not is_main_guard:
                rewritten = rewriter.visit(statement)
                self.statements.append(rewritten)


class _Rewriter(ScopedRewriter):
    def __init__(self, merger: Merger, module: str, assigned: set[str]) -> None:
        super().__init__()
        self.merger, self.module, self.assigned = merger, module, assigned
        self.names, self.aliases = merger.names[module], merger.aliases[module]

    def rename(self, name: str) -> str:
        return self.names.get(name, name)

    def visit_scope(self, node: Any) -> ast.AST:
        if not self.depth and hasattr(node, "name"):
            node.name = self.rename(node.name)
        return super().visit_scope(node)

    def _from_library(self, alias: ast.alias, source: str) -> None:
        name = alias.asname or alias.name
        if not self.depth and name.isidentifier():
            meaning = f"{source}:{alias.name}"
            self.names[name] = self.names[name] if name in self.assigned else self.merger.claim(name, meaning)
            alias.asname = None if self.names[name] == alias.name else self.names[name]

    def visit_Import(self, node: ast.Import) -> ast.stmt:
        for alias in list(node.names):
            if not self.merger.is_local(alias.name):
                self._from_library(alias, "")
                continue
            node.names.remove(alias)
            self.merger.load(alias.name)
            root = alias.name.partition(".")[0]
            self.aliases[alias.asname or root] = alias.name if alias.asname else root
        return node if node.names else ast.Pass()

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        package = self.merger.modules[self.module]["package"]
        source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        if not self.merger.is_local(source):
            for alias in node.names:
                self._from_library(alias, source)
            return ast.Pass() if source == "__future__" else node
        self.merger.load(source)
        names, aliases, copies = self.merger.names[source], self.merger.aliases[source], []
        for alias in node.names:
            name, submodule = alias.asname or alias.name, f"{source}.{alias.name}"
            if name == "*":
                self.names.update({key: merged for key, merged in names.items() if key not in self.assigned})
                self.aliases.update(aliases)
            elif alias.name in aliases or (self.merger.is_local(submodule) and alias.name not in names):
                self.aliases[name] = aliases.get(alias.name, submodule)
                self.merger.load(self.aliases[name])
            elif name in self.assigned:  # it is rebound here, which must not reach the module that it came from
                copies.append((self.names[name], names.get(alias.name, alias.name)))
            else:
                self.names[name] = names.get(alias.name, alias.name)
        targets, sources = (", ".join(side) for side in zip(*copies)) if copies else ("", "")
        return ast.parse(f"{targets} = {sources}").body[0] if copies else ast.Pass()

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
        module = self._module_of(node) if isinstance(node.ctx, ast.Load) else None
        if module is None:
            return super().visit_Name(node)
        # The module itself is the value, as in getattr(models, name).
        source = ", ".join(f"{name!r}: {merged}" for name, merged in self.merger.names[module].items())
        return ast.parse(f"type({module!r}, (), {{{source}}})", mode="eval").body


def merge(modules: dict[str, dict[str, str]]) -> str:
    merger = Merger(modules)
    merger.load("__main__")
    postponed = any("from __future__ import annotations" in module["text"] for module in modules.values())
    tree = ast.Module(merger.statements, [])
    for node in ast.walk(tree) if postponed else ():
        # The __future__ import is gone, since it must come first. Quotes postpone an annotation just as well.
        for field in ("annotation", "returns"):
            if getattr(node, field, None):
                setattr(node, field, ast.Constant(unparse(getattr(node, field))))
    return unparse(ast.fix_missing_locations(tree))
