"""Says what a .pt2 file holds, without loading any of it."""

from __future__ import annotations

import json
import re
import sys
import zipfile


def describe(path: str) -> dict[str, object]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if damaged := archive.testzip():
                return {"error": f"it is damaged: {damaged} does not match its checksum"}
    except Exception as error:
        return {"error": f"it is damaged or no .pt2 file: {error}"}
    if any(re.search(r"(^|/)(serialized_exported_program|models/[^/]+)\.json$", name) for name in names):
        kind = "program"
    elif any("data/aotinductor/" in name for name in names):
        kind = "package"
    else:
        return {"error": "it was saved neither by torch.export.save nor by AOTInductor"}
    from . import libtorch

    return {"kind": kind, **libtorch.describe()}


def main() -> None:
    print(json.dumps(describe(sys.argv[1])))
