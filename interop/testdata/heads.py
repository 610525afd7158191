"""Makes models to fine-tune, and loads the results. Usage: heads.py MODE FOLDER. Prints outputs for a grey image."""
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from safetensors.torch import load_file
from torch import nn

SIDE = 32
folder = Path(sys.argv[2])


class Normalised(nn.Module):
    """A classifier with constants under names that say nothing, and batch norms that start out equal."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("a", torch.rand(1, 3, 1, 1))
        self.register_buffer("b", torch.rand(1, 3, 1, 1) + 1)
        self.register_buffer("c", torch.ones(4, 4).tril())
        self.conv = nn.Conv2d(3, 8, 8, stride=8)
        self.bn1, self.bn2 = nn.BatchNorm2d(8), nn.BatchNorm2d(8)
        self.fc = nn.Linear(8, 5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.bn1(self.conv((x - self.a) / self.b).relu())
        return self.fc(self.bn2((x * self.c).relu()).mean((2, 3))).softmax(1)


def cases() -> Iterator[tuple[str, nn.Module, dict]]:
    """Yields each model, with the settings of its export. Every batch is fixed at 2."""
    t = transformers
    tokens = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": SIDE, "patch_size": 8}
    pooled = {"output_names": ["last_hidden_state", "pooler_output"]}
    yield "normalised", Normalised(), {}
    yield "squeezenet", torchvision.models.squeezenet1_1(num_classes=5), {}
    yield "torchvision-vit", torchvision.models.VisionTransformer(SIDE, 8, 1, 2, 16, 32, num_classes=5), {}
    yield "resnet-backbone", timm.create_model("test_resnet", num_classes=0), {}
    yield "convnext", timm.create_model("test_convnext", num_classes=5), {}
    yield "vit-dynamo", timm.create_model("test_vit", num_classes=5, img_size=SIDE, depth=1), {"dynamo": True}
    yield "dinov2-backbone", t.Dinov2Model(t.Dinov2Config(**tokens)), pooled
    config = t.RegNetConfig(depths=[1], hidden_sizes=[8], groups_width=4)
    yield "regnet-backbone", t.RegNetModel(config), pooled


def export(path: Path, model: nn.Module, settings: dict) -> list[float]:
    images = torch.full((2, 3, SIDE, SIDE), 0.5)
    torch.onnx.export(model.eval(), (images,), path, **{"dynamo": False, "verbose": False} | settings)
    output = model(images)
    return getattr(output, "pooler_output", output)[0].flatten().tolist()


def export_all() -> dict[str, list[float]]:
    return {name: export(folder / f"{name}.onnx", model, settings) for name, model, settings in cases()}


# The smallest of each family, with any settings that timm needs.
TIMM = {"resnet18": {}, "vit_tiny_patch16_224": {"img_size": SIDE}, "convnext_atto": {}, "mobilenetv3_small_050": {}, "tf_efficientnet_b0": {}}


def save_backbones() -> None:
    for name, settings in TIMM.items():
        model = timm.create_model(name, num_classes=0, pretrained_cfg_overlay={"input_size": (3, SIDE, SIDE)}, **settings)
        timm.models.save_for_hf(model, folder / name, model_args=settings, safe_serialization=True)
    t = transformers
    for name, model in {
        "resnet": t.ResNetModel(t.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])),
        "vit": t.ViTModel(t.ViTConfig(hidden_size=192, num_attention_heads=3, intermediate_size=768, image_size=SIDE)),
        "dinov2": t.Dinov2Model(t.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=42)),
    }.items():
        model.save_pretrained(folder / name)
        t.ViTImageProcessor(size={"height": SIDE, "width": SIDE}).save_pretrained(folder / name)


def load_tuned() -> dict[str, list[float]]:
    """Loads each NAME.tuned, which has ten classes, as its library's classifier."""
    outputs = {}
    for saved in folder.glob("*.tuned"):
        name = saved.stem
        if name in TIMM:
            model = timm.create_model(name, num_classes=10, **TIMM[name])
            model.load_state_dict(load_file(saved / "model.safetensors"), strict=True)
        else:
            config = transformers.AutoConfig.from_pretrained(folder / name, num_labels=10)
            model, report = transformers.AutoModelForImageClassification.from_pretrained(saved, config=config, output_loading_info=True)
            assert not any(report.values()), report
        output = model.eval()(torch.full((1, 3, SIDE, SIDE), 0.5))
        outputs[name] = getattr(output, "logits", output)[0].tolist()
    return outputs


torch.manual_seed(0)
print(json.dumps({"export": export_all, "save": save_backbones, "load": load_tuned}[sys.argv[1]]()))
