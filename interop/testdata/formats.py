"""Usage: formats.py DIR. Rewrites Gaggle's safetensors file, and writes images with torchvision's input for each."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms

folder = Path(sys.argv[1])
tensors = load_file(folder / "ours.safetensors")
tensors["float16 rounded"] = tensors["float32"].half()
tensors["bfloat16 rounded"] = tensors["float32"].bfloat16()
save_file(tensors, folder / "theirs.safetensors")

random, inputs = np.random.default_rng(0), {}
for i, case in enumerate(json.load(sys.stdin)):
    noise = random.integers(0, 256, (case["Height"], case["Width"], 4), dtype=np.uint8)
    Image.fromarray(noise).convert(case["Mode"]).save(folder / f"{i}.png")
    p = case["Preprocess"]
    transform = transforms.Compose([
        transforms.Resize(p["resize"]),
        transforms.CenterCrop(p["crop"]),
        transforms.ToTensor(),
        transforms.Normalize(p["mean"], p["std"]),
    ])
    inputs[str(i)] = torch.clone(transform(Image.open(folder / f"{i}.png").convert("L" if len(p["mean"]) == 1 else "RGB")))
save_file(inputs, folder / "inputs.safetensors")
