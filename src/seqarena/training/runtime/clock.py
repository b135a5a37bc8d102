"""The clock by which training is timed."""

import time
from contextlib import suppress
from pathlib import Path

_SCHEDULER = Path("/proc/thread-self/schedstat")


def working_seconds() -> float:
    """Wall time, less what this thread has spent waiting for a core, where the system tells that (Linux does).

    So other processes delay a run, but take nothing from its budget.
    """
    with suppress(OSError, IndexError, ValueError):
        return time.perf_counter() - int(_SCHEDULER.read_bytes().split()[1]) / 1e9
    return time.perf_counter()
