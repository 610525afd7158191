"""The timing loop that the peer scripts share."""

import statistics
import time
from collections.abc import Callable


def median_seconds(call: Callable[[], object], repeats: int, warm_up: int) -> float:
    """Returns the median time of repeats calls, which follow warm_up calls that are not counted."""
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def median_seconds_within(call: Callable[[], object], seconds: float) -> float:
    """Times calls as gaggle bench does: two that are not counted, and then at least three, for so many seconds."""
    call()
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        times.append(median_seconds(call, repeats=1, warm_up=0))
    return statistics.median(times)
