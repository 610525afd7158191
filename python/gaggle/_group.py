"""Groups, and their calls on NumPy arrays."""

import builtins
import ctypes
import operator
import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from . import _library as c
from ._arrays import Array, Pieces, buffers, common_dtype, dtype_number, readable, result_array, split, writable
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
    settings, python_store = describe(store)
    if rank is not None and size is not None and size > 0:
        settings |= {"rank": operator.index(rank), "size": operator.index(size)}
    elif rank is not None or size is not None:
        raise ValueError(f"expected a rank and a positive size, or neither, found {rank} and {size}")
    if timeout is not None:
        if not timeout > 0:
            raise ValueError(f"expected a positive timeout, found {timeout}")
        settings["timeout"] = max(1, int(min(timeout, 1e9) * 1e9))  # in nanoseconds, which must fit 64 bits
    settings |= {"job": job, "addr": addr, "algorithm": _index_of("algorithm", algorithm, get_args(Algorithm))}
    return Group(Member.join(settings, python_store))


def _index_of(what: str, name: str, names: Sequence[str]) -> int:
    """Returns the library's number for the name of an op or an algorithm."""
    if name not in names:
        raise ValueError(f"expected an {what} among {', '.join(names)}, found {name!r}")
    return names.index(name)


class _Call(NamedTuple):
    """A request for the library, and the arrays that it points into, which must outlive it."""

    request: bytes
    arrays: list[Array]


