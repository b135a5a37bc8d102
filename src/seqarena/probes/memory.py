"""Measures and limits the memory of this process. Meant for a process that does nothing else."""

import contextlib
import re
import sys
from collections.abc import Callable
from pathlib import Path

import torch

from seqarena.training.runtime.devices import peak_bytes

_SHARE_OF_FREE_MEMORY = 0.8


def _linux_figure(file: str, name: str) -> int:
    match = re.search(rf"^{name}:\s*(\d+) kB", Path(file).read_text(), re.MULTILINE)
    assert match is not None
    return 1024 * int(match[1])


def limit_growth(allowed: int | None) -> None:
    """On Linux, make allocations fail past `allowed` further bytes, or before the machine runs out."""
    if sys.platform != "linux":
        return
    import resource

    allowed = allowed or int(_SHARE_OF_FREE_MEMORY * _linux_figure("/proc/meminfo", "MemAvailable"))
    limit, (_, hard) = _linux_figure("/proc/self/status", "VmData") + allowed, resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (limit if hard == resource.RLIM_INFINITY else min(limit, hard), hard))
    with contextlib.suppress(OSError):  # should a container run out first, this is the process to end
        Path("/proc/self/oom_score_adj").write_text("1000")


def watch_growth(device: torch.device) -> Callable[[], int]:
    """Give a function that says how far the memory in use has risen, at most, above what it is now."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    elif device.type == "mps":
        torch.mps.empty_cache()
    elif sys.platform == "linux":
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        resident = _linux_figure("/proc/self/status", "VmRSS")
        return lambda: _linux_figure("/proc/self/status", "VmHWM") - resident
    before = peak_bytes(device) or 0
    return lambda: (peak_bytes(device) or 0) - before
