"""Calls in the background, as PyTorch expects them."""

import datetime
import threading
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from . import _native

Copies = Sequence[tuple[torch.Tensor, torch.Tensor]]  # each a strided tensor, and the dense one that stands in for it


def copy_back(copies: Copies) -> None:
    for strided, dense in copies:
        with torch.inference_mode(strided.is_inference()):
            strided.data.copy_(dense)


class Work(dist.Work):
    """Some calls of the library, and the tensors that they write. With none, it is done."""

    def __init__(self, works: Sequence[_native.Work] = (), results: Sequence[torch.Tensor] = (), copies: Copies = ()) -> None:
        super().__init__()
        self._works, self._results, self._copies = works, list(results), copies
        self._lock = threading.Lock()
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
        if done := all(work.done() for work in self._works):
            self.exception()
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
        try:
            self.wait()
        except _native.Error:
            pass  # the callback raises it again
        ended.set_result(None)
