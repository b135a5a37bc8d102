"""Gives a comparison's runs to separate cores or GPUs where that is faster, when the user has named no executor.

The choice rests on counts and never on a timing, so that the same command has the same threads, and the same rounding.
"""

import sys
from collections.abc import Sequence

import torch

from seqarena.study.executors.base import ExecutorConfig, core_slots
from seqarena.study.planning.planner import Plan
from seqarena.study.planning.workload import ample_bytes, memory_of, rough_seconds
from seqarena.study.request import Request
from seqarena.utils import torchrun

_SECONDS_WORTH_WORKERS = 15.0  # each has to import torch


def automatic_executor(request: Request, plans: Sequence[Plan], device: torch.device) -> ExecutorConfig | None:
    in_files = all(isinstance(plan.entrant.model, str) and isinstance(plan.entrant.task, str) for plan in plans)
    if not request.compares or not in_files or torchrun.processes() > 1:
        return None
    if device.type == "cpu":
        # Only Linux's clock leaves out the wait for a core, and a Mac's cores are not all equally fast.
        if sys.platform != "linux" and any(plan.recipe.seconds for plan in plans):
            return None
        room = memory_of(device) * 3 // 4 // max(map(ample_bytes, plans))
        slots = min(core_slots(), room)
    else:
        slots = torch.cuda.device_count() if device.type == "cuda" and device.index is None else 1
    workers = min(slots, len(plans) * len(request.seeds))
    worthwhile = sum(map(rough_seconds, plans)) * request.runs_of_each >= _SECONDS_WORTH_WORKERS
    return ExecutorConfig("local", workers) if workers > 1 and worthwhile else None
