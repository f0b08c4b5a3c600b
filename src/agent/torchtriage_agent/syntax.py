"""Python's view of a program's text: its tidy form, and the spans of its nodes."""

from __future__ import annotations

import ast
import importlib.machinery
import importlib.metadata
import importlib.util
import io
import itertools
import os
import re
import sys
import tokenize
from typing import Any, Iterator

from .unparsing import unparse


class _Tidy(ast.NodeTransformer):
    """Removes what edits leave behind and that does nothing."""

    def generic_visit(self, node: Any) -> Any:
        super().generic_visit(node)
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            if isinstance(block, list) and block:
                block[:] = [statement for statement in block if not self._idle(statement)]
                if not block and field != "orelse" and not isinstance(node, ast.Module):
                    block.append(ast.Pass())
        if isinstance(node, ast.Call):
            spread = (a.value.elts if self._spreads(a) else [a] for a in node.args)  # type: ignore[attr-defined]
            node.args = list(itertools.chain.from_iterable(spread))
        return node

    @staticmethod
    def _spreads(argument: ast.AST) -> bool:
        return isinstance(argument, ast.Starred) and isinstance(argument.value, (ast.List, ast.Tuple))

    @staticmethod
    def _idle(statement: ast.AST) -> bool:
        if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Name):
            return [unparse(target) for target in statement.targets] == [statement.value.id]
        bare = isinstance(statement, ast.Expr) and isinstance(statement.value, (ast.Constant, ast.Name))
        return bare or isinstance(statement, ast.Pass)


def _raise_torch_imports(body: list[ast.stmt]) -> None:
    """Moves the imports of PyTorch's other modules up to the imports that follow the one of torch itself."""
    texts = [unparse(s) if isinstance(s, (ast.Import, ast.ImportFrom)) else "" for s in body]
    if "import torch" in texts and "" in texts[texts.index("import torch") :]:
        end = texts.index("", texts.index("import torch"))
        later = sorted(zip(texts[end:], body[end:]), key=lambda pair: not re.match(r"\w+ torch\b", pair[0]))
        body[end:] = [statement for _, statement in later]


def _join_imports(body: list[ast.stmt]) -> None:
    """Makes one statement of neighbours that import from one module."""
    for place in range(len(body) - 1, 0, -1):
        first, second = body[place - 1 : place + 1]
        if isinstance(first, ast.ImportFrom) and isinstance(second, ast.ImportFrom):
            starred = any(alias.name == "*" for alias in first.names + second.names)
            if (first.module, first.level) == (second.module, second.level) and not starred:
                first.names += second.names
                del body[place]


def tidy(text: str) -> str:
    tree = _Tidy().visit(ast.parse(text))
    imports = {ast.dump(s): s for s in reversed(tree.body) if isinstance(s, (ast.Import, ast.ImportFrom))}
    tree.body = [statement for statement in tree.body if imports.get(ast.dump(statement), statement) is statement]
    _raise_torch_imports(tree.body)
    _join_imports(tree.body)
    tree.body.sort(key=lambda s: not (isinstance(s, ast.Import) and _is_standard(s.names[0].name.partition(".")[0])))
    return _with_double_quotes(unparse(tree) + "\n")


def _with_double_quotes(text: str) -> str:
    lines = text.split("\n")
    open_f_strings = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        kind = tokenize.tok_name[token.type]
        if kind == "FSTRING_START":
            open_f_strings.append(token.start)
        elif kind in ("STRING", "FSTRING_END"):
            row, start = open_f_strings.pop() if kind == "FSTRING_END" else token.start
            line = lines[row - 1]
            string = line[start : token.end[1]]
            if row == token.end[0] and string.count("'") == 2 and '"' not in string and not open_f_strings:
                lines[row - 1] = line[:start] + string.replace("'", '"') + line[token.end[1] :]
    return "\n".join(lines)


