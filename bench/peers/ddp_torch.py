"""DistributedDataParallel's training speed on Gloo, with one thread a rank and a batch in memory.

Usage: ddp_torch.py convnet|resnet50 GLOBAL_BATCH STEPS, as each rank of a job.
"""

import json
import sys

import torch
import torch.distributed as dist
from allocator import require_jemalloc
from timing import median_seconds
from torch.nn.parallel import DistributedDataParallel
from torchvision.models import resnet50
from train_torch import training_step

from models import ConvNet


def main(name: str, global_batch: int, steps: int) -> None:
    require_jemalloc()
    torch.set_num_threads(1)
    dist.init_process_group("gloo")

    rows = global_batch // dist.get_world_size()
    if name == "convnet":
        model = ConvNet()
        images = torch.randn(rows, 1, 28, 28)
        classes = 10
    else:
        model = resnet50().to(memory_format=torch.channels_last)
        images = torch.randn(rows, 3, 224, 224).to(memory_format=torch.channels_last)
        classes = 1000

    step = training_step(DistributedDataParallel(model), images, classes)
    rate = global_batch / median_seconds(step, steps, warm_up=2)
    if dist.get_rank() == 0:
        print(json.dumps({"peer": "pytorch", "case": f"{name} ddp", "images_per_s": rate}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], global_batch=int(sys.argv[2]), steps=int(sys.argv[3]))
