"""Normalizes audio in a DataLoader worker. Dynamo cannot put `torch.result_type`, which gives a dtype, in a graph.

The limit is real in PyTorch 2.16.0.

    torchtriage run -- python samples/non_tensor_op.py
"""

import torch
from torch.utils.data import DataLoader, Dataset

GAIN = torch.linspace(0.5, 1.0, 64)


@torch.compile(fullgraph=True)
def normalize(pcm: torch.Tensor) -> torch.Tensor:
    wave = pcm.to(torch.result_type(pcm, GAIN))
    wave = wave - wave.mean()
    return wave / wave.abs().max() * GAIN


class Clips(Dataset):
    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: int) -> torch.Tensor:
        return normalize(torch.randint(-999, 999, (64,), dtype=torch.int16))


if __name__ == "__main__":
    for batch in DataLoader(Clips(), batch_size=4, num_workers=1):
        print(f"loudness: {batch.square().mean():.3f}")
