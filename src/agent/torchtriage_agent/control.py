"""Sets up a run without compilation, for what TORCHDYNAMO_DISABLE=1 does not cover."""

from __future__ import annotations

import importlib
import os
import runpy
import sys
from typing import Any, Callable

import torch


class Finished(SystemExit):
    """The run has got past what it was to show."""


class EagerProgram:
    """Stands in for an exported program. Whatever else is asked of it raises, since eager code has no such thing."""

    def __init__(self, module: Any) -> None:
        self.eager = module

    def module(self, **_options: Any) -> Any:
        return self.eager

    def run_decompositions(self, *_args: Any, **_options: Any) -> EagerProgram:
        return self


def _stop_at_export(notify: Callable[[], int], first: int) -> None:
    original = torch.export.export

    def export(mod: Any, args: Any = (), kwargs: Any = None, **options: Any) -> Any:
        if notify() < first:
            return original(mod, args, kwargs, **options)
        mod(*args, **(kwargs or {}))
        raise Finished(0)

    torch.export.export = export


def _keep_exports_eager(notify: Callable[[], int]) -> None:
    """A module stays itself through exporting, AOTInductor, saving and loading."""
    saved: dict[str, EagerProgram] = {}

    def export(mod: Any, *_args: Any, **_options: Any) -> EagerProgram:
        notify()
        return EagerProgram(mod)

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


def install(notify: Callable[[], int] = lambda: 0) -> None:
    """docs/protocol.md lists the values of TORCHTRIAGE_CONTROL. `notify` counts a call, and returns its number."""
    if "TORCHTRIAGE_CONTROL" not in os.environ:
        return
    kind, _, first = os.environ["TORCHTRIAGE_CONTROL"].partition(" ")
    if kind == "exported":
        _keep_exports_eager(notify)
    else:
        # An export counts as a call in any case, as it did in the first run.
        _stop_at_export(notify, int(first) if kind == "export" else sys.maxsize)
    if kind == "gradients":
        from .gradients import Tracker

        Tracker().__enter__()


def main() -> None:
    install()
    runpy.run_path("repro.py", run_name="__main__")
