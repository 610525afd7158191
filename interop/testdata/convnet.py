"""The ConvNet's side of a comparison. Usage: convnet.py train|check DIR, with settings as JSON on standard input."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from models import ConvNet, read_idx


def train(folder, cases):
    """Saves each case's weights before and after its steps, taken on the training images in order."""
    images, labels = read_idx("train")
    for i, case in enumerate(cases):
        torch.manual_seed(i)
        model = ConvNet(case["LayerSize"])
        save_file(model.state_dict(), folder / f"first{i}.safetensors")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=case["Decay"])
        for rows in torch.arange(20 * case["Batch"]).split(case["Batch"]):
            optimizer.zero_grad()
            torch.nn.functional.nll_loss(model(images[rows]), labels[rows]).backward()
            optimizer.step()
        save_file(model.state_dict(), folder / f"last{i}.safetensors")


def check(folder, runs):
    """Loads each of Gaggle's files, and prints its distance from PyTorch's weights and its scores on the test images."""
    images, labels = read_idx("t10k")
    results = []
    for run in runs:
        want = load_file(folder / f"last{run['Case']}.safetensors")
        model = ConvNet(len(want["fc.bias"]))
        model.load_state_dict(load_file(Path(run["Dir"]) / "model.safetensors"), strict=True)
        with torch.no_grad():
            outputs = model(images)
        results.append({
            "distance": max((got - want[name]).abs().max().item() for name, got in model.state_dict().items()),
            "loss": torch.nn.functional.nll_loss(outputs, labels).item(),
            "accuracy": (outputs.argmax(1) == labels).double().mean().item(),
        })
    print(json.dumps(results))


{"train": train, "check": check}[sys.argv[1]](Path(sys.argv[2]), json.load(sys.stdin))
