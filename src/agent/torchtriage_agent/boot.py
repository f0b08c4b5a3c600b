"""Hooks PyTorch's modules as they are imported. A process that never imports them pays for nothing else."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib.util
import os
import sys

from .compat_hooks import HASHES, HOOKS, Hook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

PROBES = "torch._inductor.cpu_vec_isa"
# Libraries that run the user's code and catch its errors, each with the agent's module that follows it.
RUNNERS = {"_pytest.runner": "pytest_ids", "IPython.core.interactiveshell": "cells"}
# The garbage collector finds nothing in these imports, and takes a third of their time.
LARGE = ("torch", "torch._dynamo", "torch._inductor.compile_fx")


class PatchingFinder:
    def __init__(self, folder: str, throwaway: bool) -> None:
        self.folder, self.throwaway = folder, throwaway
        self.finding: set[str] = set()
        self.found: set[str] = set()
        checking = "TORCHTRIAGE_CHECK" in os.environ
        self.hooks = [hook for hook in HOOKS if folder and (checking or not hook.only_for_checks)]

    def install_hooks(self, name: str, module: ModuleType) -> None:
        from . import installing

        for hook in self.hooks:
            if hook.module == name:
                installing.install(hook, module)
        if name == "torch._dynamo":
            installing.report_moved_modules(self.hooks)

    def bypassed(self) -> list[Hook]:
        """The hooks whose modules were imported without this finder. A mock that stands for one has no spec."""
        loaded = [hook for hook in self.hooks if hook.module in sys.modules and hook.module not in self.found]
        return [hook for hook in loaded if getattr(sys.modules[hook.module], "__spec__", None) is not None]

    def catch_up(self) -> None:
        """A .pth file may have imported torch before the agent started."""
        for name in dict.fromkeys(hook.module for hook in self.bypassed()):
            self.found.add(name)
            self.install_hooks(name, sys.modules[name])

    def report_bypassed(self) -> None:
        for hook in self.bypassed():
            from . import installing

            installing.report(hook, "was imported by an import hook that went ahead of the agent's")

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "torch" and self.folder:
            from . import interpreter

            interpreter.announce(self.folder)
        hooked = any(hook.module == name for hook in self.hooks)
        follower = RUNNERS.get(name) if self.folder else None
        probes = os.environ.get("TORCHTRIAGE_PROBES", "") if name == PROBES or name in HASHES else ""
        if not (hooked or follower or probes or name in LARGE) or name in self.finding:
            return None
        self.finding.add(name)
        self.found.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.finding.discard(name)
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            del loader.exec_module
            pause = name in LARGE and gc.isenabled()
            if pause:
                gc.disable()
            try:
                execute(module)
            finally:
                if pause and self.throwaway:
                    gc.freeze()
                if pause:
                    gc.enable()
            if probes:
                from . import compat_toolchain

                (compat_toolchain.share_probes if name == PROBES else compat_toolchain.share_hash)(module, probes)
            if follower:
                importlib.import_module("." + follower, __package__).install(module)
            if hooked:
                self.install_hooks(name, module)

        loader.exec_module = execute_and_patch
        return spec


def note_fatal_error(folder: str) -> None:
    """A program can die before it imports torch, or of a syntax error, which has no traceback. pytest leaves the errors
    that it catches in the same place, but those never got to the outermost frame."""
    error, trace = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    path = os.path.join(folder, "fatal")
    with contextlib.suppress(OSError):
        if error is not None and (trace is None or trace.tb_frame.f_back is None):
            with open(path, "w", encoding="utf-8") as file:
                file.write(type(error).__name__)
        elif "torch" in sys.modules:  # then the job went on, and what failed before was a helper
            os.remove(path)


def install() -> None:
    """In a throwaway process, which is any but the user's own run, no garbage is worth collecting at the end."""
    folder, throwaway = os.environ.get("TORCHTRIAGE_CAPTURE", ""), "TORCHTRIAGE_THROWAWAY" in os.environ
    if folder:
        try:
            os.close(os.open(os.path.join(folder, "loaded"), os.O_CREAT, 0o600))
        except OSError:
            return
        atexit.register(note_fatal_error, folder)
    if folder and "TORCHTRIAGE_WRITTEN" in os.environ:
        from . import reads

        reads.install(folder)
    if throwaway:
        atexit.register(gc.freeze)
        # Frozen objects can outlive the modules that their __del__ needs. Those errors are ours, not the program's.
        atexit.register(setattr, sys, "unraisablehook", id)
    if folder or throwaway:
        finder = PatchingFinder(folder, throwaway)
        sys.meta_path.insert(0, finder)
        finder.catch_up()
        atexit.register(finder.report_bypassed)
