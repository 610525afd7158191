"""Exports small models with random weights, and saves ONNX Runtime's answers at sizes that were not the exported ones.

Usage: onnx_models.py torchscript|dynamo|sklearn|text FOLDER. For each NAME.onnx it writes NAME.I.inputs and NAME.I.outputs
as safetensors, and it prints the names.
"""
import contextlib
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import save_file


def networks():
    """Yields a name, what the network takes, and the network. It takes "text", "any image", or images of a size."""
    import timm
    import torch
    import transformers as hf
    from torch import nn
    from torchvision import models as tv

    class Text(nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, input_ids, attention_mask):
            return self.model(input_ids=input_ids, attention_mask=attention_mask).to_tuple()

    class Image(nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, images):
            return tuple(self.model(images).values())

    class UNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.PReLU(8))
            self.inner = nn.Sequential(
                nn.MaxPool2d(2), nn.Conv2d(8, 16, 3, padding=1), nn.InstanceNorm2d(16, affine=True), nn.LeakyReLU(),
                nn.ConvTranspose2d(16, 8, 2, 2),
            )
            self.last = nn.Sequential(nn.Conv2d(16, 12, 1), nn.PixelShuffle(2), nn.Upsample(scale_factor=2), nn.Softmax(1))

        def forward(self, images):
            x = self.first(images)
            return self.last(torch.cat([x, self.inner(x)], 1))

    def mobilenet():
        return tv.MobileNetV2(10, inverted_residual_setting=[[1, 16, 1, 1], [4, 24, 2, 2]])

    def deeplab():
        body = tv._utils.IntermediateLayerGetter(mobilenet().features, {"3": "out"})
        head = nn.Sequential(tv.segmentation.deeplabv3.ASPP(24, [2, 4], 16), nn.Conv2d(16, 5, 1))
        return Image(tv.segmentation.DeepLabV3(body, head))

    yield "resnet", "any image", tv.ResNet(tv.resnet.BasicBlock, [1, 1, 1, 1], num_classes=10)
    yield "squeezenet", 67, tv.squeezenet1_1(num_classes=10)
    yield "shufflenet", 64, tv.ShuffleNetV2([2, 1, 1], [8, 16, 32, 64, 64], num_classes=10)
    yield "densenet", 64, tv.DenseNet(8, (2, 2), 16, num_classes=10)
    yield "mobilenetv2", "any image", mobilenet()
    yield "swin", 32, tv.SwinTransformer([4, 4], 16, [2, 1], [2, 4], [4, 4], num_classes=10)
    yield "deeplab", "any image", deeplab()
    yield "unet", "any image", UNet()

    yield "vit", 64, timm.create_model("test_vit", img_size=64, depth=2)
    yield "convnext", "any image", timm.create_model("test_convnext", ls_init_value=0.5)
    yield "efficientnet", 64, timm.create_model("test_efficientnet_gn")
    yield "mobilenetv3", 64, timm.create_model("tf_mobilenetv3_small_075", exportable=True)
    yield "mixer", 32, timm.models.MlpMixer(10, img_size=32, patch_size=8, num_blocks=2, embed_dim=32)

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
    text = {"vocab_size": 100, "initializer_range": 0.2, **sizes}
    yield "bert", "text", Text(hf.BertModel(hf.BertConfig(**text)))
    yield "roberta", "text", Text(hf.RobertaForSequenceClassification(hf.RobertaConfig(**text)))
    yield "mpnet", "text", Text(hf.MPNetModel(hf.MPNetConfig(**text)))
    yield "llama", "text", Text(hf.LlamaModel(hf.LlamaConfig(num_key_value_heads=2, use_cache=False, **text)))
    yield "dinov2", 42, Image(hf.Dinov2Model(hf.Dinov2Config(image_size=70, **sizes)))
    stages = {"depths": [1, 1], "sr_ratios": [2, 1], "hidden_sizes": [16, 32], "num_attention_heads": [1, 2]}
    segformer = hf.SegformerConfig(num_encoder_blocks=2, decoder_hidden_size=16, num_labels=5, **stages)
    yield "segformer", 64, Image(hf.SegformerForSemanticSegmentation(segformer))


def inputs(takes, rng, rows, length):
    if takes == "text":
        mask = np.arange(length) < length - np.arange(rows)[:, None]  # each row is one token shorter
        return {"input_ids": rng.integers(3, 100, (rows, length)), "attention_mask": mask.astype(np.int64)}
    size = (32 + 2 * length, 36 + 4 * length) if takes == "any image" else (takes, takes)
    return {"images": rng.standard_normal((rows, 3, *size), np.float32)}


