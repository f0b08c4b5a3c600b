"""Tells which op turned a dynamic size into a constant. The error that export raises later does not say."""

from __future__ import annotations

import sys
import traceback
from types import ModuleType
from typing import Any, Callable


def on_fixed_size(symbolic_shapes: ModuleType, notify: Callable[[str], None]) -> None:
    """`notify` gets the op's name, or "python" if the size was fixed outside all ops."""
    original = symbolic_shapes.ShapeEnv._add_target_expr

    # It is the last step of replacing a symbol, so no stack that PyTorch records for its messages has our frame.
    def _add_target_expr(self: Any, expr: Any) -> Any:
        caller = sys._getframe(1)
        if caller.f_code.co_name == "_set_replacement" and getattr(getattr(expr, "rhs", None), "is_Integer", False):
            frames = [
                frame for frame, _ in traceback.walk_stack(caller) if frame.f_code.co_name == "__torch_function__"
            ]
            notify(getattr(frames[-1].f_locals.get("func"), "__name__", "python") if frames else "python")
        return original(self, expr)

    symbolic_shapes.ShapeEnv._add_target_expr = _add_target_expr
