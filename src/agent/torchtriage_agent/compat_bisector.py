"""PyTorch's private interfaces that only `explain` needs. The compiler bisector is there from 2.6 on."""

from __future__ import annotations

import importlib
from typing import Any, Callable


def _module() -> Any:
    return importlib.import_module("torch._inductor.compiler_bisector")


def options_of(mode: str) -> dict[str, Any]:
    return importlib.import_module("torch._inductor").list_mode_options(mode)


def subsystems(backend: str) -> list[dict[str, Any]]:
    module = _module()
    return [
        {"name": one.name, "repeats": isinstance(one, module.BisectSubsystem)}
        for one in module.BACKENDS.get(backend, ())
    ]


def enable(backend: str, name: str, notify: Callable[[str], None]) -> None:
    """Makes the bisector obey its environment variables."""
    module = _module()
    bisector = module.CompilerBisector
    module.get_env_val.cache_clear()
    bisector.bisection_enabled = True
    bisector.update_run_state(backend, bisector.get_subsystem_object(backend, name), "test_disable")
    original = bisector.disable_subsystem

    def disable_subsystem(asked_backend: str, asked_name: str, debug_info: Callable[[], str] | None = None) -> Any:
        if (asked_backend, asked_name) == (backend, name):
            notify(debug_info() if debug_info else "")
        return original(asked_backend, asked_name, debug_info)

    bisector.disable_subsystem = staticmethod(disable_subsystem)
