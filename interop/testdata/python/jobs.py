"""A message from rank 0 to rank 1, and a sum in a new group. The ranks never leave. Usage: jobs.py BACKEND SIZE"""

import os
import sys

import gaggle.torch  # noqa: F401
import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


def rank_main(rank, backend, size):
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
    dist.init_process_group(backend, rank=rank, world_size=size)
    x = torch.tensor([float(rank == 0)])
    if rank < 2:
        (dist.isend(x, 1) if rank == 0 else dist.irecv(x, 0)).wait()
    say("message", rank, x)
    y = torch.ones(1)
    dist.all_reduce(y, dist.ReduceOp.SUM, dist.new_group(list(range(size))))
    say("sum", rank, y)


if __name__ == "__main__":
    backend, size = sys.argv[1], int(sys.argv[2])
    # Each spawned rank takes seconds to import PyTorch, so Gloo's are forked.
    mp.start_processes(rank_main, (backend, size), size, start_method="fork" if backend == "gloo" else "spawn")
