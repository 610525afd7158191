"""DistributedDataParallel's training speed on Gloo, with one thread a rank and tensors already in memory.

Usage: ddp_torch.py convnet|resnet50 GLOBAL_BATCH STEPS, as each rank of a job.
"""
import json
import statistics
import sys
import time

import torch
import torch.distributed as dist
from torchvision.models import resnet50
from train_torch import training_step

from models import ConvNet

name, batch, steps = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
torch.set_num_threads(1)
dist.init_process_group("gloo")
rows = batch // dist.get_world_size()
if name == "convnet":
    net, images, classes = ConvNet(), torch.randn(rows, 1, 28, 28), 10
else:
    layout = torch.channels_last
    net, images, classes = resnet50().to(memory_format=layout), torch.randn(rows, 3, 224, 224).to(memory_format=layout), 1000
step, times = training_step(torch.nn.parallel.DistributedDataParallel(net), images, classes), []
for _ in range(steps + 2):
    start = time.perf_counter()
    step()
    times.append(time.perf_counter() - start)
if dist.get_rank() == 0:
    print(json.dumps({"peer": "pytorch", "case": f"{name} ddp", "images_per_s": batch / statistics.median(times[2:])}))
dist.destroy_process_group()
