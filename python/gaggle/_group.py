"""Groups, and their calls on NumPy arrays."""

import builtins
import ctypes
import operator
import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from . import _library as c
from ._arrays import Array, Pieces, adopt, common_dtype, dtype_number, places, readable, split, writable
from ._native import Error, Member, Work, process
from ._stores import AnyStore, describe

ANY_RANK = -1
"""As the source of a receive, it accepts a message from whichever rank offers one first."""

Op = Literal["sum", "product", "min", "max", "avg", "and", "or", "xor"]
Algorithm = Literal["auto", "direct", "ring", "halving"]


def join(
    rank: int | None = None,
    size: int | None = None,
    store: AnyStore | None = None,
    *,
    job: str = "",
    addr: str = "",
    timeout: float | None = None,
    algorithm: Algorithm = "auto",
) -> "Group":
    """Meets the other ranks. What is left out comes from the launcher's environment; with none, the group is of one.

    job keeps apart the groups that meet at one store, and addr is where other hosts can reach this one.
    timeout bounds, in seconds, each wait in which nothing moves. algorithm is that of every all-reduce.
    """
    settings, own_store = describe(store)
    if rank is not None and size is not None and size > 0:
        settings |= {"rank": operator.index(rank), "size": operator.index(size)}
    elif rank is not None or size is not None:
        raise ValueError(f"expected a rank and a positive size, or neither, found {rank} and {size}")
    if timeout is not None:
        if not timeout > 0:
            raise ValueError(f"expected a positive timeout, found {timeout}")
        settings["timeout"] = max(1, int(min(timeout, 1e9) * 1e9))
    settings |= {"job": job, "addr": addr, "algorithm": _choose("algorithm", algorithm, get_args(Algorithm))}
    return Group(Member.join(settings, own_store))


def _choose(what: str, name: str, names: Sequence[str]) -> int:
    if name not in names:
        raise ValueError(f"expected an {what} among {', '.join(names)}, found {name!r}")
    return names.index(name)


class _Call(NamedTuple):
    request: bytes
    arrays: list[Array]  # which must outlive it


def _call(
    call: int, writes: list[Array], reads: list[Array], op: Op = "sum", rank: int = 0, tag: int = 0, weight: float = 0
) -> _Call:
    arrays, number = writes + reads, _choose("op", op, c.OPS)
    return _Call(c.request(call, common_dtype(arrays), places(writes), places(reads), number, rank, tag, weight), arrays)


