"""Measures and limits the memory of this process. Meant for a process that does nothing else."""

import contextlib
import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path

import psutil
import torch

from seqarena.training.runtime.devices import peak_bytes

OVER_THE_LIMIT = 77
"""The exit status of a process that ends itself for using too much."""

_SHARE_OF_FREE_MEMORY = 0.8
_SECONDS_BETWEEN_SAMPLES = 0.005


def _linux_figure(name: str) -> int:
    match = re.search(rf"^{name}:\s*(\d+) kB", Path("/proc/self/status").read_text(), re.MULTILINE)
    assert match is not None
    return 1024 * int(match[1])


def limit_growth(allowed: int | None) -> None:
    """Allow that many further bytes, or most of what is free. Past them, allocations fail on Linux.

    Other systems have no such limit, so there the process ends with `OVER_THE_LIMIT`.
    """
    allowed = allowed or int(_SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available)
    if sys.platform != "linux":
        threading.Thread(target=_exit_above, args=(_resident() + allowed,), daemon=True).start()
        return
    import resource

    limit, (_, hard) = _linux_figure("VmData") + allowed, resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (limit if hard == resource.RLIM_INFINITY else min(limit, hard), hard))
    with contextlib.suppress(OSError):  # should a container run out first, this is the process to end
        Path("/proc/self/oom_score_adj").write_text("1000")


def _exit_above(limit: int) -> None:
    while _resident() <= limit:
        time.sleep(_SECONDS_BETWEEN_SAMPLES)
    os._exit(OVER_THE_LIMIT)


def watch_growth(device: torch.device) -> Callable[[], int]:
    """Give a function that says how far the memory in use has risen, at most, above what it is now."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    elif device.type == "mps":
        torch.mps.empty_cache()
    elif sys.platform == "linux":
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        resident = _linux_figure("VmRSS")
        return lambda: _linux_figure("VmHWM") - resident
    else:
        return _sampled_growth()
    before = peak_bytes(device)
    return lambda: peak_bytes(device) - before


def _sampled_growth() -> Callable[[], int]:
    """macOS and Windows cannot forget a peak, so theirs says nothing of work that stays below an earlier one."""
    cpu, done = torch.device("cpu"), threading.Event()
    earlier_peak, resident = peak_bytes(cpu), _resident()
    highest = resident

    def sample() -> None:
        nonlocal highest
        while not done.wait(_SECONDS_BETWEEN_SAMPLES):
            highest = max(highest, _resident())

    def growth() -> int:
        done.set()
        return (peak if (peak := peak_bytes(cpu)) > earlier_peak else max(highest, _resident())) - resident

    weakref.finalize(growth, done.set)  # work that fails never asks
    threading.Thread(target=sample, daemon=True).start()
    return growth


def _resident() -> int:
    return psutil.Process().memory_info().rss
