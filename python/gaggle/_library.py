"""The C interface of capi/, which is loaded on first use so that a process can fork until then."""

import ctypes
import functools
import os
import struct
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

# The calls, and the states of a work, are numbered as in capi/gaggle.h.
(
    BARRIER,
    ALL_REDUCE,
    REDUCE,
    BROADCAST,
    ALL_GATHER,
    GATHER,
    SCATTER,
    REDUCE_SCATTER,
    ALL_TO_ALL,
    WEIGHTED_AVERAGE,
    SEND,
    RECV,
    BROADCAST_ARRAY,
    SCATTER_ROWS,
    GATHER_ROWS,
) = range(15)
RUNNING, DONE, FAILED, STORE_GET, STORE_SET = range(5)

# Types are numbered from 1, and ops from 0.
DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64".split()
OPS = "sum product min max avg and or xor".split()
BYTES = DTYPES.index("uint8") + 1


class Result(ctypes.Structure):
    """A gaggle_result. What it points to belongs to its work."""

    _fields_ = [
        ("text", c_char_p),  # why the work failed, or a key of the caller's store
        ("group", c_int64),  # the handle of a group that it made
        ("rank", c_int64),  # in that group; or the sender of a message
        ("size", c_int64),
        ("dtype", c_int64),  # this and the rest describe an array that it made, or a value to store
        ("dims", c_int64),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
    ]


@functools.cache
def _packer(numbers: int) -> Callable[..., bytes]:
    """Returns a function that packs the eight fields of a gaggle_request, and that many numbers after them."""
    return struct.Struct(f"5qd{2 + numbers}q").pack


def request(
    call: int,
    dtype: int,
    writes: list[int],
    reads: list[int],
    op: int = 0,
    rank: int = 0,
    tag: int = 0,
    weight: float = 0,
) -> bytes:
    """Returns a gaggle_request. Each piece of writes and reads is two numbers: its address, and its length."""
    pack = _packer(len(writes) + len(reads))
    try:
        return pack(call, dtype, op, rank, tag, weight, len(writes) // 2, len(reads) // 2, *writes, *reads)
    except struct.error:
        found = f"{rank!r}, {tag!r} and {weight!r}"
        raise TypeError(f"expected a whole rank and tag, and a real weight, found {found}") from None


@functools.cache
def load() -> ctypes.CDLL:
    """Loads the library, and declares the types of its functions."""
    path = Path(__file__).with_name("libgaggle.so")
    if not path.exists():
        advice = "install the package with pip, and import it from outside its source folder"
        raise ImportError(f"{path} is missing: {advice}")
    library = ctypes.CDLL(os.fspath(path))  # whose calls release the interpreter lock

    handle = c_int64
    signatures: dict[str, tuple[Any, ...]] = {  # the result's type, and then the arguments'
        "join": (handle, c_char_p),
        "sub": (handle, handle, POINTER(c_int64), c_int64),
        "run": (c_void_p, handle, c_char_p, c_void_p),
        "start": (handle, handle, c_char_p),
        "array": (handle, handle, c_int64, c_int64, c_int64, POINTER(c_int64), c_int64, c_void_p),
        "read_hdf5": (handle, c_char_p, POINTER(c_char_p), c_int64),
        "wait": (c_int, handle, c_double, POINTER(Result)),
        "answer": (None, handle, c_char_p, c_int),
        "cancel": (None, handle, c_char_p),
        "free": (None, handle),
        "free_text": (None, c_void_p),
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, f"gaggle_{name}")
        function.restype = result
        function.argtypes = arguments
    return library
