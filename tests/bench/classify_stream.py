#!/usr/bin/env python3
"""Pipes very large logs of several shapes through `torchtriage classify`, and reports CPU time and peak memory.

Each log ends in one real failure, which must be found. Exits 1 if a shape misses it or exceeds a limit.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys

SECONDS_PER_GB = 10
MEMORY_MB = 100
FAILURE = """
Traceback (most recent call last):
  File "/work/train.py", line 9, in <module>
    loss.backward()
RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn
"""


def progress(n: int) -> str:
    return f"step {n}: loss 0.{n % 9973:04d}, validation error 0.031, 1843 tokens per second\n"


def prefixed(n: int) -> str:
    return f"2025-01-31T12:00:00.123Z [rank{n % 8}]:I0131 12:00:00.123000 77 torch/_ops.py:12] [0/0] step {n}\n"


def traceback(n: int) -> str:
    frames = "".join(f'  File "/work/data.py", line {line}, in fetch\n    return read(shard)\n' for line in range(4))
    return f"Traceback (most recent call last):\n{frames}OSError: shard_{n:x}a is not ready\n"


def interleaved(n: int) -> str:
    return "".join(f"[rank{rank}]: {line}\n" for line in traceback(n).splitlines() for rank in range(256))


def fallback(n: int) -> str:
    return f"W0131 12:00:00.123000 77 torch/_inductor/utils.py:12] skipping cudagraphs due to cpu device (arg{n}_1)\n"


SHAPES = {
    "plain lines": (progress, "utf-8"),
    "one line": (lambda n: progress(n).replace("\n", " "), "utf-8"),
    "progress bars": (lambda n: f"\r\x1b[32m{n % 100}%|#####     |\x1b[0m {n}/9999 [00:01<00:09, 9.5it/s]", "utf-8"),
    "prefixed lines": (prefixed, "utf-8"),
    "tracebacks": (traceback, "utf-8"),
    "256 ranks' tracebacks": (interleaved, "utf-8"),
    "fallback warnings": (fallback, "utf-8"),
    "unknown prefixes": (lambda n: "".join(f"gpu{n % 4} | {line}\n" for line in traceback(n).splitlines()), "utf-8"),
    "UTF-16": (progress, "utf-16-le"),
}


def measure(binary: str, shape: str, size: int) -> tuple[float, float, bool]:
    """Returns CPU seconds, peak megabytes and whether the failure at the end was put first."""
    make, encoding = SHAPES[shape]
    command = [binary, "classify", "--json", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        block = bytearray()
        count = 0
        while len(block) < 1_000_000:
            block += make(count).encode(encoding)
            count += 1
        for _ in range(max(1, round(size / len(block)))):
            child.stdin.write(block)
        child.stdin.write(FAILURE.encode(encoding))
        child.stdin.close()
        failures = json.load(child.stdout)["failures"]
        _, _, usage = os.wait4(child.pid, 0)
    found = bool(failures) and failures[0]["class"] == "missing_grad_fn"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the torchtriage program")
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of each log (default: 1000)")
    args = parser.parse_args()
    passed = True
    for shape in SHAPES:
        seconds, memory, found = measure(args.binary, shape, args.megabytes * 1_000_000)
        within = seconds < SECONDS_PER_GB * max(1, args.megabytes / 1000) and memory < MEMORY_MB
        verdict = "missed the failure" if not found else "ok" if within else "over the limit"
        print(f"{shape:24}{seconds:6.1f} CPU-s{memory:6.0f} MB  {verdict}", flush=True)
        passed = passed and found and within
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
