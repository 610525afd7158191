"""Helpers of the scripts here."""

import contextlib
import multiprocessing
import re
import sys


def fork(n, rank_main, *args, dies=None):
    """Runs rank_main(rank, *args) in n processes, each of which must succeed unless it is the one that dies."""
    ranks = [multiprocessing.get_context("fork").Process(target=rank_main, args=(rank, *args), daemon=True) for rank in range(n)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(120)
    if any(process.exitcode != 0 for rank, process in enumerate(ranks) if rank != dies):
        sys.exit(f"{rank_main.__name__}: the ranks ended with {[process.exitcode for process in ranks]}")


@contextlib.contextmanager
def raises(kind, pattern=""):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), f"expected {pattern!r}, found {error!r}"
    else:
        raise AssertionError(f"expected {kind.__name__} with {pattern!r}")
