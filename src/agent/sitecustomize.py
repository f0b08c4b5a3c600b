"""Starts the agent in every interpreter of the target, then runs the `sitecustomize` that this one hides."""

import importlib.machinery
import importlib.util
import os
import sys


def _start() -> None:
    if sys.version_info >= (3, 8):  # noqa: UP036 - any interpreter that the target starts comes through here
        from torchtriage_agent import boot

        boot.install()
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


_start()
