"""Usage: checkpoints.py DIR writes checkpoints to DIR, and prints the weights that each holds, or why it is refused.

checkpoints.py fixtures DIR rewrites the small files that the Go-only tests of tensor/torch read.
"""

import argparse
import collections
import hashlib
import io
import json
import sys
import warnings
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torchvision
from torch import nn

warnings.simplefilter("ignore")
torch.manual_seed(0)
torch.set_num_threads(1)
NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (16, 32, 64)] + ["int8", "uint8", "bfloat16"]


class Tagged(torch.Tensor):
    pass


def saved(obj, legacy=False, protocol=2):
    file = io.BytesIO()
    torch.save(obj, file, pickle_protocol=protocol, _use_new_zipfile_serialization=not legacy)
    return file.getvalue()


def rezipped(content, change=lambda name, data: data, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w", method) as new:
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), change(name, old.read(name)), method)
    return file.getvalue()


def to_big_endian(name, data):
    """Converts a record of a file whose storages are all float32."""
    if name.endswith("/byteorder"):
        return b"big"
    return np.frombuffer(data, "u4").byteswap().tobytes() if "/data/" in name else data


def network():
    return nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(3, 2))


def stepped(model, kind=torch.optim.Adam, **options):
    optimizer = kind(model.parameters(), **options)
    for p in model.parameters():
        p.grad = torch.ones_like(p)
    optimizer.step()
    return optimizer.state_dict()


def every_type():
    weights = {name: torch.randint(256, (3, 40), dtype=torch.uint8).view(getattr(torch, name)) for name in NUMBERS}
    weights["bool"] = torch.rand(3, 5) < 0.5
    weights |= {name + ".t": t.t() for name, t in weights.items()}
    bits = torch.arange(-32768, 32768, dtype=torch.int16)
    return weights | {"all.float16": bits.clone().view(torch.float16), "all.bfloat16": bits.clone().view(torch.bfloat16)}


def every_layout():
    base = torch.randn(4, 5, 6, 7)
    noted, parameter = torch.randn(2), nn.Parameter(torch.randn(2))
    noted.note = parameter.note = "an attribute"
    weights = {
        "whole": base,
        "tied": base,
        "offset": base[2],
        "strided": base[1:, ::2, 3:5, 1::3],
        "diagonal": base.diagonal(1, 1, 3),
        "windows": base.flatten().unfold(0, 9, 4),
        "expanded": torch.randn(3, 1).expand(2, 3, 4),
        "channels_last": torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
        "scalar": base[1, 2, 3, 4],
        "empty": torch.empty(0, 3),
        "empty.view": base[4:],
        "parameter": nn.Parameter(base[3].transpose(0, 2)),
        "noted": noted,
        "noted.parameter": parameter,
        "subclass": torch.randn(2).as_subclass(Tagged),
        "ünïcode": torch.ones(1),
    }
    for i in range(50):
        shape, stride = torch.randint(1, 5, (2, i % 6)).tolist()
        weights[f"random.{i}"] = base.as_strided(shape, [(s - 1) ** 2 for s in stride], i)
    return weights


def clutter():
    cycle = ([],)
    cycle[0].append(cycle)
    return {
        "args": argparse.Namespace(lr=0.1, out=Path("runs"), device=torch.device("cpu"), dtype=torch.half),
        "numpy": [np.float64(0.5), np.int32(3), np.arange(3000.0), np.random.default_rng(0), np.random.get_state()],
        "python": [{1}, frozenset({2}), b"\xff", bytes(300), bytearray(3), 1j, 2**40, -(2**3000), range(3), cycle, "x" * 9000],
        "counts": collections.Counter({(1, 2): 3}),
        "metrics": {"loss": torch.tensor(0.5), "accuracy": torch.tensor(0.9)},
        "rng": {"cpu": torch.get_rng_state()},
        "odd": [torch.ones(2, dtype=torch.cfloat), torch.eye(2).to_sparse(), torch.ones(2).to(torch.float8_e5m2)],
        "quantized": torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.qint32),
        "criterion": nn.CrossEntropyLoss(torch.ones(2)),
    }


