"""Makes a large process quick to fork."""

from __future__ import annotations

import ctypes

MADV_COLLAPSE = 25


def use_huge_pages() -> None:
    """A fork and an exit each walk the table of all pages, which takes as long as a small uncompiled run. Linux before
    6.1 refuses the advice, and nothing changes."""
    madvise = ctypes.CDLL(None).madvise
    with open("/proc/self/maps", "rb") as file:
        mappings = [line.split() for line in file]
    for addresses, rights, _, _, _, *name in mappings:
        if rights == b"rw-p" and name in ([], [b"[heap]"]):
            start, end = (int(address, 16) for address in addresses.split(b"-"))
            madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), MADV_COLLAPSE)
