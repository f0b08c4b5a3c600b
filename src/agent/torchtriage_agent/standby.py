"""Children of the worker that are forked before their trial is known. They start CUDA, which the worker may not."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import select
import signal
from typing import Any, Callable, Dict, NoReturn

import torch

from . import compat

Request = Dict[str, Any]


def _wait_for_request(pipe: int, device: str, backend: str) -> Request:
    with contextlib.suppress(Exception):
        ones = torch.ones(3, device=device)
        if not select.select([pipe], [], [], 0)[0]:
            # With another child's graph in its cache, Inductor would skip the start-up that this is for.
            os.environ["TORCHINDUCTOR_CACHE_DIR"] += f"/standby{os.getpid()}"
            torch.compile(lambda x: x.erfinv() * 0.8125, backend=backend)(ones)
    compat.forget_compilations()
    with open(pipe) as stream:
        return dict(json.loads(stream.readline()))


class Standby:
    def __init__(self, fork: Callable[[], int], run: Callable[[Request], NoReturn]) -> None:
        self.fork, self.run = fork, run
        self.count, self.device = 0, ""
        self.backend = "inductor"
        self.waiting: collections.deque[tuple[int, int]] = collections.deque()

    def keep(self, count: int, device: str) -> None:
        self.count, self.device = count, device
        while len(self.waiting) > count:
            pid, pipe = self.waiting.pop()
            os.close(pipe)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def refill(self) -> None:
        """By one child, so that no request waits for long."""
        if len(self.waiting) == self.count:
            return
        reading, writing = os.pipe()
        pid = self.fork()
        if pid == 0:
            try:
                os.close(writing)
                self.run(_wait_for_request(reading, self.device, self.backend))
            finally:
                os._exit(1)
        os.close(reading)
        self.waiting.append((pid, writing))

    def hand_over(self, request: Request) -> int | None:
        """To the child that has waited longest. Returns its process id, if there is one and it is alive."""
        # The next trials most likely use the same backend, and a warm-up with a dearer one would keep them waiting.
        self.backend = request["to_standby"]
        if not self.waiting:
            return None
        pid, pipe = self.waiting.popleft()
        try:
            with open(pipe, "w") as stream:
                print(json.dumps(request), file=stream)
        except BrokenPipeError:
            os.waitpid(pid, 0)
            return None
        return pid
