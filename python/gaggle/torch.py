"""A torch.distributed backend for dense CPU tensors. Importing this module registers it.

    import gaggle.torch
    torch.distributed.init_process_group("gaggle")
"""

# A ProcessGroup has short overloads of its methods, which torch.distributed's functions never call.
# mypy: disable-error-code="override"

import datetime
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _library as c
from . import _torch_store
from ._torch_work import Work, copy_back

__all__: list[str] = []

_DTYPES = {getattr(torch, name): number for number, name in enumerate(c.DTYPES, 1) if hasattr(torch, name)}
_COMPLEX = {torch.complex32: torch.float16, torch.complex64: torch.float32, torch.complex128: torch.float64}
_OPS = {getattr(dist.ReduceOp, name): i for i, name in enumerate("SUM PRODUCT MIN MAX AVG BAND BOR BXOR".split())}
_SUM, _AVG = _OPS[dist.ReduceOp.SUM], _OPS[dist.ReduceOp.AVG]
_DONE = Work()

# Pieces are tensors, one for each rank; or one tensor, with the number of rows for each rank if they differ.
_Pieces = Sequence[Tensor] | tuple[Tensor, Sequence[int]]


def _one(tensors: Sequence[Any]) -> Any:
    if len(tensors) != 1:
        raise ValueError(f"expected one tensor for each process, found {len(tensors)}")
    return tensors[0]


def _op(opts: Any) -> int:
    if opts is None:
        return _SUM
    kind = getattr(opts, "reduceOp", opts)
    kind = getattr(kind, "op", kind)
    if kind not in _OPS:
        raise ValueError(f"the gaggle backend has no {kind}")
    return _OPS[kind]


def _element(dtype: torch.dtype, op: int | None) -> tuple[int, int]:
    """Returns the library's type for a dtype, and how many of it make one element."""
    if dtype in _DTYPES:
        return _DTYPES[dtype], 1
    if dtype in _COMPLEX and op in (None, _SUM, _AVG):
        return _DTYPES[_COMPLEX[dtype]], 2
    if op is not None:
        raise ValueError(f"the gaggle backend has no {c.OPS[op]} of {dtype}")
    return c.BYTES, dtype.itemsize


class _Call:
    """A request, with the tensors that must outlive it."""

    def __init__(
        self, call: int, writes: _Pieces, reads: _Pieces, ranks: int, op: int | None = None, rank: int = 0, tag: int = 0
    ) -> None:
        self.dtype = (writes or reads)[0].dtype if writes or reads else torch.uint8
        self.results: list[Tensor] = []
        self.kept: list[Tensor] = []
        self.copies: list[tuple[Tensor, Tensor]] = []
        number, self.width = _element(self.dtype, op)
        written, read = self._places(writes, ranks, True), self._places(reads, ranks, False)
        self.request = c.request(call, number, written, read, op or 0, rank, tag)

    def _places(self, pieces: Any, ranks: int, write: bool) -> list[int]:
        places: list[int] = []
        if len(pieces) == 2 and not isinstance(pieces[1], Tensor):
            whole, rows = pieces
            address = self._address(whole, write)
            for length in _lengths(whole, rows, ranks):
                places += address, length * self.width
                address += length * self.dtype.itemsize
        else:
            for tensor in pieces:
                places += self._address(tensor, write), tensor.numel() * self.width
        return places

    def _address(self, tensor: Tensor, write: bool) -> int:
        if not tensor.is_cpu or tensor.layout is not torch.strided:
            raise ValueError(f"the gaggle backend takes dense CPU tensors, found {tensor.layout} on {tensor.device}")
        if tensor.dtype is not self.dtype:
            raise ValueError(f"expected tensors of one type, found {self.dtype} and {tensor.dtype}")
        dense = tensor
        if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
            dense = tensor.detach().resolve_conj().resolve_neg().contiguous()
            if write:
                self.copies.append((tensor, dense))
        if write:
            self.results.append(tensor)
        self.kept.append(dense)
        address = dense.data_ptr()
        if not address and dense.numel():
            raise ValueError(f"the gaggle backend takes tensors with memory of their own, found a {type(tensor).__name__}")
        return address


