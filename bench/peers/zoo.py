"""Writes six common models as ONNX files, at full size with random weights. A file that exists is kept.

Usage: zoo.py FOLDER MODEL...
"""

import sys
from pathlib import Path

import timm
import torch
import transformers


class Encoder(torch.nn.Module):
    """A BERT with the sizes of all-MiniLM-L6-v2."""

    def __init__(self) -> None:
        super().__init__()
        sizes = transformers.BertConfig(
            hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
        )
        self.bert = transformers.BertModel(sizes, add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def inputs(name: str, batch: int) -> dict[str, torch.Tensor]:
    if name == "minilm":
        tokens = torch.randint(1, 30_000, (batch, 128))
        return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    return {"images": torch.randn(batch, 3, 224, 224)}


def build(name: str) -> torch.nn.Module:
    """Returns a model in evaluation mode. No weight is left at zero or one, so nothing can be folded away."""
    torch.manual_seed(0)
    model = Encoder() if name == "minilm" else timm.create_model(name)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim == 1:
                weight.add_(0.05 * torch.randn_like(weight))
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        model.train()(*inputs(name, 4).values())  # gives batch norm true statistics
    return model.eval()


def export(name: str, path: Path) -> None:
    """Writes a file whose batch, and any number of tokens, are free. It appears whole or not at all."""
    example = inputs(name, 2)
    free = {0: "batch", 1: "tokens"} if name == "minilm" else {0: "batch"}
    partial = path.with_suffix(".partial")
    torch.onnx.export(
        build(name),
        tuple(example.values()),
        partial,
        dynamo=False,
        opset_version=18,
        input_names=list(example),
        output_names=["output"],
        dynamic_axes=dict.fromkeys([*example, "output"], free),
    )
    partial.rename(path)


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        path = folder / f"{name}.onnx"
        if not path.exists():
            export(name, path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
