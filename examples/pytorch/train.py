r"""An ordinary PyTorch script, which learns to tell three spirals apart. One print makes it tunable:

gaggle tune --space space.yaml --metric accuracy --mode max --out search -- \
  python train.py --lr {lr} --hidden {hidden} --epochs {epochs}
"""

import argparse
import math

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

CLASSES = 3


def spirals(count: int) -> tuple[Tensor, Tensor]:
    """Returns noisy points in the plane, and the spiral that each lies on."""
    labels = torch.randint(CLASSES, (count,))
    radius = torch.rand(count)
    angle = 2 * math.pi * (radius + labels / CLASSES) + 0.2 * torch.randn(count)
    return radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1), labels


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--hidden", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    torch.manual_seed(0)
    batches = DataLoader(TensorDataset(*spirals(4096)), batch_size=32, shuffle=True)
    val_points, val_labels = spirals(1024)
    width = args.hidden
    model = nn.Sequential(nn.Linear(2, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, CLASSES))
    optimizer = torch.optim.SGD(model.parameters(), lr=args.lr, momentum=0.9)

    for _ in range(args.epochs):
        for points, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(points), labels).backward()
            optimizer.step()
        with torch.no_grad():
            accuracy = (model(val_points).argmax(dim=1) == val_labels).float().mean().item()
        print(f'{{"accuracy": {accuracy}}}')  # the line that gaggle tune reads


if __name__ == "__main__":
    main()
