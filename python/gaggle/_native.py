"""The life of the library's groups and works: waiting, signals, forks and exit."""

import atexit
import contextlib
import ctypes
import json
import multiprocessing.util
import os
import threading
import time
from collections import deque
from collections.abc import Generator
from typing import Any
from weakref import WeakKeyDictionary

from . import _library
from ._library import DONE, FAILED, RUNNING, STORE_SET, Result
from ._stores import Store

SLICE = 0.05  # seconds between chances to handle a signal


class Error(RuntimeError):
    """A call failed. If another rank was the cause, the message names it, and the group is broken."""

    __module__ = "gaggle"


class _Process:
    """What this process holds of the library. Go's threads do not survive a fork, so a child must never call it."""

    def __init__(self) -> None:
        self.loaded = self.forked = self.left = False
        self.groups: set[int] = set()
        self.orphans: deque[Work] = deque()  # dropped while they ran, and kept for their arrays
        self.threads: WeakKeyDictionary[threading.Thread, None] = WeakKeyDictionary()  # that end once the groups have
        self.main: int | None = None
        self.interruption: BaseException | None = None
        self.watcher: Any = None
        self.poll: Any = None

    def library(self) -> ctypes.CDLL:
        if self.forked:
            raise Error("this process was forked from one that uses gaggle, and so cannot: start it with the 'spawn' method")
        library = _library.load()
        if not self.loaded:
            self.loaded, self.main = True, threading.main_thread().ident
            self.watcher, self.poll = self.watch_signals()
            os.register_at_fork(after_in_child=lambda: setattr(self, "forked", True))
            multiprocessing.util.Finalize(None, self.leave_worker, exitpriority=0)
        return library

    def watch_signals(self) -> tuple[Generator[int, None, None], Any]:
        """Returns a generator, and the poll by which a waiting collective resumes it to run signal handlers.

        It is a generator because a function could be interrupted before it entered its try block.
        """

        def watch() -> Generator[int, None, None]:
            verdict = 0
            while True:
                try:
                    while True:
                        yield verdict
                        verdict = 0
                        ctypes.pythonapi.PyErr_CheckSignals()
                except GeneratorExit:
                    return
                except BaseException as raised:  # noqa: BLE001 - the interrupted call raises it again
                    self.interruption, verdict = raised, 1

        watcher = watch()
        next(watcher)
        return watcher, ctypes.CFUNCTYPE(ctypes.c_int)(watcher.__next__)

    def sweep(self) -> None:
        """Frees orphans that have ended. It stops at the second that has not, as there may be thousands."""
        with contextlib.suppress(IndexError):  # none is left
            for _ in range(2):
                while (orphan := self.orphans.popleft())._free():
                    pass
                self.orphans.append(orphan)

    def leave(self) -> None:
        """Closes each group, so that other ranks do not take this one for dead."""
        if not self.forked:
            self.left = True
            while self.groups:
                _library.load().gaggle_free(self.groups.pop())
            for reference in self.threads.keyrefs():
                if thread := reference():
                    thread.join()

    def leave_worker(self) -> None:
        """A forked worker of multiprocessing skips atexit."""
        if multiprocessing.get_start_method(allow_none=True) != "spawn" and multiprocessing.parent_process():
            self.leave()


process = _Process()
atexit.register(process.leave)  # now, so that it comes after handlers of the program's own that use a group


class Work:
    """A call that proceeds in the background. Leave its arrays alone until it is done."""

    def __init__(self, handle: int, keep: object = None) -> None:
        self._handle, self._keep = handle, keep
        self._state, self._result = RUNNING, Result()

    def done(self) -> bool:
        """Tells whether it has ended, well or not."""
        return self._state != RUNNING or self._step(0, None)

    def wait(self, timeout: float | None = None) -> None:
        """Returns once it is done, or raises its error. Giving up, after timeout seconds or by Ctrl-C, breaks the group."""
        self._wait(timeout, None)

    @property
    def source(self) -> int:
        """The rank that sent the message. It is ANY_RANK until the work has succeeded, and for a collective."""
        return int(self._result.rank) if self.done() and self._state == DONE else -1

    def _wait(self, timeout: float | None, store: Store | None) -> Result:
        left = float("inf") if timeout is None else timeout
        deadline = time.monotonic() + left
        try:
            while self._state == RUNNING and not self._step(min(SLICE, left), store):
                if (left := deadline - time.monotonic()) <= 0:
                    self._cancel(f"it timed out after {timeout:g} s")
        except BaseException as raised:
            self._cancel("it was interrupted" if isinstance(raised, KeyboardInterrupt) else f"it raised {raised!r}")
            raise
        if self._state == FAILED:
            raise Error(self._result.text.decode(errors="replace"))
        return self._result

    def _step(self, seconds: float, store: Store | None) -> bool:
        library, result = process.library(), Result()
        state = library.gaggle_wait(self._handle, seconds, result)
        if state in (DONE, FAILED):
            self._result, self._state, self._keep = result, state, None
            return True
        if state != RUNNING and store is not None:
            value = b""
            if state == STORE_SET:
                store.set(result.text.decode(), ctypes.string_at(result.data, result.shape[0]))
            else:
                value = bytes(store.get(result.text.decode()) or b"")
            library.gaggle_answer(self._handle, value, len(value))
        return False

    def _cancel(self, why: str) -> None:
        process.library().gaggle_cancel(self._handle, why.encode(errors="replace"))

    def _free(self) -> bool:
        if done := self.done():
            process.library().gaggle_free(self._handle)
        return done

    def __del__(self, process: _Process = process) -> None:  # globals may be gone at exit
        if not process.forked and not process.left and not self._free():
            process.orphans.append(self)

    def __reduce__(self) -> Any:
        raise TypeError("a Work cannot be copied or pickled")


class Member:
    """One rank's hold on a group, below NumPy and PyTorch alike."""

    def __init__(self, formed: Result) -> None:
        self.handle, self.rank, self.size = int(formed.group), int(formed.rank), int(formed.size)
        self._library = process.library()
        self._run = self._library.gaggle_run
        process.groups.add(self.handle)

    @classmethod
    def join(cls, settings: dict[str, Any], store: Store | None) -> "Member":
        return cls(Work(process.library().gaggle_join(json.dumps(settings).encode()))._wait(None, store))

    def run(self, request: bytes) -> None:
        if process.forked:
            process.library()  # which says why not
        main = threading.get_ident() == process.main
        poll = process.poll if main else None
        if main and process.watcher.gi_running:  # this is a signal handler, and a generator cannot be entered twice
            _, poll = process.watch_signals()
        failure = self._run(self.handle, request, poll)
        if failure:
            message = ctypes.string_at(failure).decode(errors="replace")
            self._library.gaggle_free_text(failure)
        if main and process.interruption:
            raised, process.interruption = process.interruption, None
            raise raised
        if failure:
            raise Error(message)

    def start(self, request: bytes, keep: object) -> Work:
        library = process.library()
        if process.orphans:
            process.sweep()
        work = Work(0, (self, keep))  # made first, so that no signal comes between starting and keeping
        work._handle = library.gaggle_start(self.handle, request)
        return work

    def close(self, process: _Process = process) -> None:
        if not process.forked:
            self._library.gaggle_free(self.handle)
            process.groups.discard(self.handle)

    __del__ = close

    def __reduce__(self) -> Any:
        raise TypeError("a group cannot be copied or pickled: each process joins for itself")
