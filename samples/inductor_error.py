"""A small sequence tagger that Inductor cannot compile in PyTorch 2.16.0, although it runs eagerly.

The bug is real: Inductor cannot add two complex tensors that are empty. Here one layer leaves no high frequencies.

    torchtriage run -- python samples/inductor_error.py
"""

import torch
from torch import nn

TOKENS, WIDTH = 16, 32
FREQUENCIES = TOKENS // 2 + 1


class LongConvolution(nn.Module):
    """Mixes tokens with the sum of two learned filters, damped by its strength from the frequency `cutoff` on."""

    def __init__(self, cutoff: int) -> None:
        super().__init__()
        self.cutoff = cutoff
        self.coarse, self.fine = (nn.Parameter(torch.randn(TOKENS)) for _ in range(2))
        self.project, self.norm = nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        coarse, fine = torch.fft.rfft(self.coarse), torch.fft.rfft(self.fine)
        high = coarse[self.cutoff :] + fine[self.cutoff :]
        response = (coarse + fine) / (1 + high.abs().sum())
        mixed = torch.fft.irfft(torch.fft.rfft(self.project(tokens).t()) * response).t()
        return self.norm(tokens + mixed)


def main() -> None:
    layers = [LongConvolution(cutoff) for cutoff in (2, 4, FREQUENCIES, 4)]
    tagger = nn.Sequential(nn.Embedding(100, WIDTH), *layers, nn.Linear(WIDTH, 5)).eval()
    with torch.no_grad():
        print(torch.compile(tagger)(torch.arange(TOKENS)).argmax(-1))


if __name__ == "__main__":
    main()
