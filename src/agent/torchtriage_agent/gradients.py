"""Follows an uncompiled run, to tell where a tensor that is asked for its gradient lost it."""

from __future__ import annotations

import itertools
import json
import linecache
import os
import sys
import traceback
from types import FrameType
from typing import Any, Iterator

import torch
from torch.utils.weak import WeakIdKeyDictionary

from . import compat
from .names import is_installed

MARK = "torchtriage gradient: "
LEAVE_TORCH = ("item", "tolist", "numpy", "__float__")
ENTER_TORCH = ("tensor", "as_tensor", "from_numpy")


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _reentrant_checkpoint() -> FrameType | None:
    """Its frame, if the code runs in one. It turns gradients off, and on again only for inputs that need one."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "torch.utils.checkpoint" and frame.f_code.co_name == "forward":
            return None if any(tensor.requires_grad for tensor in _tensors(frame.f_locals["args"])) else frame
    return None


def _users_line(innermost: FrameType | None = None) -> list[Any] | None:
    for frame, line in traceback.walk_stack(innermost or sys._getframe()):
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        if not module.startswith("torchtriage_agent") and not is_installed(module):
            return [code.co_filename, line, code.co_name, linecache.getline(code.co_filename, line).strip()]
    return None


class Tracker(torch.overrides.TorchFunctionMode):
    """Tags each tensor that would have had a gradient with the latest step that took it away."""

    def __init__(self) -> None:
        super().__init__()
        self.lost = WeakIdKeyDictionary()
        self.clock = itertools.count()
        self.switched_off: Any = None
        self.escaped: Any = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        inputs = list(_tensors((args, kwargs)))
        had_gradient = any(tensor.requires_grad for tensor in inputs)
        inherited = max((self.lost[tensor] for tensor in inputs if tensor in self.lost), default=None)
        if name in ("backward", "grad"):
            for root in _tensors(args[0]):
                if not root.requires_grad:
                    self._report(*self.lost.get(root, (0, "nothing", None))[1:])
        result = func(*args, **(kwargs or {}))

        if name == "_set_grad_enabled" and not args[0]:
            self.switched_off = _users_line()
        elif name in LEAVE_TORCH and (had_gradient or inherited):
            self.escaped = result, (next(self.clock), "detach", _users_line()) if had_gradient else inherited
        elif name in ENTER_TORCH and args and self.escaped and args[0] is self.escaped[0]:
            inherited = self.escaped[1]
        for output in _tensors(args[0] if name == "__set__" else result):
            if output.requires_grad:
                if not had_gradient and name != "__get__" and compat.in_call():
                    self._report("created", _users_line(), name)
            elif had_gradient and not name.endswith("_like") and not name.startswith("new_"):
                self.lost[output] = (next(self.clock), *self._cause(name, output))
            elif inherited:
                self.lost[output] = inherited
        return result

    def _cause(self, name: str, output: torch.Tensor) -> tuple[Any, ...]:
        if name in ("requires_grad_", "__set__"):
            return "frozen", _users_line()
        if not torch.is_grad_enabled():
            if caller := _reentrant_checkpoint():
                return "no_grad", _users_line(caller), "checkpoint"
            return "no_grad", _users_line() if torch.is_inference_mode_enabled() else self.switched_off
        return "detach" if output.is_floating_point() or output.is_complex() else "integer", _users_line()

    def _report(self, cause: str, line: Any, op: str = "") -> None:
        os.write(2, f"\n{MARK}{json.dumps({'cause': cause, 'line': line, 'op': op})}\n".encode())