def _lengths(whole: Tensor, rows: Sequence[int], ranks: int) -> list[int]:
    if not rows:
        if whole.numel() % ranks:
            raise ValueError(f"a tensor of {whole.numel()} elements does not divide among {ranks} ranks")
        return [whole.numel() // ranks] * ranks
    if len(rows) != ranks or min(rows) < 0 or sum(rows) != len(whole):
        raise ValueError(f"expected split sizes for {ranks} ranks that add up to {len(whole)}, found {list(rows)}")
    return [n * (whole.numel() // max(len(whole), 1)) for n in rows]


class _ProcessGroup(dist.ProcessGroup):
    """PyTorch calls these methods by name, from Python and from C++."""

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: datetime.timedelta) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]  # the form with a store cannot be subclassed
        self._member = _torch_store.join(store, rank, size, timeout.total_seconds())
        self._ranks, self._store, self._name, self._description = size, store, "", ""

    def _run(self, opts: Any, *calls: _Call) -> Work:
        if opts is None or getattr(opts, "asyncOp", True):
            works = [self._member.start(call.request, call.kept) for call in calls]
            results = [tensor for call in calls for tensor in call.results or call.kept]
            return Work(works, results, [pair for call in calls for pair in call.copies])
        for call in calls:
            self._member.run(call.request)
            if call.copies:
                copy_back(call.copies)
        return _DONE

    def barrier(self, opts: Any = None) -> Work:
        return self._run(opts, _Call(c.BARRIER, (), (), self._ranks))

    def allreduce(self, tensors: Any, opts: Any = None) -> Work:
        tensor = tensors if isinstance(tensors, Tensor) else _one(tensors)
        return self._run(opts, _Call(c.ALL_REDUCE, [tensor], (), self._ranks, _op(opts)))

    def allreduce_coalesced(self, tensors: Any, opts: Any = None) -> Work:
        return self._run(opts, *[_Call(c.ALL_REDUCE, [tensor], (), self._ranks, _op(opts)) for tensor in tensors])

    def reduce(self, tensors: Any, opts: Any) -> Work:
        return self._run(opts, _Call(c.REDUCE, [_one(tensors)], (), self._ranks, _op(opts), opts.rootRank))

    def broadcast(self, tensors: Any, opts: Any = None) -> Work:
        root, tensors = getattr(opts, "rootRank", opts or 0), [tensors if isinstance(tensors, Tensor) else _one(tensors)]
        writes, reads = ([], tensors) if root == self._member.rank else (tensors, [])
        return self._run(opts, _Call(c.BROADCAST, writes, reads, self._ranks, rank=root))

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self._run(opts, _Call(c.ALL_GATHER, _one(outputs), [_one(inputs)], self._ranks))

    def allgather_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        columns = zip(zip(*outputs, strict=True), inputs, strict=True)
        return self._run(opts, *[_Call(c.ALL_GATHER, pieces, [tensor], self._ranks) for pieces, tensor in columns])

    def _allgather_base(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.allgather_into_tensor_coalesced([output], [input], opts)

    def allgather_into_tensor_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        pairs = zip(outputs, inputs, strict=True)
        return self._run(opts, *[_Call(c.ALL_GATHER, (output, ()), [input], self._ranks) for output, input in pairs])

    def gather(self, outputs: Any, inputs: Any, opts: Any) -> Work:
        pieces = _one(outputs) if outputs else []
        return self._run(opts, _Call(c.GATHER, pieces, [_one(inputs)], self._ranks, rank=opts.rootRank))

    def scatter(self, outputs: Any, inputs: Any, opts: Any) -> Work:
        pieces = _one(inputs) if inputs else []
        return self._run(opts, _Call(c.SCATTER, [_one(outputs)], pieces, self._ranks, rank=opts.rootRank))

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self._run(opts, _Call(c.REDUCE_SCATTER, [_one(outputs)], _one(inputs), self._ranks, _op(opts)))

    def _reduce_scatter_base(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_tensor_coalesced([output], [input], opts)

    def reduce_scatter_tensor_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        pairs = zip(outputs, inputs, strict=True)
        return self._run(opts, *[_Call(c.REDUCE_SCATTER, [output], (input, ()), self._ranks, _op(opts)) for output, input in pairs])

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self._run(opts, _Call(c.ALL_TO_ALL, outputs, inputs, self._ranks))

    def alltoall_base(self, output: Tensor, input: Tensor, output_rows: Any, input_rows: Any, opts: Any = None) -> Work:
        return self._run(opts, _Call(c.ALL_TO_ALL, (output, output_rows), (input, input_rows), self._ranks))

    def send(self, tensors: Any, to: int, tag: int) -> Work:
        return self._run(None, _Call(c.SEND, (), [_one(tensors)], self._ranks, rank=to, tag=tag))

    def recv(self, tensors: Any, source: int, tag: int) -> Work:
        return self._run(None, _Call(c.RECV, [_one(tensors)], (), self._ranks, rank=source, tag=tag))

    def recv_anysource(self, tensors: Any, tag: int) -> Work:
        return self.recv(tensors, -1, tag)

    def shutdown(self) -> None:
        self._member.close()

    abort = shutdown

    def getBackendName(self) -> str:
        return "gaggle"

    def get_group_store(self) -> dist.Store:
        return self._store

    # PyTorch keeps a group's name in its backends, and this group has none but itself.

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description


dist.Backend.register_backend("gaggle", _ProcessGroup, devices=["cpu"])
