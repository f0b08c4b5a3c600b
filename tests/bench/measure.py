"""Runs a command from cold compile caches, and measures its whole process tree."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

MEGABYTE = 1 << 20


@dataclass
class Measurement:
    status: int
    output: str
    seconds: float
    megabytes: int
    capped: bool


def tree_of(process):
    with contextlib.suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def proportional_bytes(processes):
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def measure(command, folder, cap=3600, **variables):
    """Only Inductor's precompiled headers, which lie apart from its cache, are kept from one command to the next."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as output:
        caches = {name: f"{cache}/{name}" for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "XDG_CACHE_HOME")}
        started, peak, capped = time.monotonic(), 0, False
        process = psutil.Popen(
            list(map(str, command)),
            cwd=folder,
            env={**os.environ, **caches, **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        status = None
        while status is None:
            try:
                status = process.wait(1)
            except psutil.TimeoutExpired:
                tree = tree_of(process)
                peak = max(peak, proportional_bytes(tree))
                capped = time.monotonic() - started > cap
                for member in tree if capped else ():
                    with contextlib.suppress(psutil.Error):
                        member.send_signal(signal.SIGKILL)
        seconds = time.monotonic() - started
        output.seek(0)
        return Measurement(int(status), output.read().decode(errors="replace"), seconds, peak // MEGABYTE, capped)


def bytes_in(folder):
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
