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

WAIT_SLICE = 0.05  # the most seconds that a wait stays in the library, where Python cannot handle a signal


class Error(RuntimeError):
    """A call failed. If another rank was the cause, the message names it, and the group is broken."""

    __module__ = "gaggle"


class _Process:
    """What this process holds of the library. Go's threads do not survive a fork, so a child must never call it."""

    def __init__(self) -> None:
        self.loaded = False
        self.forked = False  # this is a child of the process that loaded the library
        self.exiting = False  # close_groups has run
        self.groups: set[int] = set()  # the handles of those that are open
        self.orphans: deque[Work] = deque()  # works that were dropped while they ran, kept so that their arrays are
        self.threads: WeakKeyDictionary[threading.Thread, None] = WeakKeyDictionary()  # that wait for works
        self.main_thread: int | None = None  # the only one on which Python runs signal handlers
        self.interruption: BaseException | None = None  # what a signal handler raised during a blocking call
        self.watcher: Any = None  # this and poll are from watch_signals
        self.poll: Any = None

    def library(self) -> ctypes.CDLL:
        """Returns the library, which it loads on first use. It raises in a forked child."""
        if self.forked:
            raise Error(
                "this process was forked from one that uses gaggle, and so cannot: start it with the 'spawn' method"
            )
        library = _library.load()
        if not self.loaded:
            self.main_thread = threading.main_thread().ident
            self.loaded = True
            self.watcher, self.poll = self.watch_signals()
            os.register_at_fork(after_in_child=lambda: setattr(self, "forked", True))
            multiprocessing.util.Finalize(None, self.close_groups_in_worker, exitpriority=0)
        return library

    def watch_signals(self) -> tuple[Generator[int, None, None], Any]:
        """Returns a generator, and a C callback that resumes it.

        Python runs signal handlers only between its own instructions, so a blocking collective calls the callback
        now and then while it waits. If a handler raises, as Ctrl-C's does, the exception is kept in
        self.interruption, and the callback returns 1 to make the collective give up.

        It is a generator because a function could be interrupted before it entered its try block, and ctypes drops
        an exception that leaves a callback.
        """

        def watch() -> Generator[int, None, None]:
            give_up = 0
            while True:
                try:
                    while True:
                        yield give_up
                        give_up = 0
                        ctypes.pythonapi.PyErr_CheckSignals()
                except GeneratorExit:
                    return
                except BaseException as raised:  # noqa: BLE001 - the interrupted call raises it again
                    self.interruption = raised
                    give_up = 1

        watcher = watch()
        next(watcher)
        return watcher, ctypes.CFUNCTYPE(ctypes.c_int)(watcher.__next__)

    def free_orphans(self) -> None:
        """Frees orphans that have ended. It stops at the second that has not, as there may be thousands."""
        with contextlib.suppress(IndexError):  # none is left
            for _ in range(2):
                orphan = self.orphans.popleft()
                while orphan._free_if_done():
                    orphan = self.orphans.popleft()
                self.orphans.append(orphan)

    def close_groups(self) -> None:
        """Closes each group at exit, so that other ranks do not take this one for dead."""
        if self.forked:
            return
        self.exiting = True
        while self.groups:
            _library.load().gaggle_free(self.groups.pop())
        # Closing ends the groups' works, and so the threads that wait for them.
        for reference in self.threads.keyrefs():
            if thread := reference():
                thread.join()

    def close_groups_in_worker(self) -> None:
        """Stands in for atexit, which a forked worker of multiprocessing skips."""
        spawned = multiprocessing.get_start_method(allow_none=True) == "spawn"
        if not spawned and multiprocessing.parent_process():
            self.close_groups()


process = _Process()
# Handlers run in reverse order. Registered at import, this one follows any of the program's own that use a group.
atexit.register(process.close_groups)