class Tree:
    """The nodes of tidy text in preorder, each inside its parent and after its elder siblings."""

    def __init__(self, text: str) -> None:
        self.text, self.bytes = text, text.encode()
        self.root = ast.parse(text, "repro.py")
        self.starts = [0, *itertools.accumulate(len(line) + 1 for line in self.bytes.split(b"\n"))]
        self.nodes: list[dict[str, Any]] = []
        self.ids: dict[ast.AST, int] = {}
        self._add({"type": "Module", "field": "", "span": (0, len(self.bytes)), "node": self.root}, -1)

    def _span(self, node: Any) -> tuple[int, int]:
        return self.starts[node.lineno - 1] + node.col_offset, self.starts[node.end_lineno - 1] + node.end_col_offset

    def _add(self, entry: dict[str, Any], parent: int) -> None:
        number, node = len(self.nodes), entry.pop("node", None)
        children = entry.pop("children", []) + (list(self._children(node)) if node else [])
        begin, end = entry.pop("span")
        self.nodes.append({**entry, "parent": parent, "begin": begin, "end": end})
        self.nodes[-1]["line"] = self.bytes.count(b"\n", 0, begin) + 1 if isinstance(node, ast.stmt) else 0
        if node:
            self.ids[node] = number
        for child in sorted(children, key=lambda child: child["span"]):
            # Before Python 3.12, places inside an f-string can be wrong. Such a node still tells which names it reads.
            if not begin <= child["span"][0] <= child["span"][1] <= end:
                child["span"] = begin, begin
            begin = child["span"][1]
            self._add(child, number)

    def _entry(self, node: Any, field: str) -> dict[str, Any]:
        begin, end = self._span(node)
        if getattr(node, "decorator_list", None):
            begin = self.bytes.rindex(b"@", 0, self._span(node.decorator_list[0])[0])
        names = (getattr(node, key, None) for key in ("id", "attr", "asname", "name", "arg"))
        return {
            "type": type(node).__name__,
            "field": field,
            "span": (begin, end),
            "name": next((name.partition(".")[0] for name in names if isinstance(name, str)), ""),
            "stored": isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del)),
            "statement": isinstance(node, ast.stmt),
            "node": node,
        }

    def _group(self, kind: str, field: str, nodes: list[Any], opening: bytes = b"") -> dict[str, Any]:
        """A node of our own around some of Python's, from the `opening` before them."""
        children = [self._entry(node, "value") for node in nodes]
        begin = self.bytes.rindex(opening, 0, children[0]["span"][0]) if opening else children[0]["span"][0]
        return {"type": kind, "field": field, "span": (begin, children[-1]["span"][1]), "children": children}

    def _place(self, node: Any, parent: Any) -> None:
        """Keyword arguments have no place before Python 3.9, and imported names none before 3.10. In tidy text they
        are on the line of what is around them."""
        if isinstance(node, ast.keyword):
            begin, end = self._span(node.value)
            start = self.bytes.rindex(node.arg.encode() + b"=" if node.arg else b"**", 0, begin)
            line, end = node.value.lineno, end + self.bytes.count(b"(", start, begin)
        else:
            rest = parent.names[parent.names.index(node) :]
            texts = [(name.name + (f" as {name.asname}" if name.asname else "")).encode() for name in rest]
            line, start = parent.lineno, self._span(parent)[1] - len(b", ".join(texts))
            end = start + len(texts[0])
        offset = self.starts[line - 1]
        vars(node).update(lineno=line, end_lineno=line, col_offset=start - offset, end_col_offset=end - offset)

    def _parameters(self, arguments: ast.arguments) -> Iterator[dict[str, Any]]:
        positional = [*arguments.posonlyargs, *arguments.args]
        defaults = [*zip(positional[::-1], arguments.defaults[::-1]), *zip(arguments.kwonlyargs, arguments.kw_defaults)]
        starred = ((arguments.vararg, 1), (arguments.kwarg, 2))
        for parameter, stars in (*((p, 0) for p in (*positional, *arguments.kwonlyargs)), *starred):
            if parameter:
                entry = self._entry(parameter, "args")
                entry["children"] = [self._entry(value, "default") for p, value in defaults if p is parameter and value]
                entry["span"] = entry["span"][0] - stars, (entry["children"] or [entry])[-1]["span"][1]
                yield entry

    def _children(self, node: Any) -> Iterator[dict[str, Any]]:
        if isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values):
                yield self._group("pair", "pairs", [key, value] if key else [value], b"" if key else b"**")
            return
        if isinstance(node, ast.JoinedStr) and sys.version_info < (3, 12):
            yield from (self._entry(name, "value") for name in ast.walk(node) if isinstance(name, ast.Name))
            return
        for field, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.arguments):
                    yield from self._parameters(child)
                elif field == "decorator_list":
                    yield self._group("decorator", field, [child], b"@")
                elif child and (field == "returns" or (field == "annotation" and isinstance(node, ast.arg))):
                    yield self._group("annotation", field, [child], b" ->" if field == "returns" else b":")
                elif isinstance(child, (ast.alias, ast.keyword)) and not hasattr(child, "lineno"):
                    self._place(child, node)
                    yield self._entry(child, field)
                elif hasattr(child, "lineno"):
                    yield self._entry(child, field)
                elif isinstance(child, ast.AST):  # a comprehension or `with` item, which has no place of its own
                    yield from ({**inner, "field": field + "." + inner["field"]} for inner in self._children(child))


def _is_standard(name: str) -> bool:
    if hasattr(sys, "stdlib_module_names"):
        return name in sys.stdlib_module_names
    spec = importlib.machinery.PathFinder.find_spec(name)
    origin = (spec and spec.origin) or ""
    in_library = origin.startswith(os.path.dirname(os.__file__) + os.sep) and "-packages" not in origin
    return in_library or name in sys.builtin_module_names


def imported_packages(tree: ast.AST) -> list[str]:
    """What it imports besides the standard library, torch, and the Triton that comes with torch."""
    names = {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    found = []
    for name in sorted({name.partition(".")[0] for name in names} - {"torch", "triton", ""}):
        if not _is_standard(name) and importlib.util.find_spec(name):
            try:
                found.append(f"{name}=={importlib.metadata.version(name)}")
            except importlib.metadata.PackageNotFoundError:
                found.append(name)
    return found


def parse(text: str) -> dict[str, Any]:
    tree = Tree(tidy(text))
    return {"text": tree.text, "nodes": tree.nodes, "packages": imported_packages(tree.root)}
