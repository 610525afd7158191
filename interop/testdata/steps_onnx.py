"""As steps.py, for small classifiers that each of PyTorch's exporters writes as ONNX. Usage: steps_onnx.py FOLDER"""
import copy
import json
import sys
from collections.abc import Callable
from pathlib import Path

import onnx
import timm
import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import save_file
from steps import CLASSES, Tensors, normalised, photos, take_steps
from stirring import stir
from torch import nn
from torchvision.models.mobilenetv3 import InvertedResidualConfig, MobileNetV3

SIDE = 24


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.relu(x + super().forward(x))


def resnet() -> nn.Module:
    def conv(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs, momentum=0.2)]

    block = Residual(*conv(12, 12), nn.ReLU(), *conv(12, 12))
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(12, CLASSES)]
    return nn.Sequential(*conv(3, 12, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1), block, *head)


def mobile() -> nn.Module:
    blocks = [(16, 3, 16, 16, True, "RE", 1), (16, 5, 40, 24, True, "HS", 2), (24, 3, 56, 24, False, "HS", 1)]
    return MobileNetV3([InvertedResidualConfig(*block, 1, 1.0) for block in blocks], 32, CLASSES, dropout=0)


def vit() -> nn.Module:
    return timm.models.VisionTransformer(SIDE, 8, num_classes=CLASSES, embed_dim=32, depth=2, num_heads=2, init_values=1.0)


def convnext() -> nn.Module:
    return timm.models.ConvNeXt(num_classes=CLASSES, depths=(1, 1, 1, 1), dims=(8, 16, 24, 32), patch_size=3)


class Dinov2(nn.Module):
    """Its attention is spelt out in products."""

    def __init__(self) -> None:
        super().__init__()
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": SIDE, "patch_size": 8}
        config = transformers.Dinov2Config(**sizes, use_mask_token=False, num_labels=CLASSES, attn_implementation="eager")
        self.model = transformers.Dinov2ForImageClassification(config)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x).logits


class Unusual(nn.Module):
    """Has operations that no built-in family does, and constants that must not be trained."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.tensor([0.1, -0.2, 0.3]).view(1, 3, 1, 1))
        self.stem, self.groups, self.prelu = nn.Conv2d(3, 8, 3, 2), nn.GroupNorm(2, 8), nn.PReLU(8)
        self.up, self.instances = nn.ConvTranspose2d(8, 8, 2, 2), nn.InstanceNorm2d(8, affine=True)
        self.mix = nn.Conv2d(16, 16, 3, dilation=2, groups=2)
        self.spread = nn.Parameter(torch.ones(16))
        self.hidden, self.head = nn.Linear(32, 12), nn.Linear(12, CLASSES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.prelu(self.groups(self.stem(F.pad(x - self.centre, (1, 1, 1, 1), mode="reflect"))))
        x = torch.cat([F.leaky_relu(self.instances(self.up(x)), 0.1), F.interpolate(x, scale_factor=2.0, mode="bilinear")], 1)
        x = F.mish(self.mix(F.avg_pool2d(x, 2)))
        x = x.reshape(-1, 2, 8, 8, 8).transpose(1, 2).contiguous().reshape(-1, 16, 8, 8)  # ShuffleNet's shuffle
        x = x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-3)
        pooled = (x.abs() + 0.1).pow(1.5).mean((2, 3)).log() * self.spread
        x = torch.cat([pooled, F.elu(x).clamp(-0.5, 9.0).amax((2, 3))], 1)
        return self.head(F.normalize(F.gelu(self.hidden(x), approximate="tanh")))


def fold(model: nn.Module) -> None:
    """Folds each batch norm into the convolution before it, as the exporters do."""
    for layers in [m for m in model.modules() if isinstance(m, nn.Sequential)]:
        for i, layer in enumerate(list(layers)):
            if isinstance(layer, nn.BatchNorm2d):
                layers[i - 1], layers[i] = nn.utils.fuse_conv_bn_eval(layers[i - 1], layer), nn.Identity()
    model.requires_grad_()  # the new biases too


def export(model: nn.Module, path: Path, options: list[str]) -> None:
    rows = 1 if "batch1" in options else 4
    fixed, optimize = "batch1" in options or "batch4" in options, "kept" not in options
    if "softmax" in options:
        model = nn.Sequential(model, nn.Softmax(1)).eval()
    if "dynamo" in options:
        free = None if fixed else [{0: torch.export.Dim("batch")}]
        settings = {"dynamo": True, "optimize": optimize, "dynamic_shapes": free, "external_data": False, "verbose": False}
    else:
        free = None if fixed else {"images": {0: "batch"}}
        opset = 14 if "opset14" in options else 18  # the first has no layer norm
        settings = {"dynamo": False, "do_constant_folding": optimize, "dynamic_axes": free, "opset_version": opset}
    torch.onnx.export(model, (torch.zeros(rows, 3, SIDE, SIDE),), path, input_names=["images"], **settings)


def renamed(before: Tensors, after: Tensors, path: Path) -> Tensors:
    """Gives trained weights the names and shapes that they have in a file. It finds them there by their first values."""
    stored = {t.name: torch.from_numpy(onnx.numpy_helper.to_array(t).copy()) for t in onnx.load(path).graph.initializer}
    want = {}
    for name, first in before.items():
        if not first.is_floating_point():
            continue
        forms = [torch.flatten, lambda t: t.t().flatten()] if first.ndim == 2 else [torch.flatten]
        found = {
            key: form(after[name]).reshape(t.shape).contiguous()
            for key, t in stored.items()
            for form in forms
            if t.dtype == first.dtype and t.numel() == first.numel() and torch.allclose(t.flatten(), form(first), atol=1e-5)
        }
        assert len(found) == 1, f"{path.name} has {name} as {list(found)}"
        want |= found
    return want


CASES: dict[Callable[[], nn.Module], list[str]] = {
    resnet: ["script-kept", "script-batch1-softmax", "dynamo-kept-batch4", "dynamo-softmax"],
    mobile: ["script", "script-kept-batch4", "dynamo-batch1"],
    vit: ["script", "script-batch1-opset14", "dynamo", "dynamo-batch1"],
    Dinov2: ["script-kept", "dynamo"],
    convnext: ["script-batch4-opset14"],
    Unusual: ["script", "dynamo-batch4"],
}


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    cases = []
    for build, variants in CASES.items():
        for variant in variants:
            torch.manual_seed(0)
            pixels = photos(SIDE)
            name = f"{build.__name__.lower()}-{variant}.onnx"
            model, options = stir(build(), normalised(pixels)), variant.split("-")
            export(model, folder / name, options)
            if "kept" not in options:
                fold(model)
            before = copy.deepcopy(model.state_dict())
            cases.append({"name": name} | take_steps(model, pixels, "sgd"))
            want = renamed(before, model.state_dict(), folder / name)
            save_file(want | {"pixels": pixels}, folder / f"{name}.sgd.want.safetensors")
    print(json.dumps(cases))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
