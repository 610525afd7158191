"""Trains the ConvNet with class weights. Usage: balance.py DIR, which holds IDX files and first/, and runs to check."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from models import ConvNet, read_idx

folder = Path(sys.argv[1])
images, labels = read_idx("train", folder)
model = ConvNet()
model.load_state_dict(load_file(folder / "first" / "model.safetensors"))
criterion = torch.nn.CrossEntropyLoss(weight=1 / labels.bincount(minlength=10).clamp(min=1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
total = 0.0
for rows in torch.arange(len(labels)).split(13):
    optimizer.zero_grad()
    loss = criterion(model(images[rows]), labels[rows])
    loss.backward()
    optimizer.step()
    total += loss.item() * len(rows)

distances = []
for run in json.load(sys.stdin):
    got = load_file(Path(run) / "model.safetensors")
    distances.append(max((got[name] - want).abs().max().item() for name, want in model.state_dict().items()))
print(json.dumps({"loss": total / len(labels), "distances": distances}))
