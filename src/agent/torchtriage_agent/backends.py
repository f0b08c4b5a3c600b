"""Source for a backend that is not PyTorch's own and that the program named, so that a repro can name it too."""

from __future__ import annotations

from typing import Any

from . import compat
from .names import Names, is_installed


def _home(backend: Any) -> str:
    call = compat.as_call(backend)
    compiler = call[2].get("fw_compiler") if call else backend
    return str(getattr(compiler, "func", compiler).__module__)


def registered(name: str, names: Names) -> str:
    """The name, once the definitions hold what registers it. A backend in the user's project is carried over."""
    backend = compat.registered_backend(name)
    module = compat.module_of_entry_point(name) or _home(backend)
    if module.partition(".")[0] not in ("torch", "functorch"):
        importable = is_installed(module) or compat.module_of_entry_point(name)
        names.definitions[name + "#backend"] = (
            f"import {module}"
            if importable
            else f"torch._dynamo.register_backend({names.of(backend)}, name={names.of(name)})"
        )
    return names.of(name)
