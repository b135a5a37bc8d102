"""The time of a plan's step: measured on a few, or where one would take too long, projected from short rows."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch

from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput, Predictor
from seqarena.core.train_config import TrainConfig
from seqarena.examine.checks import preflight
from seqarena.examine.measures.memory import watch_growth
from seqarena.examine.measures.work import PASSES_OF_A_STEP
from seqarena.nn.kernels.precision import set_tf32
from seqarena.nn.kernels.whole_layers import allowing_whole_layers
from seqarena.study.planning.planner import Plan
from seqarena.study.planning.workload import longest_step
from seqarena.tasks.ladders import ladder_of
from seqarena.training.evaluator import Evaluator
from seqarena.training.runtime.devices import is_out_of_memory, reseed
from seqarena.training.trainer import Trainer
from seqarena.utils.allocator import release_free_blocks
from seqarena.utils.watchdog import WATCHDOG

_WARM_UP_STEPS = 2
_FEWEST_STEPS = 3
_EXAMPLES_OF_A_RUNG = 8
_SECONDS_OF_A_SLOW_STEP = 3.0  # one of those is measure enough

_SHORTEST = 512
_LONGEST_TRIED_WHOLE = 2048
_SECONDS_OF_A_PASS = 0.25
_SECONDS_TOO_LONG_TO_TRY = 10.0
_ROWS = 2  # an even number, since they may be pairs


@dataclass(frozen=True)
class StepTime:
    step_seconds: float
    example_seconds: float
    """To score one validation example."""
    memory_bytes: int | None
    """What the model and its training add to the process; None if no step was taken."""

    @classmethod
    def projected(cls, step_seconds: float, recipe: TrainConfig) -> "StepTime":
        return cls(step_seconds, step_seconds / recipe.batch_size / PASSES_OF_A_STEP, None)


def measure_step_time(plan: Plan, device: torch.device, seconds: float) -> StepTime | None:
    """Train a throwaway model for about `seconds`. None if it runs out of memory."""
    release_free_blocks()
    growth = watch_growth(device)
    reseed(device, 0, 0)
    try:
        with (
            preflight.wrap_plugin_errors(plan.architecture, plan.signature),
            WATCHDOG.watching(plan.architecture.is_plugin),
            allowing_whole_layers(plan.whole_layer_kernels),
        ):
            return _measured(plan, device, seconds, growth)
    except Exception as error:
        if is_out_of_memory(error) or (error.__cause__ and is_out_of_memory(error.__cause__)):
            return None
        raise


def _measured(plan: Plan, device: torch.device, seconds: float, growth: Callable[[], int]) -> StepTime:
    predictor = plan.build().to(device)
    set_tf32(plan.recipe.tf32)
    evaluator = Evaluator(plan.task, predictor, device, plan.recipe.rows(1))
    # Its weights hardly move, so that it cannot diverge.
    trainer = Trainer(evaluator, plan.recipe.model_copy(update={"lr": 1e-12, "steps": 2**31, "seconds": None}), 0, None)
    # A curriculum's first examples are its cheapest.
    trainer.state.hook.stage, trainer.eases_in = plan.recipe.last_stage, False
    cycle = plan.task.cycle
    for _ in range(max(_WARM_UP_STEPS, cycle)):
        started = time.perf_counter()
        trainer.step()
        if (taken := time.perf_counter() - started) > _SECONDS_OF_A_SLOW_STEP and trainer.state.log.step > 1:
            return replace(StepTime.projected(taken, plan.recipe), memory_bytes=growth())
    started, steps = time.perf_counter(), 0
    while steps < _FEWEST_STEPS or steps % cycle or time.perf_counter() - started < seconds:
        trainer.step()
        WATCHDOG.beat()
        steps += 1
    trainer.state.loss_sum.item()  # waits for the device
    return StepTime((time.perf_counter() - started) / steps, _example_seconds(evaluator, seconds / 4), growth())


@torch.no_grad()
def _example_seconds(evaluator: Evaluator, seconds: float) -> float:
    task, rungs = evaluator.task, len(ladder_of(evaluator.task))
    # A ladder's batches begin with its cheapest rung, so a few examples of each are timed.
    batches = iter(task.eval_batches("valid", evaluator.batch_size, rungs * _EXAMPLES_OF_A_RUNG or None))
    evaluator.predictor.eval()
    evaluator.judge(first := next(batches), None)  # off the clock: a split is read or drawn only once
    started, examples = time.perf_counter(), 0
    for batch in chain([first], batches):
        evaluator.judge(batch, None)
        examples += task.examples_in(batch)
        if not rungs and time.perf_counter() - started > seconds:
            break
    return (time.perf_counter() - started) / examples


def slow_step_seconds(plan: Plan, device: torch.device) -> float | None:
    """None if a step is quick enough to be timed."""
    if plan.signature.max_length <= _LONGEST_TRIED_WHOLE:
        return None
    batches = longest_step(plan)
    batch = max(batches, key=lambda each: each.inputs.shape[1])
    rows, longest = sum(len(each.inputs) for each in batches), batch.inputs.shape[1]
    if longest <= _LONGEST_TRIED_WHOLE:
        return None
    with preflight.wrap_plugin_errors(plan.architecture, plan.signature):
        predictor = plan.build().to(device).train()
        length, times = _SHORTEST, [_pass_seconds(predictor, batch, _ROWS, _SHORTEST, device) for _ in range(2)][1:]
        while length < longest and (len(times) < 2 or times[-1] < _SECONDS_OF_A_PASS):
            shorter, length = length, min(2 * length, longest)
            times.append(_pass_seconds(predictor, batch, _ROWS, length, device))
        each_row = max(_pass_seconds(predictor, batch, 2 * _ROWS, length, device) - times[-1], 0) / _ROWS
    exponent = min(max(math.log(times[-1] / times[-2], length / shorter), 1), 2)
    seconds = (times[-1] + each_row * (rows - _ROWS)) * (longest / length) ** exponent
    return seconds if seconds > _SECONDS_TOO_LONG_TO_TRY else None


def _pass_seconds(predictor: Predictor, batch: Batch, rows: int, length: int, device: torch.device) -> float:
    inputs = batch.inputs[np.arange(rows) % len(batch.inputs), :length]
    scored = None if batch.scored is None else np.ones((rows, length), dtype=bool)
    started = time.perf_counter()
    total = predictor(ModelInput.of(Batch(inputs, np.empty(0), scored), device)).hidden.sum()
    total.backward()
    total.item()  # waits for the device
    return time.perf_counter() - started
