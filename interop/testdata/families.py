"""Makes and loads the models of timm and transformers. Usage: families.py MODE FOLDER, with JSON on standard input."""
import contextlib
import json
import sys
from pathlib import Path

import timm
import torch
import transformers
from PIL import Image
from stirring import stir

folder = Path(sys.argv[2])
torch.manual_seed(0)
torch.set_grad_enabled(False)

SIZES = {"tiny": (192, 12, 3), "small": (384, 12, 6), "base": (768, 12, 12), "large": (1024, 24, 16), "giant": (1536, 40, 24)}


def encoder(config, size, **settings):
    width, depth, heads = SIZES[size]
    return config(hidden_size=width, num_hidden_layers=depth, num_attention_heads=heads, **settings)


def photo():
    return Image.open(folder / "photo.png")


def of_timm(name, side, classes, **model_args):
    overlay = {"input_size": (3, side, side)}
    model = timm.create_model(name, num_classes=classes, pretrained_cfg_overlay=overlay, **model_args)
    transform = timm.data.create_transform(**timm.data.resolve_data_config({}, model=model))
    # With the statistics of unlike images, a deep random network's outputs explode, and its rounding with them.
    stir(model, torch.stack([transform(photo().rotate(angle)) for angle in range(0, 360, 60)]))
    timm.models.save_for_hf(model, folder / name, model_args=model_args, safe_serialization=True)
    return name, lambda image: model(transform(image)[None])


def of_transformers(name, model, processor, **saving):
    stir(model).save_pretrained(folder / name, **saving)
    processor.save_pretrained(folder / name)
    output = "logits" if hasattr(model, "classifier") else "pooler_output"
    return name, lambda image: model(**processor(image, return_tensors="pt"))[output]


def random_models():
    yield of_timm("vit_tiny_patch16_224", 64, 5, img_size=64)
    yield of_timm("vit_tiny_patch16_384", 384, 0)
    yield of_timm("convnext_atto", 70, 0)
    yield of_timm("convnext_tiny", 64, 5)
    yield of_timm("mobilenetv3_small_050", 96, 0)
    yield of_timm("mobilenetv3_large_100", 96, 5)
    yield of_timm("tf_mobilenetv3_small_075", 98, 5)
    yield of_timm("efficientnet_b2", 96, 0)
    yield of_timm("tf_efficientnet_b0", 100, 5)
    yield of_timm("resnet18", 96, 0)

    t = transformers
    vit = encoder(t.ViTConfig, "tiny", intermediate_size=768, image_size=48, num_labels=5)
    square = {"height": 48, "width": 48}
    yield of_transformers("vit", t.ViTForImageClassification(vit), t.ViTImageProcessor(size=square), max_shard_size="8MB")
    cropping = t.ViTImageProcessor(size={"height": 57, "width": 57}, crop_size=square, do_center_crop=True)
    yield of_transformers("vit-pooler", t.ViTModel(vit), cropping)
    dinov2 = encoder(t.Dinov2Config, "small", image_size=42, num_labels=5)
    larger = t.BitImageProcessor(size={"shortest_edge": 81}, crop_size={"height": 72, "width": 72})
    yield of_transformers("dinov2", t.Dinov2ForImageClassification(dinov2), larger)


def save(_):
    """Folders of models with random weights, and their outputs for a photograph."""
    Image.open("/usr/share/backgrounds/mate/nature/LadyBird.jpg").convert("RGB").resize((301, 213)).save(folder / "photo.png")
    return {name: run(photo())[0].tolist() for name, run in random_models()}


def shapes(names):
    """The shape of each weight of each architecture."""
    def create(name):
        if name.startswith("dinov2_"):
            size = name.removeprefix("dinov2_")
            return transformers.Dinov2ForImageClassification(encoder(transformers.Dinov2Config, size, use_swiglu_ffn=size == "giant"))
        return timm.create_model(name, num_classes=2)

    with torch.device("meta"):
        return {name: {key: list(t.shape) for key, t in create(name).state_dict().items()} for name in names}


def unknown(_):
    """Folders of small models that have no family."""
    t = transformers
    timm.models.save_for_hf(timm.create_model("test_resnet"), folder / "timm", safe_serialization=True)
    config = t.RegNetConfig(depths=[1], hidden_sizes=[8], groups_width=4, id2label={0: "cat", 1: "dog"})
    t.RegNetForImageClassification(config).save_pretrained(folder / "images")
    t.ConvNextImageProcessor(size={"shortest_edge": 32}).save_pretrained(folder / "images")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "text"]
    config = t.BertConfig(vocab_size=len(words), hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
    t.BertForSequenceClassification(config).save_pretrained(folder / "text")
    t.BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(folder / "text")
    (folder / "bare").mkdir()
    torch.save(own_module().state_dict(), folder / "bare" / "weights.pt")


def own_module():
    model = torch.nn.Sequential()
    model.conv1, model.pool = torch.nn.Conv2d(3, 4, 3), torch.nn.AdaptiveAvgPool2d(1)
    model.flatten, model.fc = torch.nn.Flatten(), torch.nn.Linear(4, 2)
    return model


def export(programs):
    """Runs the lines that an error gave, in the folder of their model."""
    for name, lines in programs.items():
        with contextlib.chdir(folder / name), torch.enable_grad():
            exec(lines.replace("model = ...", "model = own_module()"), {"own_module": own_module})  # noqa: S102


modes = {"save": save, "shapes": shapes, "unknown": unknown, "export": export}
print(json.dumps(modes[sys.argv[1]](json.load(sys.stdin))))