def export(exporter, folder, rng):
    """Yields each file, and inputs for it."""
    import torch

    torch.manual_seed(0)
    for name, takes, model in networks():
        example = {key: torch.from_numpy(x) for key, x in inputs(takes, rng, 2, 8).items()}
        with torch.no_grad():
            for weight in model.parameters():
                if weight.ndim == 1:
                    weight.add_(0.05 * torch.randn_like(weight))
            for layer in model.modules():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    layer.momentum = 0.9
            model.train()(*example.values())  # gives batch norm statistics
        free = {0: "batch"} | {"text": {1: "tokens"}, "any image": {2: "height", 3: "width"}}.get(takes, {})
        if exporter == "dynamo":  # which also puts the weights in a file of their own
            options = {"dynamo": True, "dynamic_shapes": [free] * len(example), "verbose": False}
            options["opset_version"] = {"vit": 23, "bert": 23}.get(name)  # which has Attention
        else:
            opsets = {"squeezenet": 11, "unet": 11, "mobilenetv2": 12, "convnext": 13, "bert": 14, "vit": 20}
            options = {"dynamo": False, "dynamic_axes": dict.fromkeys(example, free), "opset_version": opsets.get(name, 17)}
        path = folder / f"{name}.onnx"
        torch.onnx.export(model.eval(), tuple(example.values()), path, input_names=list(example), **options)
        yield path, [inputs(takes, rng, 1, 5), inputs(takes, rng, 3, 13)]


def pipelines(folder, rng):
    """Yields each file, and inputs for it."""
    from skl2onnx import to_onnx
    from sklearn import decomposition, impute, linear_model, neural_network, pipeline
    from sklearn import preprocessing as pre

    x = (rng.standard_normal((200, 6)) * np.arange(1, 7) + 1).astype(np.float32)
    three = 10 * x[:, :3].argmax(1) + 5
    mlp = {"hidden_layer_sizes": (16, 8), "max_iter": 30, "random_state": 0}
    cases = {
        "mlp": (three, pre.StandardScaler(), neural_network.MLPClassifier(**mlp)),
        "mlp_binary": (x[:, 0] > 1, pre.MinMaxScaler(), neural_network.MLPClassifier(activation="tanh", **mlp)),
        "mlp_regressor": (x[:, 1], pre.RobustScaler(), neural_network.MLPRegressor(activation="logistic", **mlp)),
        "logistic": (three, pre.MaxAbsScaler(), pre.Normalizer(), linear_model.LogisticRegression()),
        "logistic_binary": (three // 20, pre.Normalizer("l1"), linear_model.LogisticRegression()),
        "ridge": (x[:, 0], impute.SimpleImputer(), decomposition.PCA(3), pre.PolynomialFeatures(), linear_model.Ridge()),
        "binarizer": (None, pre.Normalizer("max"), pre.Binarizer(threshold=0.2)),
    }
    for name, (y, *steps) in cases.items():
        path = folder / f"{name}.onnx"
        path.write_bytes(to_onnx(pipeline.make_pipeline(*steps).fit(x, y), x[:1]).SerializeToString())
        rows = 3 * rng.standard_normal((50, 6), np.float32)
        if name == "ridge":
            rows[::7, 2] = np.nan
        yield path, [{"X": rows[:1]}, {"X": rows}]


def written(folder, rng):
    """Yields a file for each model in onnx_models.txt, and inputs for it."""
    for text in Path(__file__).with_suffix(".txt").read_text().split("\n\n"):
        model = onnx.parser.parse_model(text)
        path = folder / f"{model.graph.name}.onnx"
        onnx.save(model, path)
        shapes = {port.name: port.type.tensor_type.shape.dim for port in model.graph.input}
        yield path, [
            {name: rng.standard_normal([d.dim_value or free for d in dims], np.float32) for name, dims in shapes.items()}
            for free in (1, 3)
        ]


def answer(path, cases):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    for i, case in enumerate(cases):
        outputs = {}
        for port, value in zip(session.get_outputs(), session.run(None, case)):
            maps = isinstance(value, list)  # of a ZipMap, from class to probability
            outputs[port.name] = np.array([list(row.values()) for row in value], np.float32) if maps else value
        save_file(case, path.with_suffix(f".{i}.inputs"))
        save_file(outputs, path.with_suffix(f".{i}.outputs"))
    return path.stem


if __name__ == "__main__":
    exporter, folder, rng = sys.argv[1], Path(sys.argv[2]), np.random.default_rng(0)
    with contextlib.redirect_stdout(sys.stderr):
        other = {"sklearn": pipelines, "text": written}.get(exporter)
        files = other(folder, rng) if other else export(exporter, folder, rng)
        names = [answer(path, cases) for path, cases in files]
    print(json.dumps(names))
