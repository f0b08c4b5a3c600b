"""For `unblock`: where the statements of a user's file lie, byte for byte, and the patch between two versions of it."""

from __future__ import annotations

import ast
import codecs
import difflib
import itertools
import json
import os
import sys
from pathlib import Path
from typing import Any, Iterator

from .unparsing import unparse


def _pieces(node: Any, span: Any, scope: list[str]) -> Iterator[dict[str, Any]]:
    kind, name = type(node).__name__, getattr(node, "name", "")
    value = getattr(node, "test", None) or getattr(node, "value", None)
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        name = unparse(node)
    elif isinstance(node, ast.Assign):
        name = unparse(node.targets[0])
    elif isinstance(node, ast.Call):
        name = unparse(node.func)
    if isinstance(node, (ast.stmt, ast.Call)):
        keywords = {word.arg: span(word.value) for word in getattr(node, "keywords", ()) if word.arg}
        yield {
            "kind": kind,
            "name": name,
            "scope": scope,
            "lines": [node.lineno, node.end_lineno],
            "span": span(node),
            "value": span(value) if value else None,
            "keywords": keywords,
        }
    opens_scope = isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef))
    for child in ast.iter_child_nodes(node):
        yield from _pieces(child, span, [*scope, name] if opens_scope else scope)


def outline(path: str) -> None:
    """Statements and calls, each after those around it."""
    text = Path(path).read_bytes()
    starts = [0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
    starts[0] = len(codecs.BOM_UTF8) * text.startswith(codecs.BOM_UTF8)

    def span(node: Any) -> list[int]:
        return [starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset]

    print(json.dumps(list(_pieces(ast.parse(text), span, []))))


def diff(old: str, new: str, name: str) -> None:
    before, after = (Path(path).read_bytes().splitlines(keepends=True) for path in (old, new))
    # patch takes a name with spaces only up to a tab.
    labels = [os.fsencode(f"{side}/{name}" + "\t" * (" " in name)) for side in "ab"]
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, labels[0], labels[1]):
        sys.stdout.buffer.write(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")


def main() -> None:
    tools: dict[str, Any] = {"outline": outline, "diff": diff}
    tools[sys.argv[1]](*sys.argv[2:])
