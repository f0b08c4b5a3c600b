"""Tells where a dynamic size was made a constant or was constrained. The error that comes later does not say."""

from __future__ import annotations

import linecache
import os
import sys
import traceback
from types import FrameType, ModuleType
from typing import Any, Callable

import torch

INSIDE_AN_OP = ("__torch_function__", "__torch_dispatch__", "run_node")


def _running_in_export(frames: list[FrameType]) -> list[tuple[str, Any, str]]:
    """Without Dynamo, export runs the code that it traces. `frames` begins with the innermost."""
    places: list[tuple[str, Any, str]] = []
    for frame in frames:
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        if module == "torch.export._trace" and code.co_name == "_export":
            return places[::-1]
        if not module.startswith("torchtriage_agent"):
            places.append((code.co_filename, frame.f_lineno, code.co_name))
    return []


def _traced_lines(frames: list[FrameType]) -> list[list[Any]]:
    """The lines of the traced code that are being run, outermost first, without PyTorch's own."""
    traced = torch._guards.TracingContext.extract_stack()
    places = [(one.filename, one.lineno, one.name) for one in traced] or _running_in_export(frames)
    home = torch.__path__[0] + os.sep
    return [
        [file, line, function, linecache.getline(file, line or 0).strip()]
        for file, line, function in places
        if not file.startswith((home, "<")) and not file.endswith("contextlib.py")
    ]


def on_fixed_size(symbolic_shapes: ModuleType, notify: Callable[[str, list[Any]], None]) -> None:
    """`notify` gets the op's name, or "python" if the size was fixed outside all ops, and the lines that led there."""
    original = symbolic_shapes.ShapeEnv._add_target_expr

    # It is the last step of replacing a symbol, so no stack that PyTorch records for its messages has our frame.
    def _add_target_expr(self: Any, expr: Any) -> Any:
        caller = sys._getframe(1)
        if caller.f_code.co_name == "_set_replacement" and getattr(getattr(expr, "rhs", None), "is_Integer", False):
            frames = [frame for frame, _ in traceback.walk_stack(caller)]
            ops = [frame.f_locals.get("func") for frame in frames if frame.f_code.co_name == "__torch_function__"]
            notify(getattr(ops[-1], "__name__", "python") if ops else "python", _traced_lines(frames))
        return original(self, expr)

    symbolic_shapes.ShapeEnv._add_target_expr = _add_target_expr


def on_branch(symbolic_shapes: ModuleType, notify: Callable[[list[Any]], None]) -> None:
    """`notify` gets the lines at which Python code, and not an op, asks something of a dynamic size."""
    original = symbolic_shapes.ShapeEnv._check_frozen

    def _check_frozen(self: Any, *args: Any) -> Any:
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
        if not any(frame.f_code.co_name in INSIDE_AN_OP for frame in frames) and (lines := _traced_lines(frames)):
            notify(lines)
        return original(self, *args)

    symbolic_shapes.ShapeEnv._check_frozen = _check_frozen
