"""Gives a comparison's runs to separate cores or GPUs where that is faster, when the user has named no executor.

The choice rests on counts and never on a timing, so that the same command has the same threads, and the same rounding.
"""

import sys
from collections.abc import Sequence

import torch

from seqarena.examine.measures.work import PASSES_OF_A_STEP, rough_flops
from seqarena.study.executors.base import ExecutorConfig, chosen_threads, cores
from seqarena.study.planning.planner import Plan
from seqarena.study.planning.workload import memory_of
from seqarena.study.request import Request
from seqarena.utils import torchrun

_SECONDS_WORTH_WORKERS = 15.0  # each has to import torch
_SECONDS_A_STEP, _FLOPS_A_SECOND = 3e-3, 3e10  # roughly, for one core
# Generous; the last is for all of a model's layers.
_BYTES_A_WORKER, _BYTES_A_WEIGHT, _BYTES_AN_ACTIVATION = 10**9, 40, 500


def automatic_executor(request: Request, plans: Sequence[Plan], device: torch.device) -> ExecutorConfig | None:
    in_files = all(isinstance(plan.entrant.model, str) and isinstance(plan.entrant.task, str) for plan in plans)
    if not request.compares or not in_files or torchrun.processes() > 1:
        return None
    if device.type == "cpu":
        # Only Linux's clock leaves out the wait for a core, and a Mac's cores are not all equally fast.
        if sys.platform != "linux" and any(plan.recipe.seconds for plan in plans):
            return None
        room = memory_of(device) * 3 // 4 // max(map(_bytes, plans))
        slots = min(cores() // (chosen_threads() or 1), room)
    else:
        slots = torch.cuda.device_count() if device.type == "cuda" and device.index is None else 1
    workers = min(slots, len(plans) * len(request.seeds))
    worthwhile = sum(map(_seconds, plans)) * request.runs_of_each >= _SECONDS_WORTH_WORKERS
    return ExecutorConfig("local", workers) if workers > 1 and worthwhile else None


def _positions(plan: Plan) -> int:
    return plan.recipe.rows(1) * plan.signature.max_length


def _seconds(plan: Plan) -> float:
    flops = PASSES_OF_A_STEP * rough_flops(plan.parameters, _positions(plan) * plan.recipe.accumulate)
    step = _SECONDS_A_STEP + flops / _FLOPS_A_SECOND
    return plan.recipe.seconds or plan.recipe.steps * step


def _bytes(plan: Plan) -> int:
    activations = _positions(plan) * getattr(plan.settings, "width", 1024)
    return _BYTES_A_WORKER + _BYTES_A_WEIGHT * plan.parameters + _BYTES_AN_ACTIVATION * activations
