"""Joins through each kind of store, twice. Usage: stores.py FOLDER, with port 29500 free and Redis on 6379."""

import sys
from pathlib import Path
from urllib.parse import quote

import gaggle
import numpy as np
from ranks import fork, raises


class OwnStore:
    def path(self, key):
        return Path(sys.argv[1], quote(key, safe=""))

    def set(self, key, value):
        draft = self.path(key + ".draft")
        draft.write_bytes(value)
        draft.replace(self.path(key))

    def get(self, key):
        return self.path(key).read_bytes() if self.path(key).exists() else None


def rank_main(rank):
    folder = gaggle.FileStore(Path(sys.argv[1], "new"))
    tcp, redis = gaggle.TCPStore("127.0.0.1:29500", serve=rank == 1), gaggle.RedisStore("127.0.0.1:6379")
    for store in [folder, gaggle.PrefixStore("a", gaggle.PrefixStore("b", folder)), tcp, redis, OwnStore()] * 2:
        with gaggle.join(rank, 3, store, timeout=30) as group:
            group.all_reduce(x := np.array([rank + 1]))
            assert (group.rank, group.size, x[0]) == (rank, 3, 6), store
    with raises(gaggle.Error, "closed"):
        group.barrier()


fork(3, rank_main)
with raises(gaggle.Error, "rank 1"):
    gaggle.join(0, 2, gaggle.FileStore(sys.argv[1]), timeout=0.2)
with raises(gaggle.Error, "127.0.0.1:29500"):
    gaggle.join(0, 2, gaggle.TCPStore("127.0.0.1:29500"), timeout=0.2)
with raises(ValueError, "a rank and a positive size"):
    gaggle.join(0)
