"""Ways for a trial to spend less time on building Inductor's C++ kernels."""

from __future__ import annotations

import concurrent.futures
import functools
import os
import sys
from typing import Any, Callable, Sequence

Kernel = Callable[..., Any]


def _load_with(load: Callable[..., Kernel]) -> None:
    """Gives `load` the place of the step that builds a kernel and waits for it."""
    cache: Any = getattr(sys.modules.get("torch._inductor.codecache"), "CppPythonBindingsCodeCache", None)
    original = getattr(getattr(cache, "load_pybinding", None), "__func__", None)
    if original is None:
        return

    def load_pybinding(cls: Any, *args: Any, **kwargs: Any) -> Any:
        # A subclass builds the code that calls the kernels.
        return (load if cls is cache else original)(cls, *args, **kwargs)

    cache.load_pybinding = classmethod(load_pybinding)


def skip() -> None:
    """Each kernel only writes zeros, which later ops can take even as indices. AOTInductor builds one library for a
    whole model, so there the run ends."""
    ahead_of_time: Any = getattr(sys.modules.get("torch._inductor.codecache"), "AotCodeCompiler", None)
    if ahead_of_time is not None:
        ahead_of_time.compile = lambda *args, **kwargs: os._exit(0)

    def load(_: Any, types: Sequence[str], *args: Any, **kwargs: Any) -> Kernel:
        def kernel(*arguments: Any) -> None:
            for kind, argument in zip(types, arguments):
                if kind.endswith("*") and not kind.startswith("const"):
                    argument.data.zero_()

        return kernel

    _load_with(load)


def build_at_once(threads: int) -> None:
    """A kernel is built in the background, and waited for when it is first called."""
    pool = concurrent.futures.ThreadPoolExecutor(threads)

    def load(cache: Any, *args: Any, **kwargs: Any) -> Kernel:
        built = functools.lru_cache(maxsize=None)(cache.load_pybinding_async(*args, submit_fn=pool.submit, **kwargs))
        return lambda *arguments: built()(*arguments)

    _load_with(load)
