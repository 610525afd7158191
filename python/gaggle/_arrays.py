"""Checks NumPy arrays and describes them to the library, and turns its results into arrays."""

import ctypes
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._native import Work

Array = NDArray[Any]
Pieces = Array | Sequence[Array]  # an array for each rank, or one array to be cut evenly

_NUMBERS: dict[np.dtype[Any], int] = {}  # a cache, because dtype.name is slow


def dtype_number(dtype: np.dtype[Any]) -> int:
    """Returns the library's number for a type."""
    if dtype not in _NUMBERS:
        if dtype.name not in _library.DTYPES:
            raise TypeError(f"expected an array of bools, integers or floats, found {dtype}")
        _NUMBERS[dtype] = _library.DTYPES.index(dtype.name) + 1
    return _NUMBERS[dtype]


def _require_array(x: object) -> None:
    if not isinstance(x, np.ndarray):
        raise TypeError(f"expected a NumPy array, found {type(x).__name__}")


def writable(x: Array) -> Array:
    """Returns x, or raises if the library could not write it in place."""
    _require_array(x)
    flags = x.flags
    if not flags.writeable:
        raise ValueError("this call writes to an array that is read-only: pass a copy")
    if not (flags.c_contiguous and flags.aligned and x.dtype.isnative):
        raise ValueError("this call writes to an array that is strided, misaligned or byte-swapped: pass a plain copy")
    return x


def readable(x: Array) -> Array:
    """Returns x, or a copy if the library could not read it in place."""
    _require_array(x)
    if x.flags.c_contiguous and x.flags.aligned and x.dtype.isnative:
        return x
    return np.array(x, x.dtype.newbyteorder("="), order="C")


def split(pieces: Pieces, n: int, write: bool) -> list[Array]:
    """Returns a piece for each of n ranks. One array is cut as by Go's dist.Split, with the longer pieces last."""
    prepare = writable if write else readable
    if isinstance(pieces, np.ndarray):
        flat = np.asarray(prepare(pieces)).reshape(-1)
        short_length = len(flat) // n
        short_pieces = n - len(flat) % n
        edges = [i * short_length + max(i - short_pieces, 0) for i in range(n + 1)]
        return [flat[start:end] for start, end in pairwise(edges)]
    if not isinstance(pieces, Sequence):
        raise TypeError(f"expected an array, or a list of one for each rank, found {type(pieces).__name__}")
    if len(pieces) != n:
        raise ValueError(f"expected an array for each of {n} ranks, found {len(pieces)}")
    return [prepare(x) for x in pieces]


def common_dtype(arrays: list[Array]) -> int:
    """Returns the library's number for the type that all the arrays must have."""
    for x in arrays[1:]:
        if x.dtype != arrays[0].dtype:
            raise TypeError(f"expected arrays of one type, found {arrays[0].dtype} and {x.dtype}")
    return dtype_number(arrays[0].dtype) if arrays else _library.BYTES


def buffers(arrays: list[Array]) -> list[int]:
    """Returns each array's address and length in turn, as _library.request takes them."""
    return [number for x in arrays for number in (x.ctypes.data, x.size)]


def result_array(work: Work) -> Array | None:
    """Waits for a work, and returns the array that it made, if any. The array is a view of the work's memory."""
    result = work._wait(None, None)
    if not result.dtype:
        return None
    name = _library.DTYPES[result.dtype - 1]
    shape = tuple(result.shape[: result.dims])
    if name not in np.sctypeDict:
        raise TypeError(f"received an array of {name}, which NumPy has only once ml_dtypes is imported")
    if not result.data:
        return np.empty(shape, name)

    size = int(np.prod(shape)) * np.dtype(name).itemsize
    memory: Any = (ctypes.c_char * size).from_address(result.data)
    memory.owner = work  # so that the work is not freed before the array
    return np.frombuffer(memory, name).reshape(shape)