def objects():
    """Yields a name, an object to save, and its weights or the words of the refusal."""
    model, other = network(), network().state_dict()
    adam, sgd = stepped(model), stepped(model, torch.optim.SGD, momentum=0.9)
    weights = model.state_dict()
    for name, bare in {"bare": weights, "types": every_type(), "layouts": every_layout()}.items():
        yield name, bare, bare
    yield "parameters", model.state_dict(keep_vars=True), weights
    yield "extra-state", weights | {"0._extra_state": {"version": 2}}, weights
    yield "pair", (weights, sgd), weights
    yield "list", [adam, weights], weights
    for key in "state_dict", "model", "model_state_dict", "net", "backbone":
        yield key, clutter() | {"optimizer": adam, "model_ema": other, key: weights, "epoch": 3}, weights
    yield "deep", {"run": [{"best": {"model": weights, "loss": torch.tensor(1.0)}}], "teacher": other}, weights
    yield "ema-alone", {"ema": weights, "optimizer": adam}, weights
    yield "parallel", nn.DataParallel(model).state_dict(), weights
    yield "compiled", torch.compile(nn.DataParallel(model), backend="eager").state_dict(), weights
    wrapped = nn.ModuleDict({"model": torch.compile(model, backend="eager")})
    yield "lightning", {"state_dict": wrapped.state_dict(), "optimizer_states": [adam]}, weights

    yield "ambiguous", {"generator": weights, "critic": other}, '["critic"], ["generator"]'
    yield "module", model, "model.state_dict()"
    yield "nested-module", clutter() | {"model": model, "optimizer": adam}, "whole pickled model"
    yield "optimizer", adam, "no model's state dict"
    yield "tensor", torch.ones(3), "no model's state dict"
    yield "complex", {"weight": torch.ones(2, dtype=torch.cfloat)}, "ComplexFloat"
    yield "float8", {"weight": torch.ones(2).to(torch.float8_e5m2)}, "float8_e5m2"
    yield "sparse", {"weight": torch.eye(2).to_sparse()}, "sparse"
    yield "meta", {"weight": torch.empty(2, device="meta")}, "meta"
    yield "negated", {"weight": torch.ones(2)._neg_view()}, "resolve_neg"


def files():
    """Yields a name, the content of a file, and its weights or the words of the refusal."""
    for name, obj, want in objects():
        for protocol in range(2, 6):
            yield f"{name}-zip-{protocol}", saved(obj, False, protocol), want
            yield f"{name}-legacy-{protocol}", saved(obj, True, protocol), want

    weights = every_layout()
    content = saved(weights)
    yield "deflated", rezipped(content, method=zipfile.ZIP_DEFLATED), weights
    yield "big-endian", rezipped(content, to_big_endian), weights
    with mock.patch("zipfile.ZIP64_LIMIT", 0):
        yield "zip64", rezipped(content), weights
    with mock.patch("torch.serialization.location_tag", lambda _: "cuda:1"):
        yield "cuda-zip", saved(weights), weights
        yield "cuda-legacy", saved(weights, legacy=True), weights
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        yield "no-checksums", saved(weights), weights
    yield "truncated-zip", content[:-100], "truncated"
    yield "truncated-legacy", saved(weights, legacy=True)[:-1], "truncated"

    script = io.BytesIO()
    torch.jit.save(torch.jit.script(network()), script)
    yield "torchscript", script.getvalue(), "TorchScript"

    # The limits that a real file comes nearest to count tensors, so a narrow network tests them as well.
    with torch.device("meta"):
        resnet = torchvision.models.resnet152()
    for module in resnet.modules():
        for name, t in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            small = torch.randn([min(n, 3) for n in t.shape]).to(t.dtype)
            setattr(module, name, nn.Parameter(small) if isinstance(t, nn.Parameter) else small)
    yield "resnet152", saved({"optimizer": stepped(resnet), "model": resnet.state_dict()}), resnet.state_dict()


def describe(t):
    flat = torch.empty(t.shape, dtype=t.dtype).copy_(t.detach()).flatten()
    digest = hashlib.sha256(flat.view(torch.uint8).numpy().tobytes()).hexdigest()
    return f"{str(t.dtype).removeprefix('torch.')}[{' '.join(map(str, t.shape))}] {digest}"


def write_cases(folder):
    cases = {}
    for name, content, want in files():
        (folder / name).write_bytes(content)
        cases[name] = {"Refusal": want} if isinstance(want, str) else {"Weights": {k: describe(t) for k, t in want.items()}}
    print(json.dumps(cases))


def write_fixtures(folder):
    base = torch.arange(6.0).view(2, 3)
    weights = {
        "module.weight": nn.Parameter(base),
        "module.transposed": base.t(),
        "module.expanded": base[1, 1:].expand(2, 2),
        "module.half": torch.tensor([1, -2], dtype=torch.half),
        "module.count": torch.tensor(7, dtype=torch.uint16),
        "module.empty": torch.empty(0, 2, dtype=torch.bool),
    }
    optimizer = {"state": {0: {"momentum_buffer": torch.full((4,), 9.0)}}, "param_groups": [{"lr": 0.1}]}
    nested = {"args": argparse.Namespace(lr=np.float64(0.1)), "optimizer": optimizer, "model": weights}
    (folder / "pair.pt").write_bytes(saved((weights, optimizer)))
    (folder / "legacy.pt").write_bytes(saved(nested, legacy=True))
    (folder / "protocol5.pt").write_bytes(saved(nested, legacy=True, protocol=5))
    (folder / "module.pt").write_bytes(saved(nn.Linear(1, 1)))


if __name__ == "__main__":
    (write_fixtures if sys.argv[1] == "fixtures" else write_cases)(Path(sys.argv[-1]))
