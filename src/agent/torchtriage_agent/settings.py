"""The global state that a compilation depends on, as Python source that restores it."""

from __future__ import annotations

import contextlib
import operator
import sys
from typing import Any, Iterator

import torch

from . import backends, compat
from .names import Names

# Below `torch`: each setter with its getter, then the attributes. A release that lacks one has no such setting.
SETTERS = {
    "set_default_dtype": "get_default_dtype",
    "set_default_device": "get_default_device",
    "set_float32_matmul_precision": "get_float32_matmul_precision",
    "set_num_threads": "get_num_threads",
    "backends.cuda.allow_fp16_bf16_reduction_math_sdp": "backends.cuda.fp16_bf16_reduction_math_sdp_allowed",
    "backends.cuda.enable_cudnn_sdp": "backends.cuda.cudnn_sdp_enabled",
    "backends.cuda.enable_flash_sdp": "backends.cuda.flash_sdp_enabled",
    "backends.cuda.enable_math_sdp": "backends.cuda.math_sdp_enabled",
    "backends.cuda.enable_mem_efficient_sdp": "backends.cuda.mem_efficient_sdp_enabled",
    "backends.mha.set_fastpath_enabled": "backends.mha.get_fastpath_enabled",
}
ATTRIBUTES = {
    "backends": "fp32_precision",
    "backends.cuda.matmul": "allow_tf32 fp32_precision allow_fp16_accumulation",
    "backends.cudnn": "enabled allow_tf32 fp32_precision benchmark deterministic depthwise_kernel",
    "backends.cudnn.conv": "fp32_precision",
    "backends.cudnn.rnn": "fp32_precision",
    "backends.mkldnn": "enabled deterministic",
    "backends.mkldnn.conv": "fp32_precision",
    "backends.mkldnn.matmul": "fp32_precision",
    "backends.mkldnn.rnn": "fp32_precision",
    "backends.opt_einsum": "enabled",
    "utils.deterministic": "fill_uninitialized_memory",
}
LIBRARIES = ("preferred_blas_library", "preferred_linalg_library")
REDUCTIONS = ("allow_fp16_reduced_precision_reduction", "allow_bf16_reduced_precision_reduction")


def source_of(value: Any, names: Names) -> str | None:
    try:
        return names.of(value)
    except Exception:  # looking at one of the user's objects can run any code of theirs
        return None


def _assignments() -> Iterator[tuple[str, Any]]:
    yield from compat.config_values()
    for path in (f"{owner}.{name}" for owner, names in ATTRIBUTES.items() for name in names.split()):
        # An old switch raises once a newer one has been set to something that it cannot express.
        with contextlib.suppress(AttributeError, RuntimeError):
            yield "torch." + path, operator.attrgetter(path)(torch)
    matmul = torch.backends.cuda.matmul
    for name in REDUCTIONS:
        allowed, splits = getattr(matmul, name), getattr(matmul, name + "_split_k", True)
        yield "torch.backends.cuda.matmul." + name, allowed if splits else (allowed, False)


def _calls() -> Iterator[tuple[str, str | None]]:
    """Each setter with its arguments."""
    for setter, getter in SETTERS.items():
        with contextlib.suppress(AttributeError, RuntimeError):
            yield setter, Names().of(operator.attrgetter(getter)(torch)())
    # On ROCm, asking for these can start the GPU, which a process that will fork must not do.
    for name in () if torch.version.hip else LIBRARIES:
        with contextlib.suppress(AttributeError, RuntimeError):
            yield "backends.cuda." + name, f'"{getattr(torch.backends.cuda, name)().name.lower()}"'
    warn_only = ", warn_only=True" * torch.is_deterministic_algorithms_warn_only_enabled()
    yield "use_deterministic_algorithms", f"{torch.are_deterministic_algorithms_enabled()}{warn_only}"
    check_nan = "" if torch.is_anomaly_check_nan_enabled() else ", check_nan=False"
    yield "autograd.set_detect_anomaly", f"{torch.is_anomaly_enabled()}{check_nan}"
    # It has no getter, but it sets a flag of the processor that Python's own floats obey too.
    yield "set_flush_denormal", str(sys.float_info.min / 2 == 0)
    if hasattr(torch.compiler, "set_stance"):
        stance, skips_guards = compat.stance()
        # One that compiles only the second call would keep a repro, which makes one call, from compiling at all.
        delays = stance.endswith("_then_compile")
        yield "compiler.set_stance", None if delays else f'"{stance}"' + ", skip_guard_eval_unsafe=True" * skips_guards


def statements(names: Names) -> dict[str, str | None]:
    """A statement for every setting, changed or not: torchtriage compares them with a fresh interpreter's."""
    sources = {key: source_of(value, names) for key, value in _assignments()}
    found = {key: source and f"{key} = {source}" for key, source in sources.items()}
    for setter, arguments in _calls():
        found["torch." + setter] = arguments and f"torch.{setter}({arguments})"
    return {**found, **compat.attention_order()}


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


def option_source(value: Any, names: Names) -> Any:
    return (
        {k: option_source(v, names) for k, v in value.items()} if isinstance(value, dict) else source_of(value, names)
    )


def backend_source(backend: Any, names: Names) -> str | None:
    try:
        return backends.registered(backend, names) if isinstance(backend, str) else names.of(backend)
    except Exception:
        return None


def compile_options(request: compat.Request, names: Names) -> dict[str, Any]:
    """The arguments of torch.compile, as source. One that no source can recreate is null."""
    backend, arguments = compat.backend_of(request)
    return {"backend": backend_source(backend, names), **option_source(arguments, names)}
