"""What the newest PyTorch expects of its launcher, and the backend found without an import. Start it with gaggle run."""

import datetime
import os

import torch.distributed as dist
from ranks import raises

assert dist.is_torchelastic_launched()
dist.init_process_group("gaggle")
me = dist.get_rank()
store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
store.set(f"from {me}", "here")
store.barrier("both", 2)
assert store.check([f"from {1 - me}"])
with raises(dist.DistStoreError):
    store.barrier(f"only {me}", 2, datetime.timedelta(seconds=0.1))
assert store.get(f"from {me}") == b"here"
dist.barrier()
print(f"passed: {me} of 2")
