"""Runs a program uncompiled, and writes the statements and functions that a failure passed through as calls of their
own, on values like the ones that they had. A library's code comes along like the user's."""

from __future__ import annotations

import ast
import contextlib
import copy
import difflib
import dis
import functools
import inspect
import linecache
import os
import re
import sys
import traceback
from types import CodeType, FrameType, ModuleType
from typing import Any, Callable, Iterator, NamedTuple

import torch
import torch.utils._pytree

from . import calls, compat, control, settings
from .control import EndedByTorchtriage
from .excerpts import Excerpt

MOST_LEVELS, LEAST_LIKENESS = 4, 0.7
SCRIPT = "repro.py"


class Visit(NamedTuple):
    """The first time that one of the failure's lines was run."""

    code: CodeType
    line: int
    depth: int
    scope: dict[str, Any]
    arguments: dict[str, Any]
    variables: dict[str, Any]
    contexts: list[str]


class Entry(NamedTuple):
    """The program's call of torch.compile or of an exporter."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def _squeezed(code: str) -> str:
    """Without what can be spelled in several ways."""
    code = re.sub(r"(?<![\w.])\d[\d_]*\.?\d*(e[-+]?\d+)?", "0", code)
    return re.sub(r"[\s'\"()]", "", code)


@functools.lru_cache(maxsize=None)
def _line_most_like(function: CodeType, code: str) -> int | None:
    """On its way into the script, a line may have had its globals renamed."""
    wanted = _squeezed(code.partition("#")[0]).rstrip(",")

    def likeness(number: int) -> float:
        here = _squeezed(linecache.getline(function.co_filename, number))
        return 1 if wanted in here else difflib.SequenceMatcher(None, wanted, here).ratio()

    lines = sorted({number for _, number in dis.findlinestarts(function) if number})
    best = max(lines, key=likeness)
    return best if wanted and likeness(best) >= LEAST_LIKENESS else None


def _is_at(frame: FrameType, place: list[Any]) -> bool:
    """A line of the user's has moved on its way into the script, and is known by its function and its text."""
    file, line, function, code = place
    if os.path.basename(frame.f_code.co_filename) != SCRIPT:
        return bool(frame.f_code.co_filename == file and frame.f_lineno == line)
    return frame.f_code.co_name == function and frame.f_lineno == _line_most_like(frame.f_code, code)


class Watcher:
    def __init__(self, places: list[list[Any]]) -> None:
        self.waiting = [place for place in places if not place[2].startswith("<")]
        self.functions = {place[2] for place in self.waiting}
        self.visits: list[Visit] = []
        self.entry: Entry | None = None
        self.result: list[Any] = []

    def note(self, owner: Any, name: str) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def noting(*args: Any, **kwargs: Any) -> Any:
            if compat.is_higher_order_op(sys._getframe(1)):
                return original(*args, **kwargs)
            self.entry = Entry(noting, args, kwargs)
            if name == "export" and args and isinstance(args[0], torch.nn.Module):
                args[0].register_forward_hook(lambda _module, _inputs, result: self.result.append(result))
            return original(*args, **kwargs)

        setattr(owner, name, noting)

    def on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        inside = self.entry is not None and (self.entry.function is not torch.compile or compat.in_call())
        if frame.f_code.co_name not in self.functions or not inside:
            return None
        arguments = dict(frame.f_locals)

        def on_line(frame: FrameType, event: str, _argument: Any) -> Any:
            reached = [place for place in self.waiting if event == "line" and _is_at(frame, place)]
            if reached:
                depth, variables = sum(1 for _ in traceback.walk_stack(frame)), dict(frame.f_locals)
                visit = Visit(frame.f_code, frame.f_lineno, depth, frame.f_globals, arguments, variables, [])
                self.visits.append(visit._replace(contexts=settings.contexts()))
                self.waiting = [place for place in self.waiting if place not in reached]
                if not self.waiting:
                    raise EndedByTorchtriage(0)
            return on_line

        return on_line


def _function_of(visit: Visit) -> Any:
    lines, first = inspect.getsourcelines(visit.code)
    # Indented, because a string in it may reach the left margin, and then the text cannot be dedented.
    indented = lines[0][:1].isspace()
    tree: Any = ast.parse("if True:\n" * indented + "".join(lines))
    ast.increment_lineno(tree, first - 1 - indented)
    return tree.body[0].body[0] if indented else tree.body[0]


def _statement_at(function: Any, line: int) -> list[ast.stmt]:
    statements = [node for node in ast.walk(function) if isinstance(node, ast.stmt) and node is not function]
    around = [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]
    statement = copy.deepcopy(max(around, key=lambda node: (node.lineno, node.col_offset)))
    if isinstance(statement, ast.Expr):
        return [ast.Return(statement.value)]
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
        return [ast.Return(statement.value)]
    return [statement]


