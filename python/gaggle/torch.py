"""A torch.distributed backend for dense CPU tensors. Importing this module registers it.

For example:

    import gaggle.torch
    torch.distributed.init_process_group("gaggle")
"""

# A ProcessGroup has short overloads of its methods, such as reduce(tensor, root), which one method serves here.
# mypy: disable-error-code="override, assignment"

import contextlib
import datetime
import warnings
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

# This comes first, as the modules below need a recent PyTorch too. A prerelease counts as its release.
if torch.__version__ < "2.8.dev0":
    raise ImportError(f"gaggle.torch needs PyTorch 2.8 or later, found {torch.__version__}: upgrade it, or use gloo")

from . import _library as c
from . import _native, _torch_store
from ._group import ANY_RANK
from ._torch_work import Work, copy_back

__all__: list[str] = []

# The library's numbers for PyTorch's types and ops. A complex number travels as two reals.
_DTYPES = {getattr(torch, name): number for number, name in enumerate(c.DTYPES, 1) if hasattr(torch, name)}
_COMPLEX = {torch.complex32: torch.float16, torch.complex64: torch.float32, torch.complex128: torch.float64}
_OPS = {getattr(dist.ReduceOp, name): i for i, name in enumerate("SUM PRODUCT MIN MAX AVG BAND BOR BXOR".split())}
_SUM, _AVG = _OPS[dist.ReduceOp.SUM], _OPS[dist.ReduceOp.AVG]

_DONE = Work()  # what a blocking call returns
_NO_TIMEOUT = datetime.timedelta(0)

# Pieces are tensors, one for each rank; or one tensor, with the number of rows for each rank if they differ.
_Pieces = Sequence[Tensor] | tuple[Tensor, Sequence[int]]


def _one(tensors: Any) -> Any:
    """Returns the only item of a list, which is how PyTorch passes one tensor, or a bare tensor as it is."""
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise ValueError(f"expected one tensor for each process, found {len(tensors)}")
    return tensors[0]


def _each(pieces: Any) -> Any:
    """Returns a tensor for each rank, from a list of them or a list of that list."""
    return _one(pieces) if pieces and not isinstance(pieces[0], Tensor) else pieces


def _op(opts: Any) -> int:
    """Returns the library's number for an op, given as a call's options, a ReduceOp, or its kind."""
    if opts is None:
        return _SUM
    kind = getattr(opts, "reduceOp", opts)
    kind = getattr(kind, "op", kind)
    if kind not in _OPS:
        raise ValueError(f"the gaggle backend has no {kind}")
    return _OPS[kind]


def _root(opts: Any, root: int) -> int:
    """Returns the root, given in a call's options, in their place, or by keyword."""
    return root if opts is None else getattr(opts, "rootRank", opts)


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
    """A request for the library, and the tensors that it points into, which must outlive it."""

    def __init__(
        self, call: int, writes: _Pieces, reads: _Pieces, ranks: int, op: int | None = None, rank: int = 0, tag: int = 0
    ) -> None:
        self.dtype = (writes or reads)[0].dtype if writes or reads else torch.uint8
        self.results: list[Tensor] = []  # the caller's tensors that it writes
        self.kept: list[Tensor] = []  # the contiguous tensors that the request points into
        self.copies: list[tuple[Tensor, Tensor]] = []  # for copy_back
        dtype_number, self.width = _element(self.dtype, op)
        written = self._buffers(writes, ranks, write=True)
        read = self._buffers(reads, ranks, write=False)
        self.request = c.request(call, dtype_number, written, read, op or 0, rank, tag)

    def _buffers(self, pieces: Any, ranks: int, write: bool) -> list[int]:
        """Returns each piece's address and length in turn, as _library.request takes them."""
        buffers: list[int] = []
        if len(pieces) == 2 and not isinstance(pieces[1], Tensor):
            whole, rows = pieces
            address = self._address(whole, write)
            for length in _lengths(whole, rows, ranks):
                buffers += address, length * self.width
                address += length * self.dtype.itemsize
        else:
            for tensor in pieces:
                buffers += self._address(tensor, write), tensor.numel() * self.width
        return buffers

    def _address(self, tensor: Tensor, write: bool) -> int:
        """Returns the address of a tensor's memory, or of a contiguous copy, and keeps that alive."""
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
            kind = type(tensor).__name__
            raise ValueError(f"the gaggle backend takes tensors with memory of their own, found a {kind}")
        return address


