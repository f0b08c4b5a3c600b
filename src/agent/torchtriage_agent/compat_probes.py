"""Lets the processes of one run share what Inductor's probes of the vector instruction sets find.

Inductor keeps the library that a probe builds, but loads it anew in a child interpreter each time, or each time that it
fails. That takes seconds.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from typing import Any


def share(cpu_vec_isa: Any, folder: str) -> None:
    probe = getattr(cpu_vec_isa.VecISA, "check_build", None)

    def check_build(self: Any, code: str) -> bool:
        asked = sys.executable, cpu_vec_isa.config.cpp.cxx, self.build_arch_flags(), self.build_macro(), code
        file = os.path.join(folder, hashlib.sha256(repr(asked).encode()).hexdigest())
        for found in (True, False):
            if os.path.exists(f"{file}.{found}"):
                return found
        found = bool(probe(self, code))  # type: ignore[misc]
        with contextlib.suppress(OSError):
            os.close(os.open(f"{file}.{found}", os.O_CREAT, 0o600))
        return found

    if probe:
        cpu_vec_isa.VecISA.check_build = check_build
