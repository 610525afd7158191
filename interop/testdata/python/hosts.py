"""A sum through torch.distributed, between ranks that the environment places."""

import gaggle.torch  # noqa: F401
import torch
import torch.distributed as dist

dist.init_process_group("gaggle")
me, n = dist.get_rank(), dist.get_world_size()
x = torch.full((100_000,), me)
dist.all_reduce(x)
assert (x == sum(range(n))).all()
far = dist.new_group([2, 3])
if me >= 2:
    dist.barrier(far)
dist.barrier()
print(f"passed: {me} of {n}")
