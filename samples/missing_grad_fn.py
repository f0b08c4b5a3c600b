"""Searches for a perturbation that fools a frozen classifier. Compiled, the loss has no gradient.

The bug is real in PyTorch 2.16.0: inside a compiled function, `new_zeros` loses `requires_grad=True`.

    torchtriage run -- python samples/missing_grad_fn.py
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import nn

classifier = nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Linear(32, 3)).requires_grad_(False)


@torch.compile(backend="aot_eager")
def attack_loss(features: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    nudge = features.new_zeros(features.shape, requires_grad=True)
    return F.cross_entropy(classifier(features + nudge), labels), nudge


features, labels = torch.randn(8, 12), torch.randint(3, (8,))
loss, nudge = attack_loss(features, labels)
loss.backward()
print("fooled:", (classifier(features + 0.5 * nudge.grad.sign()).argmax(1) != labels).sum().item())
