"""Lets the processes of one run share the work of the toolchain. None of it holds anything of a compiled graph."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import os
import re
import shutil
import sys
import time
from typing import Any

SLOW_PROBE_SECONDS = 30  # Inductor takes a probe that times out for a missing instruction set


def share_probes(cpu_vec_isa: Any, folder: str) -> None:
    """Inductor keeps the library that probes an instruction set, but takes seconds to load it in a child process."""
    probe = getattr(cpu_vec_isa.VecISA, "check_build", None)

    def check_build(self: Any, code: str) -> bool:
        asked = sys.executable, cpu_vec_isa.config.cpp.cxx, self.build_arch_flags(), self.build_macro(), code
        file = os.path.join(folder, hashlib.sha256(repr(asked).encode()).hexdigest())
        for found in (True, False):
            if os.path.exists(f"{file}.{found}"):
                return found
        started = time.monotonic()
        found = bool(probe(self, code))  # type: ignore[misc]
        if found or time.monotonic() - started < SLOW_PROBE_SECONDS:
            with contextlib.suppress(OSError):
                os.close(os.open(f"{file}.{found}", os.O_CREAT, 0o600))
        return found

    if probe:
        cpu_vec_isa.VecISA.check_build = check_build


def share_libraries(folder: str) -> None:
    """As ccache would. Inductor names a library by a hash of its source and of the command that builds it."""
    builder: Any = getattr(sys.modules.get("torch._inductor.cpp_builder"), "CppBuilder", None)
    if builder is None:
        return
    original = builder.build

    def build(self: Any) -> Any:
        library = self.get_target_file_path()
        kept = os.path.join(folder, os.path.basename(library))
        if not re.fullmatch(r"c\w{51}(\.main)?\.so", os.path.basename(library)):
            return original(self)
        with contextlib.suppress(OSError):
            return shutil.copyfile(kept, library)
        result = original(self)
        with contextlib.suppress(OSError):
            os.replace(shutil.copyfile(library, f"{kept}.{os.getpid()}"), kept)
        return result

    builder.build = build


def hash_sources() -> None:
    """The hashes of all of PyTorch and Triton that go into cache keys, which a process computes once."""
    for module, name in (("torch._inductor.codecache", "torch_key"), ("triton.runtime.cache", "triton_key")):
        with contextlib.suppress(Exception):
            getattr(importlib.import_module(module), name)()
