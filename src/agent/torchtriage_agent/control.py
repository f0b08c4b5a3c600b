"""Sets up a run without compilation, for what TORCHDYNAMO_DISABLE=1 does not cover."""

from __future__ import annotations

import functools
import importlib
import os
import runpy
import sys
from typing import Any, Callable

import torch

from . import compat


class EndedByTorchtriage(SystemExit):
    """The run has got past what it was to show."""


class EagerProgram:
    """Stands in for an exported program. Whatever else is asked of it raises, since eager code has no such thing."""

    def __init__(self, module: Any, example_inputs: Any) -> None:
        self.eager, self.example_inputs = module, example_inputs

    def module(self, **_options: Any) -> Any:
        return self.eager

    def run_decompositions(self, *_args: Any, **_options: Any) -> EagerProgram:
        return self


class _Plan:
    """`notify` counts a call and returns its number. The run ends at the export with the number `first`."""

    def __init__(self) -> None:
        self.notify: Callable[[], int] = lambda: 0
        self.first = sys.maxsize
        self.export = torch.export.export


_plan = _Plan()


def _stop_at_export() -> None:
    original = torch.export.export

    @functools.wraps(original)
    def export(mod: Any, args: Any = (), kwargs: Any = None, **options: Any) -> Any:
        if _plan.notify() < _plan.first:
            with compat.as_one_call():
                return original(mod, args, kwargs, **options)
        mod(*args, **(kwargs or {}))
        raise EndedByTorchtriage(0)

    torch.export.export = export


def onnx_inputs(args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The exporter also takes one bare input, and keywords as a dict at the end."""
    args = tuple(args) if isinstance(args, (tuple, list)) else (args,)
    return (args[:-1], args[-1]) if not kwargs and args and isinstance(args[-1], dict) else (args, kwargs or {})


def stop_at_onnx(onnx: Any) -> None:
    """Whichever exporter it uses, an export to ONNX counts as one call, and has no result that eager code could use."""
    original = onnx.export

    @functools.wraps(original)
    def export(model: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
        exported = isinstance(model, torch.export.ExportedProgram)
        if _plan.notify() < _plan.first:
            watched, torch.export.export = torch.export.export, _plan.export
            try:
                with compat.as_one_call():
                    if isinstance(model, EagerProgram):
                        args, options["kwargs"] = model.example_inputs
                        model = model.eager
                    return original(model, args, *rest, **options)
            finally:
                torch.export.export = watched
        inputs, keywords = model.example_inputs if exported else onnx_inputs(args, options.get("kwargs"))
        (model.module() if exported else model)(*inputs, **keywords)
        raise EndedByTorchtriage(0)

    onnx.export = export


def _keep_exports_eager(notify: Callable[[], int]) -> None:
    """A module stays itself through exporting, AOTInductor, saving and loading."""
    saved: dict[str, EagerProgram] = {}

    def export(mod: Any, args: Any = (), kwargs: Any = None, **_options: Any) -> EagerProgram:
        notify()
        return EagerProgram(mod, (args, kwargs or {}))

    def save(program: EagerProgram, path: Any, **_options: Any) -> None:
        saved[str(path)] = program

    def load(path: Any, *_args: Any, **_options: Any) -> EagerProgram:
        if str(path) not in saved:
            raise RuntimeError(f"{path} was exported before this run, which cannot be undone")
        return saved[str(path)]

    def package(program: EagerProgram, *_args: Any, package_path: Any = None, **_options: Any) -> Any:
        path = package_path or f"model{len(saved)}.pt2"
        save(program, path)
        return path

    torch.export.export, torch.export.save, torch.export.load = export, save, load
    vars(importlib.import_module("torch._inductor")).update(
        aoti_compile_and_package=package, aoti_load_package=lambda *args, **options: load(*args, **options).module()
    )


def end_after(last_call: int) -> Callable[[], bool]:
    """Ends the run as the compiled call after that one begins, unless it is 0. Returns a test for whether it has."""
    calls = 0

    def count() -> None:
        nonlocal calls
        calls += 1
        if 0 < last_call < calls:
            raise EndedByTorchtriage(0)

    compat.on_uncompiled_call(compat.eval_frame(), count)
    return lambda: 0 < last_call < calls


def install(notify: Callable[[], int] = lambda: 0) -> None:
    """docs/protocol.md lists the values of TORCHTRIAGE_CONTROL. `notify` counts a call, and returns its number."""
    if "TORCHTRIAGE_CONTROL" not in os.environ:
        return
    kind, _, first = os.environ["TORCHTRIAGE_CONTROL"].partition(" ")
    _plan.notify, _plan.first = notify, int(first) if kind == "export" else sys.maxsize
    if kind == "exported":
        _keep_exports_eager(notify)
    else:
        # An export counts as a call in any case, as it did in the first run.
        _stop_at_export()
    if kind == "gradients":
        from .gradients import Tracker

        Tracker().__enter__()


def install_in_trial() -> None:
    """A trial has no hooks that would wait for the exporter to be imported."""
    install()
    with open("repro.py", encoding="utf-8") as file:
        if "TORCHTRIAGE_CONTROL" in os.environ and "onnx" in file.read():
            stop_at_onnx(importlib.import_module("torch.onnx"))


def main() -> None:
    install_in_trial()
    runpy.run_path("repro.py", run_name="__main__")
