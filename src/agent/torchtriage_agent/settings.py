"""The global state that a compilation depends on, as Python source that restores it."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from . import compat
from .names import Names, Unnameable


def statements(names: Names) -> dict[str, str | None]:
    """A statement for every setting, changed or not: torchtriage compares them with a fresh interpreter's."""
    found: dict[str, str | None] = {}
    for key, value in compat.config_values():
        found[key] = None
        with contextlib.suppress(Unnameable):
            found[key] = f"{key} = {names.of(value)}"
    calls = {
        "torch.set_default_dtype": torch.get_default_dtype,
        "torch.set_float32_matmul_precision": torch.get_float32_matmul_precision,
        "torch.set_num_threads": torch.get_num_threads,
        "torch.use_deterministic_algorithms": torch.are_deterministic_algorithms_enabled,
        "torch.autograd.set_detect_anomaly": torch.is_anomaly_enabled,
        "torch.set_default_device": torch.get_default_device,
        "torch.backends.cuda.enable_flash_sdp": torch.backends.cuda.flash_sdp_enabled,
        "torch.backends.cuda.enable_math_sdp": torch.backends.cuda.math_sdp_enabled,
        "torch.backends.cuda.enable_mem_efficient_sdp": torch.backends.cuda.mem_efficient_sdp_enabled,
    }
    for setter, getter in calls.items():
        with contextlib.suppress(RuntimeError):
            found[setter] = f"{setter}({names.of(getter())})"
    for backend, flag in (("mkldnn", "enabled"), ("cudnn", "enabled"), ("cudnn", "allow_tf32")):
        key = f"torch.backends.{backend}.{flag}"
        with contextlib.suppress(RuntimeError):
            found[key] = f"{key} = {getattr(getattr(torch.backends, backend), flag)}"
    return found


def contexts() -> list[str]:
    found = []
    if torch.is_inference_mode_enabled():
        found.append("torch.inference_mode()")
    elif not torch.is_grad_enabled():
        found.append("torch.no_grad()")
    for device in ("cpu", "cuda"):
        if torch.is_autocast_enabled(device):
            found.append(f'torch.autocast("{device}", dtype={torch.get_autocast_dtype(device)})')
    return found


def compile_options(compiler: Any, fullgraph: bool, names: Names) -> dict[str, Any]:
    """The arguments of torch.compile, as source. One that no source can recreate is null."""

    def name(value: Any) -> Any:
        try:
            return {k: name(v) for k, v in value.items()} if isinstance(value, dict) else names.of(value)
        except Unnameable:
            return None

    backend, arguments = compat.backend_of(compiler, fullgraph)
    return {key: name(value) for key, value in {"backend": backend, **arguments}.items()}