class Group:
    """One rank's view of a set of ranks, from join. Every rank must call the same collectives in the same order.

    Calls work in place, and raise Error if the ranks disagree, or one dies or stalls. An array that a call writes must
    be C-contiguous and writeable. Pieces are a list of an array for each rank, of any lengths, or one array to be cut
    evenly. Each call that begins with i returns a Work at once.
    """

    def __init__(self, member: Member) -> None:
        self._member = member

    @property
    def rank(self) -> int:
        return self._member.rank

    @property
    def size(self) -> int:
        return self._member.size

    def __repr__(self) -> str:
        return f"<gaggle.Group: rank {self.rank} of {self.size}>"

    def __enter__(self) -> "Group":  # noqa: PYI034 - Python 3.10 has no Self
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Leaves the group. The other ranks carry on unless they need this one."""
        self._member.close()

    def sub(self, ranks: Sequence[int]) -> "Group":
        """Returns a group in which ranks[i] becomes rank i. Only they call it."""
        members = (ctypes.c_int64 * len(ranks))(*ranks)
        return Group(Member(Work(process.library().gaggle_sub(self._member.handle, members, len(ranks)))._wait(None, None)))

    def barrier(self) -> None:
        """Returns once every rank has called it."""
        self._run(_call(c.BARRIER, [], []))

    def all_reduce(self, x: Array, op: Op = "sum") -> None:
        """Replaces x with the combination of every rank's x."""
        self._run(_call(c.ALL_REDUCE, [writable(x)], [], op))

    def reduce(self, x: Array, op: Op = "sum", root: int = 0) -> None:
        """Replaces the root's x with the combination of every rank's x."""
        self._run(_call(c.REDUCE, [writable(x)], [], op, root))

    def broadcast(self, x: Array, root: int = 0) -> None:
        """Copies the root's x into every other rank's."""
        self._run(self._broadcast(x, root))

    def all_gather(self, dst: Pieces, src: Array) -> None:
        """Copies rank r's src into piece r of every rank's dst."""
        self._run(_call(c.ALL_GATHER, self._written(dst), [readable(src)]))

    def gather(self, dst: Pieces | None, src: Array, root: int = 0) -> None:
        """Copies rank r's src into piece r of the root's dst. The other ranks' dst is ignored."""
        self._run(_call(c.GATHER, self._written(dst, root), [readable(src)], rank=root))

    def scatter(self, dst: Array, src: Pieces | None, root: int = 0) -> None:
        """Copies piece r of the root's src into rank r's dst. The other ranks' src is ignored."""
        self._run(_call(c.SCATTER, [writable(dst)], self._read(src, root), rank=root))

    def reduce_scatter(self, dst: Array, src: Pieces, op: Op = "sum") -> None:
        """Sets rank r's dst to the combination of piece r of every rank's src."""
        self._run(_call(c.REDUCE_SCATTER, [writable(dst)], self._read(src), op))

    def all_to_all(self, dst: Pieces, src: Pieces) -> None:
        """Copies piece b of rank a's src into piece a of rank b's dst."""
        self._run(_call(c.ALL_TO_ALL, self._written(dst), self._read(src)))

    def send(self, x: Array, to: int, tag: int = 0) -> None:
        """Gives x to a rank that receives the same type and length under the same tag, and waits for it to."""
        self.isend(x, to, tag).wait()

    def recv(self, x: Array, source: int = ANY_RANK, tag: int = 0) -> int:
        """Fills x with the oldest message under tag, and returns its sender."""
        work = self.irecv(x, source, tag)
        work.wait()
        return work.source

    def ibarrier(self) -> Work:
        return self._start(_call(c.BARRIER, [], []))

    def iall_reduce(self, x: Array, op: Op = "sum") -> Work:
        return self._start(_call(c.ALL_REDUCE, [writable(x)], [], op))

    def ireduce(self, x: Array, op: Op = "sum", root: int = 0) -> Work:
        return self._start(_call(c.REDUCE, [writable(x)], [], op, root))

    def ibroadcast(self, x: Array, root: int = 0) -> Work:
        return self._start(self._broadcast(x, root))

    def iall_gather(self, dst: Pieces, src: Array) -> Work:
        return self._start(_call(c.ALL_GATHER, self._written(dst), [readable(src)]))

    def igather(self, dst: Pieces | None, src: Array, root: int = 0) -> Work:
        return self._start(_call(c.GATHER, self._written(dst, root), [readable(src)], rank=root))

    def iscatter(self, dst: Array, src: Pieces | None, root: int = 0) -> Work:
        return self._start(_call(c.SCATTER, [writable(dst)], self._read(src, root), rank=root))

    def ireduce_scatter(self, dst: Array, src: Pieces, op: Op = "sum") -> Work:
        return self._start(_call(c.REDUCE_SCATTER, [writable(dst)], self._read(src), op))

    def iall_to_all(self, dst: Pieces, src: Pieces) -> Work:
        return self._start(_call(c.ALL_TO_ALL, self._written(dst), self._read(src)))

    def isend(self, x: Array, to: int, tag: int = 0) -> Work:
        return self._start(_call(c.SEND, [], [readable(x)], rank=to, tag=tag))

    def irecv(self, x: Array, source: int = ANY_RANK, tag: int = 0) -> Work:
        return self._start(_call(c.RECV, [writable(x)], [], rank=source, tag=tag))

    def weighted_average(self, weight: float, *arrays: Array) -> None:
        """Replaces each array with its average over the ranks, in which this rank counts by weight."""
        self._run(_call(c.WEIGHTED_AVERAGE, [writable(x) for x in arrays or [np.empty(0)]], [], weight=weight))

    def broadcast_array(self, x: Array | None, root: int = 0) -> Array:
        """Returns the root's x. The other ranks pass None, and learn its type and shape."""
        made = self._array(c.BROADCAST_ARRAY, self._roots(x, root), root)
        assert made is not None
        return made

    def scatter_rows(self, x: Array | None, root: int = 0) -> Array:
        """Returns this rank's run of the rows of the root's x: 10 rows over 4 are 2, 2, 3, 3. The others pass None."""
        made = self._array(c.SCATTER_ROWS, self._roots(x, root), root)
        assert made is not None
        return made

    def gather_rows(self, x: Array, root: int = 0) -> Array | None:
        """Returns, on the root, the rows of every rank's x in rank order; and on the others, None."""
        return self._array(c.GATHER_ROWS, readable(x), root)

    def scatter_hdf5(self, path: str | os.PathLike[str], *keys: str, root: int = 0) -> Array:
        """Returns this rank's rows of the first of keys that a file has. Only the root reads it, but all raise its error."""
        whole, problem = None, ""
        if self.rank == root:
            names = (ctypes.c_char_p * len(keys))(*map(str.encode, keys))
            try:
                whole = adopt(Work(process.library().gaggle_read_hdf5(os.fsencode(path), names, len(keys))))
            except Error as error:
                problem = f"rank {root} cannot read: {error}"
        if problem := self.broadcast_array(np.frombuffer(problem.encode(), np.uint8), root).tobytes().decode():
            raise Error(problem)
        return self.scatter_rows(whole, root)

    def print(self, *values: object, **options: Any) -> None:
        """Prints on rank 0, and does nothing on the others."""
        if self.rank == 0:
            builtins.print(*values, **options)

    def _run(self, call: _Call) -> None:
        self._member.run(call.request)

    def _start(self, call: _Call) -> Work:
        return self._member.start(*call)

    def _broadcast(self, x: Array, root: int) -> _Call:
        writes, reads = ([], [readable(x)]) if self.rank == root else ([writable(x)], [])
        return _call(c.BROADCAST, writes, reads, rank=root)

    def _written(self, pieces: Any, root: int | None = None) -> list[Array]:
        return split(pieces, self.size, write=True) if root in (None, self.rank) else []

    def _read(self, pieces: Any, root: int | None = None) -> list[Array]:
        return split(pieces, self.size, write=False) if root in (None, self.rank) else []

    def _roots(self, x: Any, root: int) -> Array | None:
        return readable(x) if self.rank == root else None

    def _array(self, call: int, x: Array | None, root: int) -> Array | None:
        given = (0, None, 0, None) if x is None else (dtype_number(x.dtype), x.ctypes.shape_as(ctypes.c_int64), x.ndim, x.ctypes.data)
        work = Work(process.library().gaggle_array(self._member.handle, call, operator.index(root), *given), x)
        if call == c.BROADCAST_ARRAY and x is not None:
            work.wait()
            return x  # the library's result is a view of it
        return adopt(work)
