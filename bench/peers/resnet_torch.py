"""One ResNet's training speed in PyTorch, in a process of its own so that its peak memory is that case's.

Usage: resnet_torch.py THREADS MODEL BATCH IMAGE_SIZE nchw|channels_last
"""

import sys

import torch
from allocator import require_jemalloc
from torchvision.models import get_model
from train_torch import report, training_step

LAYOUTS = {"nchw": torch.contiguous_format, "channels_last": torch.channels_last}


def main(threads: int, name: str, batch: int, image_size: int, layout: str) -> None:
    require_jemalloc()
    torch.set_num_threads(threads)
    model = get_model(name).to(memory_format=LAYOUTS[layout])
    images = torch.randn(batch, 3, image_size, image_size).to(memory_format=LAYOUTS[layout])
    report(f"{name} train {layout}", batch, training_step(model, images, classes=1000), repeats=3)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), sys.argv[5])
