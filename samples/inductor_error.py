"""A small sequence tagger that Inductor cannot compile in PyTorch 2.14.1, although it runs eagerly.

The bug is real (pytorch/pytorch#188228): a softmax over scores with a constant mask, all of which has been overwritten.

    torchtriage run -- python samples/inductor_error.py
"""

import torch
from torch import nn

TOKENS, WIDTH = 16, 32


class PrefixAttention(nn.Module):
    """Attention in which only the first `prefix` tokens may look at the others."""

    def __init__(self, prefix: int) -> None:
        super().__init__()
        self.prefix = prefix
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        scores = self.query(tokens) @ self.key(tokens).t() / WIDTH**0.5
        if self.prefix:
            penalty = torch.full((TOKENS, TOKENS), -1e4)
            penalty[torch.arange(self.prefix)] = 0.0
            scores = scores + penalty
        return self.norm(tokens + scores.softmax(-1) @ self.value(tokens))


def main() -> None:
    layers = [PrefixAttention(prefix) for prefix in (0, 0, TOKENS, 0)]
    tagger = nn.Sequential(nn.Embedding(100, WIDTH), *layers, nn.Linear(WIDTH, 5)).eval()
    with torch.no_grad():
        print(torch.compile(tagger)(torch.arange(TOKENS)).argmax(-1))


if __name__ == "__main__":
    main()
