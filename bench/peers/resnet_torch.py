"""One ResNet's training speed in PyTorch, in a process of its own so that its peak memory is that case's.

Usage: resnet_torch.py THREADS MODEL BATCH SIDE nchw|channels_last
"""
import sys

import torch
from torchvision.models import get_model
from train_torch import report, training_step

threads, name, batch, side, layout_name = int(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), sys.argv[5]
torch.set_num_threads(threads)
layout = {"nchw": torch.contiguous_format, "channels_last": torch.channels_last}[layout_name]
net = get_model(name).to(memory_format=layout)
inputs = torch.randn(batch, 3, side, side).to(memory_format=layout)
report(f"{name} train {layout_name}", batch, training_step(net, inputs, 1000), 3)
