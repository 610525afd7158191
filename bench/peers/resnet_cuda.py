"""One ResNet's training speed on a GPU in eager PyTorch, in the faster of its two layouts.

Usage: resnet_cuda.py MODEL BATCH IMAGE_SIZE
"""

import json
import os
import sys
import time

import torch
from torchvision.models import get_model
from train_torch import training_step

WARM_UP_STEPS = 10  # in which cuDNN chooses its algorithms
TIMED_STEPS = 50


def images_per_s(name: str, batch: int, image_size: int, layout: torch.memory_format) -> float:
    model = get_model(name).to("cuda", memory_format=layout)
    images = torch.randn(batch, 3, image_size, image_size).to("cuda", memory_format=layout)
    step = training_step(model, images, classes=1000)

    def seconds(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    seconds(WARM_UP_STEPS)
    return batch * TIMED_STEPS / seconds(TIMED_STEPS)


def main(name: str, batch: int, image_size: int) -> None:
    if not torch.cuda.is_available():
        sys.exit(f"the PyTorch of {sys.executable} finds no GPU")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    torch.backends.cuda.matmul.allow_tf32 = False

    layouts = (torch.contiguous_format, torch.channels_last)
    rate = max(images_per_s(name, batch, image_size, layout) for layout in layouts)
    print(json.dumps({"peer": "pytorch", "device": torch.cuda.get_device_name(), "images_per_s": round(rate, 2)}))


if __name__ == "__main__":
    main(sys.argv[1], batch=int(sys.argv[2]), image_size=int(sys.argv[3]))
