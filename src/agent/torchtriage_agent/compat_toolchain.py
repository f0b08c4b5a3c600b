"""Lets the processes of one run share the work of the toolchain. None of it holds anything of a compiled graph."""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from typing import Any

from .compat_hooks import HASHES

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


def _built_by_the_job(name: str, cache: str, since: float) -> str:
    """An older library could be the damaged cache entry that made the job fail. Inductor removes its working folder
    after a build, so a library that still has one may be half written."""
    library = os.path.join(cache, name[1:3], name)
    is_whole = not os.path.exists(library[: -len(".so")] + "_CxxBuild")
    return library if is_whole and os.path.getmtime(library) >= since else ""


def _link_quickly(builder: Any, folder: str) -> None:
    """A third of a small kernel's build goes into reading the symbols of PyTorch's libraries. The kernel only needs
    their names, since they are loaded before it, so the linker is shown empty ones."""
    empty = os.path.join(folder, "empty")
    if not os.path.isdir(empty):
        made = tempfile.mkdtemp(dir=folder)
        compiler = shlex.split(builder._compiler)
        subprocess.run([*compiler, "-shared", "-xc++", os.devnull, "-o", f"{made}/libtorch.so"], check=True)
        for name in ("libtorch_cpu.so", "libtorch_python.so"):
            shutil.copyfile(f"{made}/libtorch.so", f"{made}/{name}")
        os.rename(made, empty)
    flags = f" -L{shlex.quote(empty)} -Wl,--no-as-needed"
    command = builder.get_command_line().replace(builder._compiler, builder._compiler + flags, 1)
    builder.get_command_line = lambda: command


def share_libraries(folder: str, cache: str, since: float) -> None:
    """As ccache would. Inductor names a library by a hash of its source and of the command that builds it."""
    builder: Any = getattr(sys.modules.get("torch._inductor.cpp_builder"), "CppBuilder", None)
    if builder is None:
        return
    original = builder.build

    def build(self: Any) -> Any:
        library = self.get_target_file_path()
        name = os.path.basename(library)
        kept = os.path.join(folder, name)
        if not re.fullmatch(r"c\w{51}(\.main)?\.so", name):
            return original(self)
        with contextlib.suppress(OSError):
            return shutil.copyfile(kept, library)
        with contextlib.suppress(OSError):
            return shutil.copyfile(_built_by_the_job(name, cache, since), library)
        with contextlib.suppress(AttributeError, OSError, subprocess.SubprocessError):
            _link_quickly(self, folder)
        result = original(self)
        with contextlib.suppress(OSError):
            os.replace(shutil.copyfile(library, f"{kept}.{os.getpid()}"), kept)
        return result

    builder.build = build


def share_hash(module: Any, folder: str) -> None:
    """Otherwise each process reads all of PyTorch and Triton, only to get the same hash."""
    name = HASHES[module.__name__]
    compute = getattr(module, name, None)
    if compute is None:
        return
    file = os.path.join(folder, hashlib.sha256(os.fsencode(module.__file__)).hexdigest())

    @functools.wraps(compute)
    @functools.lru_cache(maxsize=None)
    def shared() -> Any:
        # The file is empty while another process writes it.
        with contextlib.suppress(OSError, SyntaxError), open(file, encoding="utf-8") as stored:
            return ast.literal_eval(stored.read())
        value = compute()
        with contextlib.suppress(OSError), open(file, "w", encoding="utf-8") as stored:
            stored.write(repr(value))
        return value

    setattr(module, name, shared)


def hash_sources() -> None:
    """A process computes them once, so a worker does it for all its children."""
    for module, name in HASHES.items():
        with contextlib.suppress(Exception):
            getattr(importlib.import_module(module), name)()
