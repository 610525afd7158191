"""torchvision's side of the comparisons of ResNets. Usage: resnet.py load|infer|step DIR, with JSON on standard input."""

import json
import sys
from pathlib import Path

import torch
import torchvision
from safetensors.torch import load_file, save_file


def describe(t):
    t = t.flatten()[:100_000].double()
    return t.mean().item(), t.std(correction=0).item(), t.abs().max().item()


def load(folder, names):
    """Loads each of Gaggle's files, and prints the weights that cannot be from torchvision's distributions."""
    problems = []
    for name in names:
        torch.manual_seed(0)
        model, ours = torchvision.models.get_model(name), load_file(folder / name / "model.safetensors")
        for key, theirs in model.state_dict().items():
            got, want = describe(ours[key]), describe(theirs)
            noise = 7 * want[1] / min(theirs.numel(), 100_000) ** 0.5
            tails = abs(got[2] - want[2]) <= 0.4 * want[2]  # they tell a normal from a uniform
            if ours[key].dtype != theirs.dtype or abs(got[0] - want[0]) > noise or abs(got[1] - want[1]) > noise or not tails:
                problems.append(f"{name} {key}: {ours[key].dtype} with mean, deviation and extreme {got}, want {want}")
        model.load_state_dict(ours, strict=True)
    print(json.dumps(problems))


def infer(folder, names):
    """Saves random weights, with the statistics of some images and then disturbed, and their outputs for others."""
    for name in names:
        torch.manual_seed(0)
        model, x = torchvision.models.get_model(name), torch.randn(2, 3, 224, 224)
        norms = [m for m in model.modules() if isinstance(m, torch.nn.BatchNorm2d)]
        with torch.no_grad():
            for norm in norms:
                norm.momentum = 1
                norm.weight.uniform_(0.5, 1.5)
                norm.bias.normal_(0, 0.2)
            model(torch.randn(2, 3, 224, 224))
            for norm in norms:
                norm.running_mean += 0.1 * norm.running_var.sqrt() * torch.randn_like(norm.running_mean)
                norm.running_var *= torch.empty_like(norm.running_var).uniform_(0.8, 1.4)
            save_file(model.state_dict(), folder / f"{name}.safetensors")
            save_file({"input": x, "output": model.eval().double()(x.double()).float()}, folder / f"{name}.want.safetensors")


def step(folder, c):
    """Saves each seed's ResNet-18, and its batch with the loss, gradients and statistics of one step in float64."""
    for seed in range(c["Seeds"]):
        torch.manual_seed(seed)
        model = torchvision.models.resnet18(num_classes=c["Classes"])
        save_file(model.state_dict(), folder / f"{seed}.safetensors")
        x, labels = torch.randn(c["Rows"], 3, c["Side"], c["Side"]), torch.arange(c["Rows"]) % c["Classes"]
        loss = torch.nn.functional.cross_entropy(model.double()(x.double()), labels)
        loss.backward()
        want = {"input": x, "loss": loss} | dict(model.named_buffers()) | {n: p.grad for n, p in model.named_parameters()}
        save_file({name: t.detach().float() for name, t in want.items()}, folder / f"{seed}.want.safetensors")


{"load": load, "infer": infer, "step": step}[sys.argv[1]](Path(sys.argv[2]), json.load(sys.stdin))
