"""Hooks PyTorch's modules as they are imported. A process that never imports them pays for nothing else."""

from __future__ import annotations

import atexit
import gc
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# Module of PyTorch -> function of `hooks` that patches it.
HOOKS = {
    "torch": "watch_torch",
    "torch._dynamo.convert_frame": "watch_frames",
    "torch._dynamo.repro.after_aot": "run_instead_of_minifying",
    "torch._dynamo.repro.after_dynamo": "run_instead_of_minifying",
    "torch._dynamo.eval_frame": "watch_calls",
    "torch._dynamo.variables.functions": "watch_constants",
    "torch._dynamo.output_graph": "watch_graphs",
    "torch._inductor.compile_fx": "watch_aten_graphs",
    "torch._inductor.codegen.wrapper": "watch_kernels",
}
TEST_RUNNER, PROBES = "_pytest.runner", "torch._inductor.cpu_vec_isa"
# The garbage collector finds nothing in these imports, and takes a third of their time.
LARGE = ("torch", "torch._dynamo", "torch._inductor.compile_fx")


class PatchingFinder:
    def __init__(self, folder: str, throwaway: bool) -> None:
        self.folder, self.throwaway = folder, throwaway
        self.finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "torch" and self.folder:
            from . import interpreter

            interpreter.announce(self.folder)
        hook = HOOKS.get(name) if self.folder else None
        runs_tests = name == TEST_RUNNER and bool(self.folder)
        probes = os.environ.get("TORCHTRIAGE_PROBES", "") if name == PROBES else ""
        if not (hook or runs_tests or probes or name in LARGE) or name in self.finding:
            return None
        self.finding.add(name)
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

                compat_toolchain.share_probes(module, probes)
            if runs_tests:
                from . import pytest_ids

                pytest_ids.install(module)
            if hook:
                from . import hooks, journal

                with journal.never_failing("hooking " + name):
                    getattr(hooks, hook)(module)

        loader.exec_module = execute_and_patch
        return spec


def install() -> None:
    """In a throwaway process, which is any but the user's own run, no garbage is worth collecting at the end."""
    folder, throwaway = os.environ.get("TORCHTRIAGE_CAPTURE", ""), "TORCHTRIAGE_THROWAWAY" in os.environ
    if folder:
        try:
            os.close(os.open(os.path.join(folder, "loaded"), os.O_CREAT, 0o600))
        except OSError:
            return
    if folder and "TORCHTRIAGE_WRITTEN" in os.environ:
        from . import reads

        reads.install(folder)
    if throwaway:
        atexit.register(gc.freeze)
    if folder or throwaway:
        sys.meta_path.insert(0, PatchingFinder(folder, throwaway))
