"""Where ranks meet."""

import os
from dataclasses import dataclass
from typing import Any, Protocol


class Store(Protocol):
    """A store of your own. It is used only during join, on the calling thread."""

    def set(self, key: str, value: bytes, /) -> object:
        """Gives key a value, replacing any that it had."""

    def get(self, key: str, /) -> bytes | None:
        """Returns key's value, or None if it has none yet. It does not wait."""


@dataclass(frozen=True)
class FileStore:
    """A folder that all ranks can reach. It is made if need be, and can be used again without being cleared."""

    folder: str | os.PathLike[str]


@dataclass(frozen=True)
class TCPStore:
    """PyTorch's TCPStore or Gaggle's, at HOST:PORT. A rank that sets serve runs the server while it joins."""

    address: str
    serve: bool = False


@dataclass(frozen=True)
class RedisStore:
    """A Redis server, at HOST:PORT or a URL such as redis://:PASSWORD@HOST:PORT/DB."""

    address: str


@dataclass(frozen=True)
class PrefixStore:
    """A view of a store in which every key begins with name, so that several users can share it."""

    name: str
    store: "AnyStore"


AnyStore = FileStore | TCPStore | RedisStore | PrefixStore | Store


def describe(store: AnyStore | None) -> tuple[dict[str, Any], Store | None]:
    """Returns the library's settings for a store, and the store itself if it is one that Python must serve."""
    match store:
        case None:
            return {}, None
        case FileStore(folder):
            return {"kind": "file", "address": os.path.abspath(folder)}, None
        case TCPStore(address, serve):
            is_unix_socket = address.startswith(("/", "@"))
            port = address.rpartition(":")[2]
            if not is_unix_socket and not port.isdigit():
                raise ValueError(f"expected a store at HOST:PORT, found {address!r}")
            return {"kind": "tcp", "address": address, "serve": bool(serve)}, None
        case RedisStore(address):
            return {"kind": "redis", "address": address}, None
        case PrefixStore(name, inner) if inner is not None:
            settings, python_store = describe(inner)
            prefixes = [*settings.get("prefixes", []), str(name)]
            return settings | {"prefixes": prefixes}, python_store
    if not (hasattr(store, "set") and hasattr(store, "get")):
        raise TypeError(f"expected a store, such as gaggle.FileStore(folder), found {store!r}")
    return {"kind": "caller"}, store
