"""A picture's worth of a model's state over its steps, small enough for the run record."""

from base64 import b64encode
from typing import Any

import torch

from seqarena.core.model import ModelInput, Predictor
from seqarena.core.task import Task
from seqarena.runs.record import Trace

_CHANNELS = 6
_LONGEST = 128


@torch.no_grad()
def take_trace(predictor: Predictor, task: Task[Any], split: str, device: torch.device) -> Trace | None:
    """On the split's first example, keeping the channels that vary most."""
    if not task.training_range():
        return None
    batch = next(task.eval_batches(split, 1, 1))
    states = predictor.eval().trace(ModelInput.of(batch, device)) if batch.inputs.shape[1] <= _LONGEST else None
    if states is None:
        return None
    channels = states.var(dim=(0, 1)).argsort(descending=True)[:_CHANNELS].sort().values
    values = (states[:, :, channels].permute(2, 0, 1).clamp(-1, 1) * 127).round().to("cpu", torch.int8).numpy()
    return Trace(channels=channels.tolist(), shape=values.shape, values=b64encode(values.tobytes()).decode())
