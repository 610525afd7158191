"""Trains in each of PyTorch's parallel ways, and checks the weights.

Usage, under a launcher of two ranks: training.py FOLDER [accelerate]
"""

import os
import sys

import gaggle.torch  # noqa: F401
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

torch.manual_seed(0)
DATA = TensorDataset(torch.randn(320, 1, 12, 12), torch.randint(10, (320,)))


def network(seed, norm=nn.Identity):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Conv2d(1, 8, 3), norm(8), nn.ReLU(), nn.Flatten(), nn.Linear(800, 401), nn.Linear(401, 10))


def my_batches(**options):
    return DataLoader(DATA, 8, sampler=DistributedSampler(DATA, shuffle=False), **options)


def weights(model):
    return [(x.full_tensor() if hasattr(x, "full_tensor") else x).clone() for x in model.state_dict().values()]


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
    before = weights(model)
    assert len(batches) == 20
    for images, labels in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    after = weights(model)
    assert (after[0] - before[0]).abs().max() > 0.01
    return after


def same(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=1e-5)


def ddp_matches_gloo():
    def on(group, options):
        model = network(dist.get_rank(), nn.BatchNorm2d)  # so that rank 0's weights must be sent
        model = nn.parallel.DistributedDataParallel(model, process_group=group, bucket_cap_mb=0.01, **options)
        return train(model, my_batches(num_workers=2, multiprocessing_context="fork"))

    gloo = dist.new_group(backend="gloo")
    for options in {}, {"find_unused_parameters": True, "gradient_as_bucket_view": True}, {"static_graph": True}:
        same(on(None, options), on(gloo, options))


def sharded(seed, mesh):
    model = network(seed)
    for part in model[0], model[4], model:
        fully_shard(part, mesh=mesh)
    return model


def fsdp_matches(alone):
    mesh = init_device_mesh("cpu", (2,))
    trained = sharded(0, mesh)
    same(train(trained, my_batches()), alone)

    checkpoint.save(get_model_state_dict(trained), checkpoint_id=sys.argv[1])
    loaded = sharded(1, mesh)
    checkpoint.load(state := get_model_state_dict(loaded), checkpoint_id=sys.argv[1])
    set_model_state_dict(loaded, state)
    same(weights(loaded), alone)

    replicated = init_device_mesh("cpu", (2, 1), mesh_dim_names=("replicate", "shard"))
    same(train(sharded(0, replicated), my_batches()), alone)


def accelerate_matches(alone):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    model, batches = accelerator.prepare(network(0), DataLoader(DATA, 8))
    assert dist.get_backend(model.process_group) == "gaggle"
    same(train(model, batches), alone)
    assert accelerator.gather(torch.tensor([dist.get_rank()])).tolist() == [0, 1]


dist.init_process_group("gaggle")
alone = train(network(0), DataLoader(DATA, 16))
ddp_matches_gloo()
fsdp_matches(alone)
if "accelerate" in sys.argv[2:]:
    accelerate_matches(alone)
os.write(1, f"passed: {dist.get_rank()} of 2\n".encode())  # in one write, as torchrun does not keep lines whole
dist.destroy_process_group()
