"""Takes three steps with each family. Usage: steps.py FOLDER

A case is a model in FOLDER/NAME, and FOLDER/NAME.OPTIMIZER.want.safetensors has its images and its weights afterwards.
It prints the cases as JSON.
"""
import copy
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from stirring import stir

STEPS, ROWS, CLASSES = 3, 4, 5
Tensors = dict[str, torch.Tensor]


def photos(side: int) -> torch.Tensor:
    """Returns the pixels of all steps, channels last. Each image has colours of its own, which pooling keeps."""
    blots = torch.nn.functional.interpolate(torch.rand(STEPS * ROWS, 3, 3, 3), side, mode="bilinear")
    return (175 * blots + 80 * torch.rand_like(blots)).byte().permute(0, 2, 3, 1).contiguous()


def normalised(pixels: torch.Tensor) -> torch.Tensor:
    return (pixels.permute(0, 3, 1, 2).contiguous() / 255 - 0.5) / 0.25


def take_steps(model: torch.nn.Module, pixels: torch.Tensor, optimizer_name: str) -> dict[str, object]:
    """Trains the model, and returns the settings and the mean loss. Image i has the label i % CLASSES."""
    batches = zip(normalised(pixels).split(ROWS), (torch.arange(len(pixels)) % CLASSES).split(ROWS))
    optimizer, losses = None, []
    model.train()
    for images, labels in batches:
        model.zero_grad()
        scores = model(images)
        loss = torch.nn.functional.cross_entropy(getattr(scores, "logits", scores), labels)
        loss.backward()
        optimizer = optimizer or new_optimizer(model, optimizer_name)
        optimizer.step()
        losses.append(loss.item())
    return {"optimizer": optimizer_name, "lr": optimizer.defaults["lr"], "loss": sum(losses) / STEPS}


def new_optimizer(model: torch.nn.Module, name: str) -> torch.optim.Optimizer:
    """Takes a model that has its first gradients."""
    if name == "adamw":  # a smaller eps would magnify the rounding in a gradient that cancels, as a key's bias does
        groups = []
        for key, p in model.named_parameters():
            is_head, decays = key.startswith(("head.", "classifier.")), p.ndim > 1 and key.endswith("weight")
            groups.append({"params": [p], "lr": 1e-3 if is_head else 1e-4, "weight_decay": 0.1 * decays})
        return torch.optim.AdamW(groups, 1e-4, eps=1e-4)
    # A longer step would let rounding grow from one step to the next.
    norm = torch.nn.utils.get_total_norm([p.grad for p in model.parameters() if p.grad is not None])
    return torch.optim.SGD(model.parameters(), 0.01 / norm.item(), momentum=0.9, weight_decay=1e-3)


def save(model: torch.nn.Module, folder: Path, **model_args: int) -> Tensors:
    """Saves a model as its library does, and returns the weights under their names there."""
    if isinstance(model, transformers.PreTrainedModel):
        model.save_pretrained(folder)
        transformers.ViTImageProcessor(size=model.config.image_size).save_pretrained(folder)
    else:
        timm.models.save_for_hf(model, folder, model_args=model_args, safe_serialization=True)
    return load_file(folder / "model.safetensors")


def families() -> Iterator[tuple[str, torch.nn.Module, int, dict[str, int]]]:
    """Gives a name, a model, the side of the images, and what timm must be told to build the model again."""
    for name, side, model_args in [
        ("vit_tiny_patch16_224", 48, {"img_size": 48}),
        ("convnext_atto", 70, {}),  # its perceptrons are convolutions
        ("convnext_tiny", 32, {}),
        ("mobilenetv3_large_100", 64, {}),
        ("tf_mobilenetv3_small_075", 66, {}),  # it pads one side more than the other
        ("efficientnet_b0", 64, {}),
        ("tf_efficientnet_b0", 68, {}),
    ]:
        overlay = {"input_size": (3, side, side)}
        yield name, timm.create_model(name, num_classes=CLASSES, pretrained_cfg_overlay=overlay, **model_args), side, model_args

    vit = transformers.ViTConfig(hidden_size=192, num_attention_heads=3, intermediate_size=768, image_size=32, num_labels=CLASSES)
    yield "vit", transformers.ViTForImageClassification(vit), 32, {}
    dinov2 = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=70, num_labels=CLASSES)
    yield "dinov2", transformers.Dinov2ForImageClassification(dinov2), 42, {}  # its positions are interpolated


def main(folder: Path) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cases = []
    for name, first, side, model_args in families():
        pixels = photos(side)
        save(stir(first, normalised(pixels)), folder / name, **model_args)
        for optimizer in ["sgd", "adamw"] if "vit" in name or name == "dinov2" else ["sgd"]:
            model = copy.deepcopy(first)
            case = {"name": name} | take_steps(model, pixels, optimizer)
            with tempfile.TemporaryDirectory() as scratch:
                save_file(save(model, Path(scratch)) | {"pixels": pixels}, folder / f"{name}.{optimizer}.want.safetensors")
            cases.append(case)
    print(json.dumps(cases))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
