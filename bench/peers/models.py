"""The ConvNet in PyTorch, and the IDX reader that the peer scripts share."""

import gzip
from pathlib import Path

import numpy as np
import torch
from torch import nn

FASHION = Path("/usr/share/datasets/fashion-mnist")


class ConvNet(nn.Module):
    """3 filters of 3x3, 3x3 max pool, ReLU, then two linear layers with nothing between them."""

    def __init__(self, layer_size: int = 192) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 3, 3)
        self.fc = nn.Linear(3 * 8 * 8, layer_size)
        self.out = nn.Linear(layer_size, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = nn.functional.max_pool2d(self.conv1(images), 3).relu().flatten(1)
        return self.out(self.fc(features)).log_softmax(1)


def read_idx(split: str, folder: Path = FASHION) -> tuple[torch.Tensor, torch.Tensor]:
    """Normalised images [N,1,28,28] and labels [N] of the split "train" or "t10k"."""

    def body(name: str, header_bytes: int) -> torch.Tensor:
        raw = gzip.decompress((folder / name).read_bytes())
        return torch.from_numpy(np.frombuffer(raw, np.uint8, offset=header_bytes).copy())

    images = body(f"{split}-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28) / 255
    labels = body(f"{split}-labels-idx1-ubyte.gz", 8).long()
    return (images - 0.1307) / 0.3081, labels
