"""Trains with DistributedDataParallel on Gaggle and on Gloo, and prints how the weights differ. Start it with torchrun."""

import json

import gaggle.torch  # noqa: F401
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def train(group, **options):
    torch.manual_seed(0)
    data = TensorDataset(torch.randn(320, 1, 12, 12), torch.randint(10, (320,)))
    torch.manual_seed(dist.get_rank())  # so that rank 0's weights must be sent
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(800, 400), nn.Linear(400, 10))
    shared = nn.parallel.DistributedDataParallel(model, process_group=group, bucket_cap_mb=0.01, **options)
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
    before, steps = nn.utils.parameters_to_vector(model.parameters()).detach(), 0
    for images, labels in DataLoader(data, 8, sampler=DistributedSampler(data), num_workers=2, multiprocessing_context="fork"):
        optimizer.zero_grad()
        nn.functional.cross_entropy(shared(images), labels).backward()
        optimizer.step()
        steps += 1
    assert steps == 20 and (nn.utils.parameters_to_vector(model.parameters()) - before).abs().max() > 0.01
    return torch.cat([x.flatten() for x in model.state_dict().values()])


dist.init_process_group("gaggle")
gloo = dist.new_group(backend="gloo")
settings = [{}, {"find_unused_parameters": True, "gradient_as_bucket_view": True}, {"static_graph": True}]
worst = torch.stack([(train(None, **options) - train(gloo, **options)).abs().max() for options in settings]).max()
dist.all_reduce(worst, dist.ReduceOp.MAX, gloo)
if dist.get_rank() == 0:
    print(json.dumps(worst.item()))
dist.destroy_process_group()
