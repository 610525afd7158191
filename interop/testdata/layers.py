"""Runs random networks in float64. Usage: layers.py DIR, with the cases as JSON on standard input.

Case i reads its weights, batch and dropout mask from DIR/i.safetensors, and writes DIR/i.want.safetensors.
"""

import itertools
import json
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch.optim import lr_scheduler

UNARY = {
    "ReLU": F.relu, "GELU": F.gelu, "SiLU": F.silu, "Sigmoid": torch.sigmoid, "Tanh": torch.tanh,
    "Softmax": lambda x: x.softmax(1), "LogSoftmax": lambda x: x.log_softmax(1), "Mean": lambda x: x.mean(1),
    "ReLU6": F.relu6, "HardSwish": F.hardswish, "HardSigmoid": F.hardsigmoid,
}
CORNERS = {"ReLU": [0], "ReLU6": [0, 6], "HardSwish": [-3, 3], "HardSigmoid": [-3, 3]}


class Table(torch.nn.Module):
    def __init__(self, shape: list[int]) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.empty(shape))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.weight.expand(len(x), *self.weight.shape)


def make_layer(op, c, shape):
    match op:
        case "Conv2d":
            return torch.nn.Conv2d(
                c["In"], c["Out"], c["Kernel"], c["Stride"], c["Padding"], c["Dilation"], c["Groups"], not c["NoBias"])
        case "Linear":
            return torch.nn.Linear(c["In"], c["Out"], not c["NoBias"])
        case "BatchNorm":
            return (torch.nn.BatchNorm2d if len(shape) == 3 else torch.nn.BatchNorm1d)(c["Channels"], c["Eps"], c["Momentum"])
        case "LayerNorm":
            return torch.nn.LayerNorm(c["Shape"], c["Eps"])
        case "Table":
            return Table(shape)


class Model(torch.nn.Module):
    def __init__(self, spec, given, dtype=torch.float64):
        super().__init__()
        self.spec, self.given, self.dtype, self.close_call = spec, given, dtype, False
        layers, all_settings = {}, [layer.get("Weight", layer) for layer in spec["Layers"]]
        with torch.device("meta"):
            for s in spec["Steps"]:
                if s["Op"] in ("Conv2d", "Linear", "BatchNorm", "LayerNorm", "Table"):
                    settings = all_settings[s["Layer"]]
                    layers[s["Layer"]] = make_layer(s["Op"], settings, s["Shape"]).requires_grad_(not settings["Frozen"])
        self.layers = torch.nn.ModuleList(layers[i] for i in range(len(layers)))
        self.load_state_dict({k: v.clone() for k, v in given.items() if k.startswith("layers.")}, assign=True)
        self.to(dtype)
        for layer, settings in zip(self.layers, all_settings):
            layer.train(not settings["Frozen"])

    def watch(self, gaps, x):
        """Notes a choice that rounding to float32 could turn the other way."""
        gaps, scale = gaps.abs(), x.square().mean().sqrt()
        self.close_call |= bool(((gaps > 1e-12 * scale) & (gaps < 5e-6 * scale)).any())

    def step(self, s, x, *others):
        pool = s["Pool"]["Size"], s["Pool"]["Stride"], s["Pool"]["Padding"]
        for corner in CORNERS.get(s["Op"], []):
            self.watch(x - corner, x)
        match s["Op"]:
            case "MaxPool":
                windows = F.unfold(F.pad(x, [pool[2]] * 4, value=-1e9).flatten(0, 1)[:, None], pool[0], stride=pool[1])
                self.watch(windows - windows.amax(1, keepdim=True), x)
                return F.max_pool2d(x, *pool)
            case "AvgPool":
                return F.avg_pool2d(x, *pool)
            case "AdaptiveAvgPool":
                return F.adaptive_avg_pool2d(x, s["Shape"][1:])
            case "Reshape":
                return x.reshape(-1, *s["Shape"])
            case "Permute":
                return x.permute(0, *(axis + 1 for axis in s["Args"]))
            case "Slice":
                axis, start, end = s["Args"]
                return x.narrow(axis + 1, start, end - start)
            case "Bicubic":
                return F.interpolate(x, s["Shape"][1:], mode="bicubic")
            case "Attention":
                return F.scaled_dot_product_attention(x, *others)
            case "Add":
                return x + others[0]
            case "Mul":
                missing = [1] * (x.ndim - others[0].ndim)
                return x * others[0].reshape(len(x), *missing, *others[0].shape[1:])
            case "Concat":
                return torch.cat([x, *others], 1)
            case "Dropout":
                return x * self.given["mask"].view_as(x) / (1 - self.given["dropped"]) if self.training else x
            case op if op in UNARY:
                return UNARY[op](x)
        return self.layers[s["Layer"]](x)

    def forward(self, x):
        values = [x.to(self.dtype).view(-1, *self.spec["Input"])]
        for s in self.spec["Steps"]:
            values.append(self.step(s, *(values[i] for i in s["In"])))
        return values[-1]

    def loss(self, x):
        y, labels = self(x), self.given["labels"]
        match self.spec["Loss"]:
            case 0:
                return F.cross_entropy(y, labels, label_smoothing=self.spec["LabelSmoothing"])
            case 1:
                return F.nll_loss(y, labels)
        return F.mse_loss(y, self.given["targets"].to(y).view_as(y))


