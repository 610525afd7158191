"""Runs timm and transformers as their users do. Usage: pretrained.py MODE FOLDER, with JSON on standard input."""
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image

folder = Path(sys.argv[2])
torch.manual_seed(0)
torch.set_grad_enabled(False)


def photos():
    """PNG files of several shapes, cut from a real photograph."""
    whole = Image.open("/usr/share/backgrounds/mate/nature/LadyBird.jpg").convert("RGB")
    for i, size in enumerate([(500, 375), (301, 463), (130, 97)]):
        path = folder / f"{i}.png"
        whole.resize(size).save(path)
        yield path


def load(library, name):
    """A library's model, its preprocessing and its labels."""
    if library == "timm":
        model = timm.create_model(f"local-dir:{name}" if Path(name).exists() else f"hf-hub:{name}", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_data_config({}, model=model))
        labels = model.pretrained_cfg.get("label_names") or timm.data.ImageNetInfo().label_descriptions()
        return lambda image: model(transform(image)[None])[0], labels
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    if transformers.AutoConfig.from_pretrained(name).architectures[0].endswith("Model"):  # a backbone has no labels
        backbone = transformers.AutoModel.from_pretrained(name).eval()
        return lambda image: backbone(**processor(image, return_tensors="pt")).pooler_output[0], defaultdict(str)
    model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    return lambda image: model(**processor(image, return_tensors="pt")).logits[0], model.config.id2label


def predict(specs):
    files = list(photos())
    for library, name in specs:
        run, labels = load(library, name)
        scores = [run(Image.open(file)) for file in files]
        yield [{"file": str(f), "scores": s.tolist(), "label": labels[int(s.argmax())]} for f, s in zip(files, scores)]


def settle(model):
    """Gives batch norm true statistics, and leaves no scale at zero."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.uniform_(0.5, 1)
    model.train()(torch.randn(4, 3, 64, 64))
    return model.eval()


def save(_):
    """Folders of models with random weights, and settings that the published ones lack."""
    names = ["ant", "bee", "cat"]
    overlay = {"input_size": (3, 96, 96), "crop_mode": "squash", "crop_pct": 0.9, "interpolation": "bilinear"}
    model = settle(timm.create_model("resnet34", num_classes=3, pretrained_cfg_overlay=overlay))
    timm.models.save_for_hf(model, folder / "timm", model_config={"label_names": names}, safe_serialization=False)
    yield "timm", str(folder / "timm")

    config = transformers.ResNetConfig(depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic", id2label=dict(enumerate(names)))
    model = settle(transformers.ResNetForImageClassification(config))
    for name, settings in {
        "small": {"size": {"shortest_edge": 65}, "resample": 2, "crop_pct": 0.8, "do_normalize": False},
        "large": {"size": {"shortest_edge": 384}, "rescale_factor": 1 / 127.5},
    }.items():
        model.save_pretrained(folder / name)
        transformers.ConvNextImageProcessor(**settings).save_pretrained(folder / name)
        yield "transformers", str(folder / name)

    model.resnet.save_pretrained(folder / "backbone")
    transformers.ConvNextImageProcessor(size={"shortest_edge": 32}).save_pretrained(folder / "backbone")


def reload(case):
    """Loads weights that Gaggle saved into their library's own model, and scores an image that is prepared already."""
    from safetensors.torch import load_file

    config = transformers.AutoConfig.from_pretrained(case["Like"], num_labels=case["Classes"])
    model = transformers.ResNetForImageClassification(config).eval()
    model.load_state_dict(load_file(case["Weights"]), strict=True)
    side = int((len(case["Input"]) // 3) ** 0.5)
    yield from model(torch.from_numpy(np.float32(case["Input"]).reshape(1, 3, side, side))).logits[0].tolist()


print(json.dumps(list({"predict": predict, "save": save, "reload": reload}[sys.argv[1]](json.load(sys.stdin)))))
