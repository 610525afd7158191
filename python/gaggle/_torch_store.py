"""Joining through the store that PyTorch hands a backend."""

import ipaddress
import json
import os
import socket
import time

import torch.distributed as dist

from ._native import Error, Member


def join(store: dist.Store, rank: int, size: int, timeout: float) -> Member:
    addr = _address(store, rank, size, timeout) if size > 1 else ""
    settings = {"kind": "caller", "job": "torch", "rank": rank, "size": size, "addr": addr}
    return Member.join(settings | {"timeout": int(min(timeout, 1e9) * 1e9)}, _Store(store))


class _Store:
    def __init__(self, store: dist.Store) -> None:
        self.store = store

    def set(self, key: str, value: bytes) -> None:
        self.store.set(key, value)  # type: ignore[arg-type]

    def get(self, key: str) -> bytes | None:
        return self.store.get(key) if self.store.check([key]) else None


def _address(store: dist.Store, rank: int, size: int, timeout: float) -> str:
    """Returns the address at which the other ranks can reach this one, or "" for loopback."""
    host, (near, far) = socket.gethostname(), _route(store)
    store.set(f"gaggle/host/{rank}", json.dumps([host, far]))
    if chosen := os.environ.get("GAGGLE_ADDR"):
        return chosen
    if near and not _is_loopback(near):
        return near
    # This is the store's own host, or the store has none. What the others see of it tells whether they are elsewhere.
    deadline, pause, elsewhere = time.monotonic() + timeout, 0.001, False
    for other in range(size):
        while not store.check([f"gaggle/host/{other}"]):
            if time.monotonic() > deadline:
                late = [str(r) for r in range(size) if not store.check([f"gaggle/host/{r}"])] or [str(other)]
                raise Error(f"rank {', rank '.join(late)} did not join the group within {timeout:g} s")
            time.sleep(pause := min(2 * pause, 0.05))
        their_host, seen = json.loads(store.get(f"gaggle/host/{other}"))
        if seen and not _is_loopback(seen):
            return str(seen)
        elsewhere = elsewhere or their_host != host
    return host if elsewhere else ""


def _route(store: dist.Store) -> tuple[str, str]:
    """Returns this host's end of the route to a TCP store, and the store's."""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    if isinstance(store, dist.TCPStore):
        for family, _, _, _, address in sorted(socket.getaddrinfo(store.host, store.port, type=socket.SOCK_DGRAM)):
            try:
                with socket.socket(family, socket.SOCK_DGRAM) as probe:
                    probe.connect(address)  # which sends nothing
                    return probe.getsockname()[0], probe.getpeername()[0]
            except OSError:
                continue
    return "", ""


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
