"""Executes a notebook as `jupyter execute` does, and prints what its cells print. The file is only read."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import nbclient
import nbformat
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager


class Client(nbclient.NotebookClient):
    def output(self, outs: Any, msg: Any, *args: Any) -> Any:
        if msg["msg_type"] == "stream":
            stream = sys.stderr if msg["content"]["name"] == "stderr" else sys.stdout
            print(msg["content"]["text"], end="", file=stream, flush=True)
        elif msg["msg_type"] == "error":
            print(*msg["content"]["traceback"], sep="\n", file=sys.stderr, flush=True)
        return super().output(outs, msg, *args)


def main(path: str, kernel: str = "") -> int:
    """With `kernel`, the cells run in this interpreter, whichever kernel the notebook names."""
    with open(path, "rb") as file:
        notebook = nbformat.reads(json.dumps(json.load(file)), as_version=4)
    specs, name = KernelSpecManager(), notebook.metadata.get("kernelspec", {}).get("name", NATIVE_KERNEL_NAME)
    if not kernel and name not in specs.find_kernel_specs():
        print(f"torchtriage: there is no kernel {name!r} here, so the cells run in {sys.executable}", file=sys.stderr)
    if kernel or name not in specs.find_kernel_specs():
        specs, name = KernelSpecManager(kernel_dirs=[]), NATIVE_KERNEL_NAME
    manager = AsyncKernelManager(kernel_name=name, kernel_spec_manager=specs)
    folder = os.path.dirname(os.path.abspath(path))
    try:
        Client(notebook, km=manager, resources={"metadata": {"path": folder}}).execute(cleanup_kc=True)
    except nbclient.exceptions.CellExecutionError:
        return 1
    except nbclient.exceptions.DeadKernelError:
        print("torchtriage: the kernel died", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