def gradients(case, given):
    """Takes the first input on which no ReLU or max pool is a close call."""
    for seed in itertools.count():
        x = torch.randn(given["input"].shape, generator=torch.Generator().manual_seed(seed))
        model = Model(case["Model"], given)
        loss = model.loss(x)
        if not model.close_call or seed == 100:
            break
    want = {"input": x, "loss": loss, "output": Model(case["Model"], given).eval()(x)} | dict(model.named_buffers())
    single = Model(case["Model"], given, torch.float32)
    return want | backward(model, loss, "") | backward(single, single.loss(x), "float32")


def backward(model, loss, prefix):
    if loss.requires_grad:
        loss.backward()
    trained = {name: p for name, p in model.named_parameters(prefix) if p.requires_grad}
    return {name: torch.zeros_like(p) if p.grad is None else p.grad for name, p in trained.items()}


def schedule(optimizer, s):
    warm = s["WarmUp"]
    ramp = [lr_scheduler.LinearLR(optimizer, 1 / warm, total_iters=warm - 1)] if warm else []
    if "Every" in s:
        return lr_scheduler.ChainedScheduler([*ramp, lr_scheduler.StepLR(optimizer, s["Every"], s["Gamma"])])
    cosine = lr_scheduler.CosineAnnealingLR(optimizer, s["Steps"] - warm, s["Floor"] * optimizer.defaults["lr"])
    return lr_scheduler.SequentialLR(optimizer, [*ramp, cosine], [warm]) if warm else cosine


def param_groups(model: torch.nn.Module, groups: dict) -> list[dict]:
    """Makes a group of each parameter."""
    made = []
    for name, p in model.named_parameters():
        group = {"params": [p]}
        for part, rate in sorted((groups["LR"] or {}).items()):  # a part comes before what it holds
            if f"{name}.".startswith(f"{part}."):
                group["lr"] = rate
        listed = any(f"{name}.".startswith(f"{part}.") for part in groups["NoDecay"] or [])
        if listed or groups["DecayMatricesOnly"] and p.ndim <= 1:
            group["weight_decay"] = 0
        made.append(group)
    return made


def optimize(case, given):
    model, o = Model(case["Model"], given), case["Optimizer"]
    params = param_groups(model, o["Groups"]) if o["Groups"] else model.parameters()
    if "Beta1" in o:
        optimizer = torch.optim.AdamW(params, o["LR"], (o["Beta1"], o["Beta2"]), o["Eps"], o["WeightDecay"])
    else:
        optimizer = torch.optim.SGD(params, o["LR"], o["Momentum"], 0, o["WeightDecay"], o["Nesterov"])
    scheduler = o["Schedule"] and schedule(optimizer, o["Schedule"])
    for _ in range(case["Steps"]):
        optimizer.zero_grad()
        model.loss(given["input"]).backward()
        if o["Clip"]:
            torch.nn.utils.clip_grad_norm_(model.parameters(), o["Clip"])
        optimizer.step()
        if scheduler:
            scheduler.step()
    return model.state_dict()


torch.set_num_threads(1)
for i, case in enumerate(json.load(sys.stdin)):
    folder = Path(sys.argv[1])
    want = (optimize if case["Optimizer"] else gradients)(case, load_file(folder / f"{i}.safetensors"))
    save_file({name: t.detach().float().contiguous() for name, t in want.items()}, folder / f"{i}.want.safetensors")
