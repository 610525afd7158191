"""The check that a peer runs on jemalloc, which the bench program preloads."""

import ctypes


def require_jemalloc() -> None:
    """Raises unless jemalloc is this process's allocator. The dynamic loader only warns of a failed LD_PRELOAD."""
    # CDLL(None) sees the program and what was loaded with it, and mallctl is jemalloc's alone.
    if not hasattr(ctypes.CDLL(None), "mallctl"):
        raise RuntimeError("jemalloc is not loaded: run bench/peers/setup, and set LD_PRELOAD=libjemalloc.so.2")
