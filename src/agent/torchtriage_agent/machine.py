"""Prints what `torchtriage doctor` wants to know of this interpreter, one JSON object a line."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import platform
import traceback

from .compat_hooks import HOOKS


def versions() -> str:
    from torch.utils import collect_env

    return collect_env.get_pretty_env_info()


def _troubles(compiled: bool) -> list[dict[str, str]]:
    """What went wrong in the agent, which has been watching this process."""
    from . import installing, journal

    for hook in HOOKS:
        with contextlib.suppress(ModuleNotFoundError):  # the agent reports it
            importlib.import_module(hook.module)
    with open(os.path.join(journal.current().folder, "events.jsonl")) as file:
        events = [json.loads(line) for line in file]
    troubles = {e["step"]: e["traceback"].splitlines()[-1] for e in events if e["event"] == "trouble"}
    for hook in HOOKS if compiled else ():
        if hook.event and not any(event["event"] == hook.event for event in events):
            troubles.setdefault(installing.step_of(hook), f"a compilation went past {hook.module} unseen")
    return [{"step": step, "error": error.rpartition("MissingHook: ")[2]} for step, error in troubles.items()]


def main() -> None:
    print(json.dumps({"python": platform.python_version()}), flush=True)
    import torch

    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    print(json.dumps({"torch": str(torch.__version__), "gpus": gpus}), flush=True)
    compiled = False
    for device in ["cpu"] + ["cuda"] * bool(gpus):
        try:
            torch.compile(lambda x: x + 1)(torch.ones(2, device=device))
            print(json.dumps({device: ""}), flush=True)
            compiled = True
        except Exception:
            print(json.dumps({device: traceback.format_exc()}), flush=True)
    print(json.dumps({"hooks": len(HOOKS), "troubles": _troubles(compiled)}), flush=True)
