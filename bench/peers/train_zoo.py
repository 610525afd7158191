"""The training speed of one of the zoo's image models in PyTorch. A process has one case, so its peak memory is that case's.

Usage: train_zoo.py THREADS MODEL BATCH nchw|channels_last
"""

import sys

import torch
import zoo
from allocator import require_jemalloc
from train_torch import report, training_step

LAYOUTS = {"nchw": torch.contiguous_format, "channels_last": torch.channels_last}


def main(threads: int, name: str, batch: int, layout: str) -> None:
    require_jemalloc()
    torch.set_num_threads(threads)
    model = zoo.build(name).train().to(memory_format=LAYOUTS[layout])
    images = zoo.inputs(name, batch)["images"].to(memory_format=LAYOUTS[layout])
    report(f"{name} train {layout}", batch, training_step(model, images, classes=1000), repeats=3)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]), sys.argv[4])
