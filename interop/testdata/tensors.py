"""Saves models of named tensors as ONNX files, each with its data and what three steps of training make of it."""

import json
import sys
from collections.abc import Callable

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

ROWS, BATCH, TOKENS, OUTPUTS = 22, 8, 6, 3
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross-entropy": functional.cross_entropy,
    "NLL": functional.nll_loss,
    "MSE": functional.mse_loss,
    "BCE": functional.binary_cross_entropy_with_logits,
}


class Table(nn.Module):
    """Takes a category and some numbers."""

    def __init__(self, logs: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(5, 4)
        self.layers = nn.Sequential(nn.Linear(7, 16), nn.ReLU(), nn.Linear(16, OUTPUTS))
        self.logs = logs

    def forward(self, category: Tensor, numbers: Tensor) -> Tensor:
        scores = self.layers(torch.cat([self.embedding(category), numbers], 1))
        return scores.log_softmax(1) if self.logs else scores


class Text(nn.Module):
    """Is a small BERT that classifies."""

    def __init__(self) -> None:
        super().__init__()
        sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = transformers.BertConfig(vocab_size=50, num_labels=OUTPUTS, initializer_range=0.3, **sizes)
        self.bert = transformers.BertForSequenceClassification(config)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).logits


def target_for(loss: str) -> Tensor:
    if loss == "MSE":
        return torch.randn(ROWS, OUTPUTS)
    if loss == "BCE":
        return torch.randint(0, 3, (ROWS, OUTPUTS)) / 2
    return torch.randint(0, OUTPUTS, (ROWS,))


def save(path: str, model: nn.Module, inputs: dict[str, Tensor], loss: str) -> list[float]:
    """Returns the mean loss of the three steps, and the loss after them."""
    free = {name: {0: "batch", 1: "tokens"} if isinstance(model, Text) else {0: "batch"} for name in inputs}
    example = tuple(x[:2] for x in inputs.values())
    options = {"input_names": list(inputs), "dynamic_axes": free, "do_constant_folding": False, "dynamo": False}
    torch.onnx.export(model.eval(), example, f"{path}.onnx", **options)
    target = target_for(loss)
    np.savez(f"{path}.npz", target=target, **inputs)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    total = 0.0
    for rows in torch.arange(ROWS).split(BATCH):
        optimizer.zero_grad()
        value = LOSSES[loss](model(*(x[rows] for x in inputs.values())), target[rows])
        value.backward()
        optimizer.step()
        total += value.item() * len(rows)
    np.savez(f"{path}.trained.npz", **model.state_dict())
    return [total / ROWS, LOSSES[loss](model(*inputs.values()), target).item()]


torch.manual_seed(0)
table = {"category": torch.randint(0, 5, (ROWS,)), "numbers": 3 * torch.randn(ROWS, 3)}
mask = (torch.arange(TOKENS) <= torch.randint(0, TOKENS, (ROWS, 1))).long()
text = {"input_ids": torch.randint(1, 50, (ROWS, TOKENS)) * mask, "attention_mask": mask}
results = {f"table {loss}": save(f"{sys.argv[1]}/table {loss}", Table(loss == "NLL"), table, loss) for loss in LOSSES}
for loss in ("cross-entropy", "BCE"):
    encoder = Text()
    for weight in encoder.parameters():  # or the exporter would merge those that are equal
        weight.data += 0.05 * torch.randn_like(weight)
    results[f"text {loss}"] = save(f"{sys.argv[1]}/text {loss}", encoder, text, loss)
print(json.dumps(results))
