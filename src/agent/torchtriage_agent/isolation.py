"""Runs the program's graphs eagerly but for one, or for one of its outputs, to see what the program then does."""

from __future__ import annotations

import json
import os
from typing import Any, Callable

import torch

from . import compat_checks
from .shadows import Moment, Replay

Function = Callable[..., Any]

_ONLY = json.loads(os.environ.get("TORCHTRIAGE_ONLY", "null"))


def is_left_out(function: str) -> bool:
    return _ONLY is not None and _ONLY.get("function") != function


def output_of(function: str) -> int | None:
    """The one output of this function's graph that is taken from compiled code. None for all."""
    return None if _ONLY is None or is_left_out(function) else _ONLY.get("output")


def compile_graph(output: Any, module: torch.fx.GraphModule, compile_it: Callable[[], Function]) -> Function:
    function, eager = compat_checks.place_of(output), compat_checks.copy_graph(module).forward
    if is_left_out(function):
        return eager
    index, compiled = output_of(function), compile_it()
    return compiled if index is None else _with_one_output(index, compiled, eager)


def _with_one_output(index: int, compiled: Function, eager: Function) -> Function:
    def run(*arguments: Any) -> Any:
        theirs = Replay(arguments, Moment()).run(compiled, backward=False).outputs
        outputs = eager(*arguments)
        # Another graph of the same function may have fewer.
        if index < len(outputs) and torch.is_tensor(outputs[index]):
            outputs[index].data.copy_(theirs[index].detach())
        return outputs

    return run
