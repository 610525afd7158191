"""Calls in the background, as PyTorch expects them."""

import datetime
import threading
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from . import _native

# The library writes only contiguous memory. Each pair is a caller's tensor, and the contiguous copy that it writes.
Copies = Sequence[tuple[torch.Tensor, torch.Tensor]]


def copy_back(copies: Copies) -> None:
    """Moves the results of a call into the caller's tensors."""
    for strided, dense in copies:
        with torch.inference_mode(strided.is_inference()):
            strided.data.copy_(dense)


class Work(dist.Work):
    """Some calls of the library, and the tensors that they write. With none, it is done."""

    def __init__(
        self, works: Sequence[_native.Work] = (), results: Sequence[torch.Tensor] = (), copies: Copies = ()
    ) -> None:
        super().__init__()
        self._works = works
        self._results = list(results)
        self._copies = copies  # emptied once they are copied back
        self._lock = threading.Lock()  # so that only one thread copies them
        self._future: torch.futures.Future[Any] | None = None

    def wait(self, timeout: datetime.timedelta = datetime.timedelta(0)) -> bool:
        for work in self._works:
            work.wait(timeout.total_seconds() if timeout else None)
        if self._copies:
            with self._lock:
                copy_back(self._copies)
                self._copies = ()
        return True

    def is_completed(self) -> bool:
        done = all(work.done() for work in self._works)
        if done:
            self.exception()  # copies the results back, without raising
        return done

    def exception(self) -> Exception | None:
        try:
            if all(work.done() for work in self._works):
                self.wait()
        except _native.Error as error:
            return error
        return None

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._results

    def source_rank(self) -> int:
        return self._works[0].source

    _source_rank = source_rank

    def get_future(self) -> torch.futures.Future[Any]:
        if self._future is None:
            # An error reaches C++, and so DistributedDataParallel, only if a callback raises it.
            ended: torch.futures.Future[None] = torch.futures.Future()
            self._future = ended.then(lambda _: self.result())
            if self.is_completed():
                ended.set_result(None)
            else:
                # A thread each, because a callback may wait for another future.
                thread = threading.Thread(target=self._complete, args=(ended,), name="gaggle", daemon=True)
                thread.start()
                _native.process.threads[thread] = None
        return self._future

    def _complete(self, ended: torch.futures.Future[None]) -> None:
        """Waits for the calls, and then runs the future's callbacks."""
        try:
            self.wait()
        except _native.Error:
            pass  # the callback raises it again
        ended.set_result(None)
