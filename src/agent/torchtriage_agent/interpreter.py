"""What it takes to start another interpreter like this one."""

from __future__ import annotations

import contextlib
import getpass
import json
import os
import re
import sys
from typing import Any

# The variables that the compiler and the libraries under it read. They can end up in a repro, so a prefix that a
# user's own variables might have, such as FX_, is not taken whole.
SETTING = re.compile(
    r"_?TORCH|PYTORCH|TRITON|INDUCTOR|AOT_?INDUCTOR_|AOTI_|CUTLASS_|CUBLAS(LT)?_WORKSPACE_|"
    r"(CXX|CC|CUDA_(HOME|VISIBLE_DEVICES|LAUNCH_BLOCKING)|ATEN_CPU_CAPABILITY|NVIDIA_TF32_OVERRIDE|CPP_FAKETENSOR|"
    r"TENSORIFY_PYTHON_SCALARS|UNSAFE_SKIP_FSDP_MODULE_GUARDS|PTXAS_OPTIONS|DISABLE_PTXAS_OPT|FAKE_ALLOW_META|"
    r"FX_PATCH_GETITEM|AOT_PARTITIONER_DEBUG|PARTITIONER_MEMORY_BUDGET_PARETO|ENABLE_XPU_MM_TEMPLATES|"
    r"ENABLE_(\w+_)?(TMA|TEMPLATE_AUTOWS)(_\w+)?|(ONEDNN|DNNL)_(MAX_CPU_ISA|DEFAULT_FPMATH_MODE))$"
)
SEARCH_PATH = re.compile(r"(PATH|PYTHONPATH|LD_LIBRARY_PATH|LD_PRELOAD|CONDA_PREFIX|VIRTUAL_ENV)$")


def describe() -> dict[str, Any]:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid_{os.getuid()}"
    environment = {k: v for k, v in os.environ.items() if SETTING.match(k) or SEARCH_PATH.match(k)}
    agent = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    entries = [os.path.abspath(entry) for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry]
    environment["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if entry != agent)
    headers = os.path.join(os.environ.get("TMPDIR") or "/tmp", "torchinductor_" + user, "precompiled_headers")
    return {"python": sys.executable, "environment": environment, "headers": headers}


def announce(folder: str) -> None:
    """Lets a worker import torch while this process does. The first process to say so decides."""
    with contextlib.suppress(OSError), open(os.path.join(folder, "interpreter.json"), "x") as file:
        json.dump(describe(), file)
