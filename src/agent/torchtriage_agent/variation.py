"""Changes how a repro is compiled. `explain` puts calls of these functions before its first line of PyTorch."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import torch

from . import compat_bisector


def override(**overrides: Any) -> None:
    original = torch.compile

    def compile(*args: Any, **kwargs: Any) -> Any:
        # Only Inductor takes these two, and never both.
        if overrides.get("backend", "inductor") != "inductor":
            kwargs = {name: value for name, value in kwargs.items() if name not in ("mode", "options")}
        elif "mode" in overrides:
            options = {**compat_bisector.options_of(overrides["mode"]), **(kwargs.get("options") or {})}
            return original(*args, **{**kwargs, "backend": "inductor", "mode": None, "options": options})
        return original(*args, **{**kwargs, **overrides})

    torch.compile = compile


def _tell(value: Any) -> None:
    print("\ntorchtriage bisector:", json.dumps(value), file=sys.stderr, flush=True)


def list_subsystems(backend: str) -> None:
    for subsystem in compat_bisector.subsystems(backend):
        _tell(subsystem)


def bisect(backend: str, subsystem: str, enabled: int) -> None:
    """Lets the subsystem be applied this many times, and prints what each application is."""
    os.environ.update(TORCH_BISECT_BACKEND=backend, TORCH_BISECT_SUBSYSTEM=subsystem, TORCH_BISECT_MAX=str(enabled - 1))
    compat_bisector.enable(backend, subsystem, _tell)
