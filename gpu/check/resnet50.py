"""ResNet-50's training speed on a GPU in eager PyTorch, in the faster of its two layouts.

The network is torchvision's, written out because the machine may lack that package.

Usage: resnet50.py BATCH
"""

import json
import os
import sys
import time

import torch
from torch import nn

WARM_UP_STEPS = 10  # in which cuDNN chooses its algorithms
TIMED_STEPS = 50
CLASSES = 1000


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        relu = nn.ReLU(inplace=True)
        self.body = nn.Sequential(conv(inputs, width, 1), relu, conv(width, width, 3, stride), relu, conv(width, 4 * width, 1))
        self.shortcut = nn.Identity() if inputs == 4 * width else conv(inputs, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet50() -> nn.Module:
    layers = [conv(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for width, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            layers.append(Bottleneck(channels, width, stride if block == 0 else 1))
            channels = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES))


def images_per_s(batch: int, layout: torch.memory_format) -> float:
    model = resnet50().to("cuda", memory_format=layout)
    images = torch.randn(batch, 3, 224, 224).to("cuda", memory_format=layout)
    labels = torch.randint(CLASSES, (batch,)).to("cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)

    def seconds(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    seconds(WARM_UP_STEPS)
    return batch * TIMED_STEPS / seconds(TIMED_STEPS)


def main(batch: int) -> None:
    if not torch.cuda.is_available():
        sys.exit(f"the PyTorch of {sys.executable} finds no GPU")
    print(f"PyTorch {torch.__version__} is using {torch.cuda.get_device_name()}.", file=sys.stderr)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    torch.backends.cuda.matmul.allow_tf32 = False

    rate = max(images_per_s(batch, layout) for layout in (torch.contiguous_format, torch.channels_last))
    print(json.dumps({"images_per_s": rate}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
