"""Prints what `torchtriage doctor` wants to know of this interpreter, one JSON object a line."""

from __future__ import annotations

import json
import platform
import traceback


def versions() -> str:
    from torch.utils import collect_env

    return collect_env.get_pretty_env_info()


def main() -> None:
    print(json.dumps({"python": platform.python_version()}), flush=True)
    import torch

    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    print(json.dumps({"torch": str(torch.__version__), "gpus": gpus}), flush=True)
    for device in ["cpu"] + ["cuda"] * bool(gpus):
        try:
            torch.compile(lambda x: x + 1)(torch.ones(2, device=device))
            print(json.dumps({device: ""}), flush=True)
        except Exception:
            print(json.dumps({device: traceback.format_exc()}), flush=True)
