"""Sets up a run without compilation, for what TORCHDYNAMO_DISABLE=1 does not cover."""

from __future__ import annotations

import os
import runpy
from typing import Any, Callable

import torch


class Finished(SystemExit):
    """The run has got past what it was to show."""


def install(notify: Callable[[], int] = lambda: 0) -> None:
    """TORCHTRIAGE_CONTROL is `gradients`, or `export N`: from call N on, an export only runs its module."""
    kind, _, last = os.environ.get("TORCHTRIAGE_CONTROL", "").partition(" ")
    if kind == "gradients":
        from .gradients import Tracker

        Tracker().__enter__()
    elif kind == "export":
        original = torch.export.export

        def export(mod: Any, args: Any = (), kwargs: Any = None, **options: Any) -> Any:
            if notify() < int(last):
                return original(mod, args, kwargs, **options)
            mod(*args, **(kwargs or {}))
            raise Finished(0)

        torch.export.export = export


def main() -> None:
    install()
    runpy.run_path("repro.py", run_name="__main__")
