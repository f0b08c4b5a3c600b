"""Scores sensor readings under CUDA graphs. It exits with 0, but the graphs are never used.

PyTorch gives them up because `score` changes its input in place. That shows on a CPU too.

    torchtriage run -- python samples/mutation_fallback.py
"""

import torch
from torch import nn

torch._dynamo.config.cudagraph_backend_keep_input_mutation = True
detector = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 1))


@torch.compile(backend="cudagraphs")
def score(readings: torch.Tensor) -> torch.Tensor:
    readings.clamp_(-3, 3)
    return detector(readings - readings.mean(0)).sigmoid()


with torch.no_grad():
    for _ in range(3):
        print(f"highest score: {score(torch.randn(10, 6)).max():.3f}")
