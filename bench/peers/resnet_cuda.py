"""One ResNet's training speed on a GPU in eager PyTorch, in the faster of its two layouts.

Usage: resnet_cuda.py MODEL BATCH SIDE
"""
import json
import os
import sys
import time

import torch
from torchvision.models import get_model
from train_torch import training_step


def images_per_s(name: str, batch: int, side: int, layout: torch.memory_format) -> float:
    net = get_model(name).to("cuda", memory_format=layout)
    step = training_step(net, torch.randn(batch, 3, side, side).to("cuda", memory_format=layout), 1000)
    for steps in (10, 50):  # the first round warms up, and lets cuDNN choose its algorithms
        start = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
    return batch * steps / (time.perf_counter() - start)


if not torch.cuda.is_available():
    sys.exit(f"the PyTorch of {sys.executable} finds no GPU")
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
torch.backends.cuda.matmul.allow_tf32 = False
rates = [images_per_s(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), layout) for layout in (torch.contiguous_format, torch.channels_last)]
print(json.dumps({"peer": "pytorch", "device": torch.cuda.get_device_name(), "images_per_s": round(max(rates), 2)}))