def _dynamic_sizes(shapes: Any, value: Any) -> Iterator[tuple[int, Any]]:
    """The example sizes that `dynamic_shapes` declares dynamic, each with its declaration."""
    for key, inner in shapes.items() if isinstance(shapes, dict) else enumerate(shapes or ()):
        if not isinstance(value, torch.Tensor):
            yield from _dynamic_sizes(inner, value[key])
        elif inner is not None and not isinstance(inner, int):
            yield value.shape[key], inner


def _export_of(excerpt: Excerpt, entry: Entry) -> tuple[str, list[str]]:
    """The entry's exporter on a module of the excerpt. A size is dynamic if one of the program's was that large."""
    given = inspect.signature(entry.function).bind(*entry.args, **entry.kwargs).arguments
    model, shapes = entry.args[0], given.get("dynamic_shapes")
    args, kwargs = given.get("args", ()), given.get("kwargs") or {}
    if entry.function is not torch.export.export:
        args, kwargs = control.onnx_inputs(args, kwargs)
    inputs = inspect.signature(model.forward).bind(*args, **kwargs).arguments
    dynamic = dict(_dynamic_sizes(shapes, inputs if isinstance(shapes, dict) else list(inputs.values())))
    keywords = {key: value for key, value in entry.kwargs.items() if key in ("strict", "dynamo", "opset_version")}
    if given.get("f") is not None:
        keywords["f"] = "model.onnx"
    if dynamic:
        keywords["dynamic_shapes"] = tuple(
            torch.utils._pytree.tree_map(
                lambda leaf: {i: dynamic[n] for i, n in enumerate(getattr(leaf, "shape", ())) if n in dynamic} or None,
                value,
            )
            for value in excerpt.inputs.values()
        )
    recipe, module = excerpt.recipe, excerpt.as_module()
    arguments = [module + "()", "(" + "".join(argument + ", " for argument in excerpt.arguments()) + ")"]
    return recipe.of(entry.function), [*arguments, *(f"{k}={recipe.named(v, k)}" for k, v in keywords.items())]


def _record(make: Callable[[], Excerpt], entry: Entry, contexts: list[str]) -> dict[str, Any]:
    excerpt = make()
    if entry.function is torch.compile:
        options = {key: settings.option_source(value, excerpt.recipe) for key, value in entry.kwargs.items()}
        if isinstance(entry.kwargs.get("backend"), str):
            options["backend"] = settings.backend_source(entry.kwargs["backend"], excerpt.recipe)
        fields = calls.fields_of(excerpt.recipe, excerpt.as_function(), excerpt.arguments(), options)
    else:
        fields = calls.fields_of(excerpt.recipe, *_export_of(excerpt, entry), None)
    return {**fields, "contexts": contexts}


def _excerpts(watcher: Watcher) -> Iterator[tuple[Callable[[], Excerpt], list[str]]]:
    for visit in sorted(watcher.visits, key=lambda visit: -visit.depth)[:MOST_LEVELS]:
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            function = _function_of(visit)
            statement = _statement_at(function, visit.line)
            yield functools.partial(Excerpt, statement, visit.variables, visit.scope), visit.contexts
            if len(function.body) > 1:
                yield functools.partial(Excerpt, function.body, visit.arguments, visit.scope), visit.contexts
    # An export that fails at no line of the module often objects to what it returns.
    for result in watcher.result[:1]:
        yield functools.partial(Excerpt, ast.parse("return result").body, {}, {"result": result}), settings.contexts()


def narrow(text: str, places: list[list[Any]], last_call: int) -> list[dict[str, Any]]:
    """Records of calls, innermost first. `places` are frames as a traceback has them."""
    watcher = Watcher(places)
    control.end_after(last_call)
    for owner, name in ((torch, "compile"), (torch.export, "export"), (sys.modules.get("torch.onnx"), "export")):
        if owner is not None:
            watcher.note(owner, name)
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = os.path.abspath(SCRIPT)
    sys.settrace(watcher.on_call)
    try:
        exec(compile(text, main.__file__, "exec", dont_inherit=True), vars(main))
    except BaseException:
        traceback.print_exc()
    finally:
        sys.settrace(None)
    records = []
    for make, contexts in _excerpts(watcher) if watcher.entry else ():
        try:
            records.append(_record(make, watcher.entry, contexts))  # type: ignore[arg-type]
        except Exception:  # what cannot stand alone is left to the next function out
            traceback.print_exc()
    return records
