"""Collectives on NumPy arrays, over shared memory and TCP. For PyTorch, import gaggle.torch.

For example:

    with gaggle.join() as group:
        x = numpy.ones(3)
        group.all_reduce(x)
"""

from ._group import ANY_RANK, Algorithm, Group, Op, join
from ._native import Error, Work
from ._stores import FileStore, PrefixStore, RedisStore, Store, TCPStore

__all__ = [
    "ANY_RANK",
    "Algorithm",
    "Error",
    "FileStore",
    "Group",
    "Op",
    "PrefixStore",
    "RedisStore",
    "Store",
    "TCPStore",
    "Work",
    "join",
]
