"""A budget in FLOPs as one in steps. It is counted and not timed, so it is the same on every machine."""

from typing import Any

import torch

from seqarena.core.budget import Budget
from seqarena.core.model import ModelInput, Predictor
from seqarena.core.task import BatchRequest, Task
from seqarena.core.train_config import TrainConfig
from seqarena.examine.measures.work import PASSES_OF_A_STEP, Work, count_work, on_the_cpu
from seqarena.models.blueprint import Blueprint
from seqarena.training.runtime.devices import reseed
from seqarena.training.sharding import shard
from seqarena.utils.errors import InputError
from seqarena.utils.transfer import to_device

_FEWEST_STEPS, _MOST_STEPS = 2, 32  # where lengths vary, so does the work


def steps_within(
    flops: float, model: Blueprint, task: Task[Any], recipe: TrainConfig, label: str, device: torch.device
) -> int:
    reseed(device, 0)
    predictor, counts = model.build().train(), list[int]()
    fewest, most = (task.cycle, task.cycle) if task.cycle > 1 else (_FEWEST_STEPS, _MOST_STEPS)
    while len(counts) < (most if task.eases_in or len(set(counts)) > 1 else fewest):
        work = _forward_work(predictor, task, recipe, len(counts), device, (len(counts) + 0.5) / most)
        if work.unknown:
            raise InputError(
                f"--flops cannot count the work of {label}: it uses {', '.join(sorted(work.unknown))}. "
                "Give a budget in --seconds or --steps."
            )
        counts.append(PASSES_OF_A_STEP * work.flops)
    each = sum(counts) / len(counts)
    if flops < each:
        raise InputError(f"One step of {label} takes {each:.2g} FLOPs, more than --flops {flops:g}. Raise that.")
    return Budget(flops, "flops").steps(each)


def training_flops(model: Blueprint, task: Task[Any], recipe: TrainConfig, device: torch.device) -> float | None:
    """On running text, whose rows all cost the same: a whole batch may be too much for a CPU. None if uncountable."""
    reseed(device, 0)
    predictor = model.build().train()
    one, two = (_forward_work(predictor, task, recipe.changed(batch_size=n, accumulate=1), 0, device) for n in (1, 2))
    of_a_row = two.flops - one.flops
    step = recipe.batch_size * of_a_row + min(recipe.accumulate, recipe.batch_size) * (one.flops - of_a_row)
    return None if two.unknown else float(PASSES_OF_A_STEP * recipe.steps * step)


def _forward_work(
    predictor: Predictor, task: Task[Any], recipe: TrainConfig, step: int, device: torch.device, progress: float = 1.0
) -> Work:
    def forward(where: torch.device) -> None:
        reseed(where, 0, step)
        for batch in task.train_batches(BatchRequest(0, step, recipe.batch_size, recipe.last_stage, progress)):
            for part in (shard(batch, index, recipe.accumulate) for index in range(recipe.accumulate)):
                if part.real:
                    targets = to_device(part.batch.targets, where)
                    predictor.head.loss(predictor(ModelInput.of(part.batch, where, targets)).hidden, targets)

    return on_the_cpu(lambda where: count_work(lambda: forward(where)), predictor, device)
