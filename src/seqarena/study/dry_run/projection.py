"""The time of a step that would take too long to try, projected from a few short rows."""

import math
import time

import numpy as np
import torch

from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput, Predictor
from seqarena.core.task import BatchRequest
from seqarena.examine.checks import preflight
from seqarena.study.planning.planner import Plan

_SHORTEST = 512
_LONGEST_TRIED_WHOLE = 2048
_SECONDS_OF_A_PASS = 0.25
_SECONDS_OF_A_STEP = 10.0
_ROWS = 2  # an even number, since they may be pairs


def slow_step_seconds(plan: Plan, device: torch.device) -> float | None:
    """None if a step is quick enough to be timed."""
    if plan.signature.max_length <= _LONGEST_TRIED_WHOLE:
        return None
    batches = plan.task.train_batches(BatchRequest(0, 0, plan.recipe.batch_size, plan.recipe.last_stage))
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
    return seconds if seconds > _SECONDS_OF_A_STEP else None


def _pass_seconds(predictor: Predictor, batch: Batch, rows: int, length: int, device: torch.device) -> float:
    inputs = batch.inputs[np.arange(rows) % len(batch.inputs), :length]
    scored = None if batch.scored is None else np.ones((rows, length), dtype=bool)
    started = time.perf_counter()
    total = predictor(ModelInput.of(Batch(inputs, np.empty(0), scored), device)).hidden.sum()
    total.backward()
    total.item()  # waits for the device
    return time.perf_counter() - started