def _lengths(whole: Tensor, rows: Sequence[int], ranks: int) -> list[int]:
    """Returns how many elements each rank's piece has, given its rows. With none given, the pieces are equal."""
    if not rows:
        if whole.numel() % ranks:
            raise ValueError(f"a tensor of {whole.numel()} elements does not divide among {ranks} ranks")
        return [whole.numel() // ranks] * ranks
    if len(rows) != ranks or min(rows) < 0 or sum(rows) != len(whole):
        raise ValueError(f"expected split sizes for {ranks} ranks that add up to {len(whole)}, found {list(rows)}")
    row_length = whole.numel() // max(len(whole), 1)
    return [n * row_length for n in rows]


class _ProcessGroup(dist.ProcessGroup):
    """PyTorch calls these methods by name, from Python and from C++."""

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: datetime.timedelta) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]  # the form with a store cannot be subclassed
        self._member = _torch_store.join(store, rank, size, timeout.total_seconds())
        self._ranks = size
        self._store = store
        self._name = ""
        self._description = ""
        self._newest: _native.Work | None = None  # the last collective that was started in the background

    def _run(self, opts: Any, *calls: _Call, message: bool = False) -> Work:
        """Starts the calls in the background, unless the options ask it to block. A message is a send or a receive."""
        if opts is None or getattr(opts, "asyncOp", True):
            # Storage is kept, because a tensor can be given other memory while a call runs.
            works = [self._member.start(call.request, [x.untyped_storage() for x in call.kept]) for call in calls]
            if works and not message:
                self._newest = works[-1]
            results = [tensor for call in calls for tensor in call.results or call.kept]
            copies = [pair for call in calls for pair in call.copies]
            return Work(works, results, copies)

        for call in calls:
            self._member.run(call.request)
            if call.copies:
                copy_back(call.copies)
        return _DONE

    def barrier(self, opts: Any = None) -> Work:
        timeout = getattr(opts, "timeout", _NO_TIMEOUT)
        if timeout > _NO_TIMEOUT and not getattr(opts, "asyncOp", True):
            self.monitored_barrier(timeout)
            return _DONE
        return self._run(opts, _Call(c.BARRIER, (), (), self._ranks))

    def monitored_barrier(self, timeout: datetime.timedelta = _NO_TIMEOUT, wait_all_ranks: bool = False) -> None:
        self.barrier().wait(timeout)

    def allreduce(self, tensors: Any, opts: Any = None, *, op: Any = None) -> Work:
        op_number = _op(opts if op is None else op)
        return self._run(opts, _Call(c.ALL_REDUCE, [_one(tensors)], (), self._ranks, op_number))

    def allreduce_coalesced(self, tensors: Any, opts: Any = None) -> Work:
        return self._run(opts, *[_Call(c.ALL_REDUCE, [tensor], (), self._ranks, _op(opts)) for tensor in tensors])

    def reduce(self, tensors: Any, opts: Any = None, op: Any = None, *, root: int = 0) -> Work:
        op_number = _op(opts if isinstance(opts, dist.ReduceOptions) else op)
        return self._run(opts, _Call(c.REDUCE, [_one(tensors)], (), self._ranks, op_number, _root(opts, root)))

    def broadcast(self, tensors: Any, opts: Any = None, *, root: int = 0) -> Work:
        root = _root(opts, root)
        tensors = [_one(tensors)]
        writes, reads = ([], tensors) if root == self._member.rank else (tensors, [])
        return self._run(opts, _Call(c.BROADCAST, writes, reads, self._ranks, rank=root))

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self._run(opts, _Call(c.ALL_GATHER, _each(outputs), [_one(inputs)], self._ranks))

    def allgather_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        outputs_by_input = zip(*outputs, strict=True)  # outputs is by rank, and then by input
        pairs = zip(outputs_by_input, inputs, strict=True)
        calls = [_Call(c.ALL_GATHER, pieces, [tensor], self._ranks) for pieces, tensor in pairs]
        return self._run(opts, *calls)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        pairs = zip(outputs, inputs, strict=True)
        calls = [_Call(c.ALL_GATHER, (output, ()), [input], self._ranks) for output, input in pairs]
        return self._run(opts, *calls)

    def gather(self, outputs: Any, inputs: Any, opts: Any = None, *, root: int = 0) -> Work:
        return self._run(opts, _Call(c.GATHER, _each(outputs), [_one(inputs)], self._ranks, rank=_root(opts, root)))

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None, *, root: int = 0) -> Work:
        root = _root(opts, root)
        writes = (output, ()) if root == self._member.rank else ()
        return self._run(opts, _Call(c.GATHER, writes, [input], self._ranks, rank=root))

    def scatter(self, outputs: Any, inputs: Any, opts: Any = None, *, root: int = 0) -> Work:
        return self._run(opts, _Call(c.SCATTER, [_one(outputs)], _each(inputs), self._ranks, rank=_root(opts, root)))

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None, *, op: Any = None) -> Work:
        op_number = _op(opts if op is None else op)
        return self._run(opts, _Call(c.REDUCE_SCATTER, [_one(outputs)], _each(inputs), self._ranks, op_number))

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        pairs = zip(outputs, inputs, strict=True)
        calls = [_Call(c.REDUCE_SCATTER, [output], (input, ()), self._ranks, _op(opts)) for output, input in pairs]
        return self._run(opts, *calls)

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self._run(opts, _Call(c.ALL_TO_ALL, outputs, inputs, self._ranks))

    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_rows: Any, input_rows: Any, opts: Any = None
    ) -> Work:
        return self._run(opts, _Call(c.ALL_TO_ALL, (output, output_rows), (input, input_rows), self._ranks))

    def send(self, tensors: Any, to: int, tag: int) -> Work:
        return self._run(None, _Call(c.SEND, (), [_one(tensors)], self._ranks, rank=to, tag=tag), message=True)

    def recv(self, tensors: Any, source: int, tag: int) -> Work:
        return self._run(None, _Call(c.RECV, [_one(tensors)], (), self._ranks, rank=source, tag=tag), message=True)

    def recv_anysource(self, tensors: Any, tag: int) -> Work:
        return self.recv(tensors, ANY_RANK, tag)

    # PyTorch has renamed these, and each version calls only one of the names.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    gather_into_tensor = gather_single
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def set_timeout(self, timeout: datetime.timedelta) -> None:
        warnings.warn("a gaggle group keeps its timeout: give one to init_process_group or new_group", stacklevel=3)

    def shutdown(self) -> None:
        """Like Gloo, it first finishes the collectives that nobody waited for, as other ranks may need them."""
        with contextlib.closing(self._member), contextlib.suppress(_native.Error):
            if self._newest:
                self._newest.wait()

    def abort(self) -> None:
        self._member.close()

    def getBackendName(self) -> str:
        return "gaggle"

    def get_group_store(self) -> dist.Store:
        return self._store

    # PyTorch keeps a group's devices and name in its backends, and this group has none but itself.

    @property
    def _device_types(self) -> list[torch.device]:
        # While PyTorch makes a group, it gives one with devices a flight recorder, which needs a backend in C++.
        return [torch.device("cpu")] if self in dist.distributed_c10d._world.pg_map else []

    def _get_backend(self, device: torch.device) -> Any:
        return self if device.type == "cpu" else super()._get_backend(device)

    get_backend = _get_backend
    supports_splitting = False  # which PyTorch asks of a backend when it is given a device_id

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description


def _register() -> None:
    """Recent versions of PyTorch find this by the wheel's entry point, and so need no import."""
    dist.Backend.register_backend("gaggle", _ProcessGroup, devices=["cpu"])


_register()
