"""A Python rank that makes the calls of this package's Go ranks."""

import gaggle
import numpy as np

with gaggle.join() as group:
    me, n = group.rank, group.size
    short, long, everyone, before = (np.full(length, me, np.int32) for length in (1, 100_000, n, 1))
    sent = group.isend(short.copy(), (me + 1) % n)
    group.recv(before)
    sent.wait()
    group.all_reduce(short, "max")
    group.all_reduce(long)
    group.all_gather(everyone, np.array([me], np.int32))
    group.barrier()
    assert before[0] == (me - 1) % n and short[0] == n - 1 and (long == sum(range(n))).all() and list(everyone) == [*range(n)]
    print(f"passed: {me} of {n}")
