"""Installs the hooks of the table. One that this PyTorch has no place for is reported, and the program runs on."""

from __future__ import annotations

import importlib.machinery
import inspect
import operator
import os
from types import ModuleType

import torch

from . import hooks, journal
from .compat_hooks import Hook


class MissingHook(Exception):
    pass


def step_of(hook: Hook) -> str:
    return "hooking " + hook.purpose


def _has(module: ModuleType, need: str) -> bool:
    path, _, word = need.partition(":")
    try:
        found = operator.attrgetter(path)(module)
        return not word or word in inspect.signature(found).parameters or word in found.__code__.co_names
    except AttributeError:
        return False


def install(hook: Hook, module: ModuleType) -> None:
    with journal.never_failing(step_of(hook)):
        for need in hook.needs:
            if not any(_has(module, alternative) for alternative in need.split("|")):
                raise MissingHook(f"{hook.module} has no {need.replace('|', ' or ')} in torch {torch.__version__}")
        if hook.installer:
            getattr(hooks, hook.installer)(module)


def report(hook: Hook, problem: str) -> None:
    with journal.never_failing(step_of(hook)):
        raise MissingHook(f"{hook.module} {problem}")


def report_moved_modules(wanted: list[Hook]) -> None:
    """A module that has been renamed is never imported, so nothing else would tell that its hook is missing."""
    for hook in wanted:
        folders = [os.path.join(root, *hook.module.split(".")[1:-1]) for root in torch.__path__]
        if "." in hook.module and not importlib.machinery.PathFinder.find_spec(hook.module, folders):
            report(hook, f"is not in torch {torch.__version__}")
