"""What it takes to build a C++ program against this interpreter's torch."""

from __future__ import annotations

import os
import sys
from typing import Any

import torch


def describe() -> dict[str, Any]:
    package = os.path.dirname(torch.__file__)
    # conda keeps the headers and libraries in the environment's own folders.
    roots = [root for root in (package, sys.prefix) if os.path.isfile(os.path.join(root, "lib", "libc10.so"))]
    includes = [os.path.join(root, "include", *more) for root in roots for more in ((), ("torch/csrc/api/include",))]
    return {
        "torch": str(torch.__version__),
        "package": package,
        "compiler": os.environ.get("CXX", "c++"),
        "includes": [folder for folder in includes if os.path.isdir(folder)],
        "libraries": sorted(
            {os.path.dirname(os.path.realpath(os.path.join(root, "lib", "libc10.so"))) for root in roots}
        ),
        "new_abi": bool(torch.compiled_with_cxx11_abi()),
        "cuda": torch.version.cuda is not None,
        "cmake": torch.utils.cmake_prefix_path,
    }