class Work:
    """A call that proceeds in the background. Leave its arrays alone until it is done."""

    def __init__(self, handle: int, keep: object = None) -> None:
        self._handle = handle
        self._keep = keep  # what the call reads or writes, which must live until it ends
        self._state = RUNNING
        self._result = Result()

    def done(self) -> bool:
        """Tells whether it has ended, well or not."""
        return self._state != RUNNING or self._step(0, None)

    def wait(self, timeout: float | None = None) -> None:
        """Returns once it is done, or raises its error.

        Giving up, after timeout seconds or by Ctrl-C, breaks the group.
        """
        self._wait(timeout, None)

    @property
    def source(self) -> int:
        """The rank that sent the message. It is ANY_RANK until the work has succeeded, and for a collective."""
        return int(self._result.rank) if self.done() and self._state == DONE else -1

    def _wait(self, timeout: float | None, store: Store | None) -> Result:
        """Is wait, but returns the result. A join through a store in Python needs that store."""
        left = float("inf") if timeout is None else timeout
        deadline = time.monotonic() + left
        try:
            while self._state == RUNNING and not self._step(min(WAIT_SLICE, left), store):
                left = deadline - time.monotonic()
                if left <= 0:
                    self._cancel(f"it timed out after {timeout:g} s")
        except BaseException as raised:
            self._cancel("it was interrupted" if isinstance(raised, KeyboardInterrupt) else f"it raised {raised!r}")
            raise
        if self._state == FAILED:
            raise Error(self._result.text.decode(errors="replace"))
        return self._result

    def _step(self, seconds: float, store: Store | None) -> bool:
        """Waits up to some seconds, serves one request to the store if one comes, and tells whether it has ended."""
        library = process.library()
        result = Result()
        state = library.gaggle_wait(self._handle, seconds, result)
        if state in (DONE, FAILED):
            self._result = result  # before the state, which other threads read first
            self._state = state
            self._keep = None
            return True
        if state != RUNNING and store is not None:
            key = result.text.decode()
            value = b""
            if state == STORE_SET:
                store.set(key, ctypes.string_at(result.data, result.shape[0]))
            else:
                value = bytes(store.get(key) or b"")
            library.gaggle_answer(self._handle, value, len(value))
        return False

    def _cancel(self, why: str) -> None:
        process.library().gaggle_cancel(self._handle, why.encode(errors="replace"))

    def _free_if_done(self) -> bool:
        done = self.done()
        if done:
            process.library().gaggle_free(self._handle)
        return done

    def __del__(self, process: _Process = process) -> None:  # globals may be gone at exit
        if process.forked or process.exiting:
            return
        if not self._free_if_done():
            process.orphans.append(self)

    def __reduce__(self) -> Any:
        raise TypeError("a Work cannot be copied or pickled")


class Member:
    """This rank's handle on a group. The NumPy interface and the PyTorch backend are both built on it."""

    def __init__(self, formed: Result) -> None:
        self.handle = int(formed.group)
        self.rank = int(formed.rank)
        self.size = int(formed.size)
        self._library = process.library()
        self._run = self._library.gaggle_run
        process.groups.add(self.handle)

    @classmethod
    def join(cls, settings: dict[str, Any], store: Store | None) -> "Member":
        """Meets the other ranks. The settings are those that capi/ decodes, and store is one that Python serves."""
        work = Work(process.library().gaggle_join(json.dumps(settings).encode()))
        return cls(work._wait(None, store))

    def run(self, request: bytes) -> None:
        """Runs a collective on this thread, and waits for it."""
        if process.forked:
            process.library()  # raises the error that explains it

        on_main_thread = threading.get_ident() == process.main_thread
        poll = process.poll if on_main_thread else None
        if on_main_thread and process.watcher.gi_running:
            # This call is from a signal handler that the watcher runs, and a generator cannot be entered twice.
            _, poll = process.watch_signals()

        failure = self._run(self.handle, request, poll)
        if failure:
            message = ctypes.string_at(failure).decode(errors="replace")
            self._library.gaggle_free_text(failure)

        # An interruption comes first, because it is the cause of any failure.
        if on_main_thread and process.interruption:
            raised, process.interruption = process.interruption, None
            raise raised
        if failure:
            raise Error(message)

    def start(self, request: bytes, keep: object) -> Work:
        """Starts a call in the background, and holds on to keep until it ends."""
        library = process.library()
        if process.orphans:
            process.free_orphans()
        # The work is made first, so that an interruption cannot leave a running call whose arrays nothing holds.
        work = Work(0, (self, keep))
        work._handle = library.gaggle_start(self.handle, request)
        return work

    def close(self, process: _Process = process) -> None:  # globals may be gone at exit
        if not process.forked:
            self._library.gaggle_free(self.handle)
            process.groups.discard(self.handle)

    __del__ = close

    def __reduce__(self) -> Any:
        raise TypeError("a group cannot be copied or pickled: each process joins for itself")
