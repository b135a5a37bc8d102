"""The clock by which training is timed."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SCHEDULER = Path("/proc/thread-self/schedstat")
_excused = 0.0


def working_seconds() -> float:
    """Wall time, less what this thread has spent waiting for a core, where the system tells that (Linux does).

    So other processes delay a run, but take nothing from its budget.
    """
    with suppress(OSError, IndexError, ValueError):
        now, file = time.perf_counter(), os.open(_SCHEDULER, os.O_RDONLY)  # `open` would take 1% of a small step
        try:
            return now - int(os.read(file, 256).split()[1]) / 1e9 - _excused
        finally:
            os.close(file)
    return time.perf_counter() - _excused


@contextmanager
def off_the_clock() -> Iterator[None]:
    """For work that is done once, such as compiling, and would be charged to whichever run came first."""
    global _excused
    started = working_seconds()
    try:
        yield
    finally:
        spent = working_seconds() - started
        _excused += spent