def _prepare(
    call: int, writes: list[Array], reads: list[Array], op: Op = "sum", rank: int = 0, tag: int = 0, weight: float = 0
) -> _Call:
    arrays = writes + reads
    op_number = _index_of("op", op, c.OPS)
    request = c.request(call, common_dtype(arrays), buffers(writes), buffers(reads), op_number, rank, tag, weight)
    return _Call(request, arrays)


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
        work = Work(process.library().gaggle_sub(self._member.handle, members, len(ranks)))
        return Group(Member(work._wait(None, None)))

    def barrier(self) -> None:
        """Returns once every rank has called it."""
        self._run(_prepare(c.BARRIER, [], []))

    def all_reduce(self, x: Array, op: Op = "sum") -> None:
        """Replaces x with the combination of every rank's x."""
        self._run(_prepare(c.ALL_REDUCE, [writable(x)], [], op))

    def reduce(self, x: Array, op: Op = "sum", root: int = 0) -> None:
        """Replaces the root's x with the combination of every rank's x."""
        self._run(_prepare(c.REDUCE, [writable(x)], [], op, root))

    def broadcast(self, x: Array, root: int = 0) -> None:
        """Copies the root's x into every other rank's."""
        self._run(self._broadcast(x, root))

    def all_gather(self, dst: Pieces, src: Array) -> None:
        """Copies rank r's src into piece r of every rank's dst."""
        self._run(_prepare(c.ALL_GATHER, self._write_pieces(dst), [readable(src)]))

    def gather(self, dst: Pieces | None, src: Array, root: int = 0) -> None:
        """Copies rank r's src into piece r of the root's dst. The other ranks' dst is ignored."""
        self._run(_prepare(c.GATHER, self._write_pieces(dst, root), [readable(src)], rank=root))

    def scatter(self, dst: Array, src: Pieces | None, root: int = 0) -> None:
        """Copies piece r of the root's src into rank r's dst. The other ranks' src is ignored."""
        self._run(_prepare(c.SCATTER, [writable(dst)], self._read_pieces(src, root), rank=root))

    def reduce_scatter(self, dst: Array, src: Pieces, op: Op = "sum") -> None:
        """Sets rank r's dst to the combination of piece r of every rank's src."""
        self._run(_prepare(c.REDUCE_SCATTER, [writable(dst)], self._read_pieces(src), op))

    def all_to_all(self, dst: Pieces, src: Pieces) -> None:
        """Copies piece b of rank a's src into piece a of rank b's dst."""
        self._run(_prepare(c.ALL_TO_ALL, self._write_pieces(dst), self._read_pieces(src)))

    def send(self, x: Array, to: int, tag: int = 0) -> None:
        """Gives x to a rank that receives the same type and length under the same tag, and waits for it to."""
        self.isend(x, to, tag).wait()

    def recv(self, x: Array, source: int = ANY_RANK, tag: int = 0) -> int:
        """Fills x with the oldest message under tag, and returns its sender."""
        work = self.irecv(x, source, tag)
        work.wait()
        return work.source

    def ibarrier(self) -> Work:
        """Starts barrier in the background."""
        return self._start(_prepare(c.BARRIER, [], []))

    def iall_reduce(self, x: Array, op: Op = "sum") -> Work:
        """Starts all_reduce in the background."""
        return self._start(_prepare(c.ALL_REDUCE, [writable(x)], [], op))

    def ireduce(self, x: Array, op: Op = "sum", root: int = 0) -> Work:
        """Starts reduce in the background."""
        return self._start(_prepare(c.REDUCE, [writable(x)], [], op, root))

    def ibroadcast(self, x: Array, root: int = 0) -> Work:
        """Starts broadcast in the background."""
        return self._start(self._broadcast(x, root))

    def iall_gather(self, dst: Pieces, src: Array) -> Work:
        """Starts all_gather in the background."""
        return self._start(_prepare(c.ALL_GATHER, self._write_pieces(dst), [readable(src)]))

    def igather(self, dst: Pieces | None, src: Array, root: int = 0) -> Work:
        """Starts gather in the background."""
        return self._start(_prepare(c.GATHER, self._write_pieces(dst, root), [readable(src)], rank=root))

    def iscatter(self, dst: Array, src: Pieces | None, root: int = 0) -> Work:
        """Starts scatter in the background."""
        return self._start(_prepare(c.SCATTER, [writable(dst)], self._read_pieces(src, root), rank=root))

    def ireduce_scatter(self, dst: Array, src: Pieces, op: Op = "sum") -> Work:
        """Starts reduce_scatter in the background."""
        return self._start(_prepare(c.REDUCE_SCATTER, [writable(dst)], self._read_pieces(src), op))

    def iall_to_all(self, dst: Pieces, src: Pieces) -> Work:
        """Starts all_to_all in the background."""
        return self._start(_prepare(c.ALL_TO_ALL, self._write_pieces(dst), self._read_pieces(src)))

    def isend(self, x: Array, to: int, tag: int = 0) -> Work:
        """Starts send in the background."""
        return self._start(_prepare(c.SEND, [], [readable(x)], rank=to, tag=tag))

    def irecv(self, x: Array, source: int = ANY_RANK, tag: int = 0) -> Work:
        """Starts recv in the background."""
        return self._start(_prepare(c.RECV, [writable(x)], [], rank=source, tag=tag))

    def weighted_average(self, weight: float, *arrays: Array) -> None:
        """Replaces each array with its average over the ranks, in which this rank counts by weight."""
        writes = [writable(x) for x in arrays or [np.empty(0)]]  # the call needs a floating type even with no arrays
        self._run(_prepare(c.WEIGHTED_AVERAGE, writes, [], weight=weight))

    def broadcast_array(self, x: Array | None, root: int = 0) -> Array:
        """Returns the root's x. The other ranks pass None, and learn its type and shape."""
        made = self._array_call(c.BROADCAST_ARRAY, self._root_only(x, root), root)
        assert made is not None
        return made

    def scatter_rows(self, x: Array | None, root: int = 0) -> Array:
        """Returns this rank's run of the rows of the root's x: 10 rows over 4 are 2, 2, 3, 3. The others pass None."""
        made = self._array_call(c.SCATTER_ROWS, self._root_only(x, root), root)
        assert made is not None
        return made

    def gather_rows(self, x: Array, root: int = 0) -> Array | None:
        """Returns, on the root, the rows of every rank's x in rank order; and on the others, None."""
        return self._array_call(c.GATHER_ROWS, readable(x), root)

    def scatter_hdf5(self, path: str | os.PathLike[str], *keys: str, root: int = 0) -> Array:
        """Returns this rank's rows of the first of keys that a file has.

        Only the root reads the file, but every rank raises its error.
        """
        whole = None
        problem = ""
        if self.rank == root:
            names = (ctypes.c_char_p * len(keys))(*map(str.encode, keys))
            try:
                whole = result_array(Work(process.library().gaggle_read_hdf5(os.fsencode(path), names, len(keys))))
            except Error as error:
                problem = f"rank {root} cannot read: {error}"

        encoded = np.frombuffer(problem.encode(), np.uint8)
        problem = self.broadcast_array(encoded, root).tobytes().decode()
        if problem:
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
        return _prepare(c.BROADCAST, writes, reads, rank=root)

    def _write_pieces(self, pieces: Any, root: int | None = None) -> list[Array]:
        """Returns a piece to write for each rank. Given a root, only that rank has any."""
        return split(pieces, self.size, write=True) if root in (None, self.rank) else []

    def _read_pieces(self, pieces: Any, root: int | None = None) -> list[Array]:
        """Returns a piece to read for each rank. Given a root, only that rank has any."""
        return split(pieces, self.size, write=False) if root in (None, self.rank) else []

    def _root_only(self, x: Any, root: int) -> Array | None:
        return readable(x) if self.rank == root else None

    def _array_call(self, call: int, x: Array | None, root: int) -> Array | None:
        """Runs one of the calls whose result the library allocates. x is None on a rank that gives no array."""
        given: tuple[Any, ...] = (0, None, 0, None)  # type, shape, dimensions and data
        if x is not None:
            given = (dtype_number(x.dtype), x.ctypes.shape_as(ctypes.c_int64), x.ndim, x.ctypes.data)
        work = Work(process.library().gaggle_array(self._member.handle, call, operator.index(root), *given), x)
        if call == c.BROADCAST_ARRAY and x is not None:
            work.wait()
            return x  # the library's result is a view of it
        return result_array(work)
