"""Joining through the store that PyTorch hands a backend."""

import ipaddress
import json
import os
import socket
import time

import torch.distributed as dist

from ._native import Error, Member


def join(store: dist.Store, rank: int, size: int, timeout: float) -> Member:
    """Meets the other ranks. timeout is in seconds."""
    settings = {
        "kind": "caller",
        "job": "torch",
        "rank": rank,
        "size": size,
        "addr": _address(store, rank, size, timeout) if size > 1 else "",
        "timeout": int(min(timeout, 1e9) * 1e9),  # in nanoseconds, which must fit 64 bits
    }
    return Member.join(settings, _Store(store))


class _Store:
    """PyTorch's store as a gaggle.Store, whose get must not wait."""

    def __init__(self, store: dist.Store) -> None:
        self.store = store

    def set(self, key: str, value: bytes) -> None:
        self.store.set(key, value)  # type: ignore[arg-type]

    def get(self, key: str) -> bytes | None:
        return self.store.get(key) if self.store.check([key]) else None


def _address(store: dist.Store, rank: int, size: int, timeout: float) -> str:
    """Returns the address at which the other ranks can reach this one, or "" for loopback."""
    host = socket.gethostname()
    local, remote = _route(store)
    store.set(_host_key(rank), json.dumps([host, remote]))
    if chosen := os.environ.get("GAGGLE_ADDR"):
        return chosen
    if local and not _is_loopback(local):
        return local

    # Either this is the store's own host, or the store is not reached over TCP. In the first case, a rank on another
    # host has published the address at which it reaches this one. Failing that, the host's name has to serve.
    deadline = time.monotonic() + timeout
    several_hosts = False
    for other in range(size):
        if not _wait_for_key(store, _host_key(other), deadline):
            late = [str(r) for r in range(size) if not store.check([_host_key(r)])] or [str(other)]
            raise Error(f"rank {', rank '.join(late)} did not join the group within {timeout:g} s")
        their_host, their_remote = json.loads(store.get(_host_key(other)))
        if their_remote and not _is_loopback(their_remote):
            return str(their_remote)
        several_hosts = several_hosts or their_host != host
    return host if several_hosts else ""


def _host_key(rank: int) -> str:
    """Returns the key under which a rank publishes its host's name, and its address for the store."""
    return f"gaggle/host/{rank}"


def _wait_for_key(store: dist.Store, key: str, deadline: float) -> bool:
    """Polls until a key is set, and tells whether it was by the deadline."""
    pause = 0.001
    while not store.check([key]):
        if time.monotonic() > deadline:
            return False
        pause = min(2 * pause, 0.05)
        time.sleep(pause)
    return True


def _route(store: dist.Store) -> tuple[str, str]:
    """Returns the local and the remote address of the route to a TCP store, or "" twice if there is none."""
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
