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
