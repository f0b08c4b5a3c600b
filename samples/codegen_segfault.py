"""Trains a tiny regressor with a C++ compiler that crashes on one of Inductor's kernels.

The crash is injected: crashing_cxx.sh is g++, but dies of SIGSEGV on any kernel that computes erfc.

    CXX=$PWD/samples/crashing_cxx.sh torchtriage run -- python samples/codegen_segfault.py
"""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 16), nn.SiLU(), nn.Linear(16, 1))


@torch.compile
def tail_loss(x: torch.Tensor, limit: torch.Tensor) -> torch.Tensor:
    return torch.erfc((limit - model(x)) / 2**0.5).log().mean().neg()


tail_loss(torch.randn(32, 4), torch.rand(32, 1)).backward()
