"""How much each earlier position influences a trained model's output."""

from itertools import islice
from typing import Any

import numpy as np
import torch
from jaxtyping import Float64, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput, Predictor
from seqarena.core.signature import Images, Signature
from seqarena.core.task import Task
from seqarena.examine.measures.offsets import position_shape, run_with_offset
from seqarena.nn.kernels.precision import without_cudnn
from seqarena.runs.record import Influence
from seqarena.utils.console import progress
from seqarena.utils.errors import InputError

History = Shaped[ndarray, "length ..."]

_EXAMPLES = 16
_MOST_POINTS = 2048


def require_earlier_positions(signature: Signature) -> None:
    if signature.pooled or not signature.causal or isinstance(signature.inputs, Images):
        raise InputError(
            "This task's answers are read from the whole input, so no position comes before them. Leave --influence "
            "out, or use a task that is read in order, such as adding, smnist, jsb or ptb-char."
        )


def measure_influence(predictor: Predictor, task: Task[Any], split: str, device: torch.device) -> Influence:
    """The norm of the output's gradient at each distance, averaged over the split's first examples.

    The output is the one for an example's last target, and distance 0 is the input at that same position.
    """
    require_earlier_positions(task.signature)
    histories, generator = _histories(task, split), torch.Generator().manual_seed(0)
    totals, counts = np.zeros((2, max(map(len, histories))))
    with progress("measuring influence", len(histories)) as bar:
        for history in histories:
            totals[: len(history)] += _gradient_norms(predictor.eval(), task.signature, history, generator, device)
            counts[: len(history)] += 1
            bar.advance()
    if not np.isfinite(totals).all():
        raise InputError("This model's gradients are not finite, so they show no influence. Leave --influence out.")
    distances = np.arange(0, len(totals), -(-len(totals) // _MOST_POINTS))
    peaks = np.maximum.reduceat(totals / counts, distances)  # a mean would flatten a single position that matters
    shares = [float(f"{share:.4g}") for share in peaks / (peaks.max() or 1)]
    return Influence(distances=distances.tolist(), shares=shares, examples=len(histories))


def _histories(task: Task[Any], split: str) -> list[History]:
    """The inputs up to the last target of each of the first rows."""
    rows: list[History] = []
    batches, longest = task.eval_batches(split, _EXAMPLES, None), task.signature.max_length
    for batch in batches:
        own = _up_to_last_target(batch)
        if batch.continues is not None:  # lanes come in pieces, which are joined into one window
            later = [_up_to_last_target(piece) for piece in islice(batches, (longest - 1) // batch.inputs.shape[1])]
            lanes = ([first, *(piece[row] for piece in later if row in piece)] for row, first in own.items())
            return [np.concatenate(lane)[:longest] for lane in islice(lanes, _EXAMPLES)]
        rows += own.values()
        if len(rows) >= _EXAMPLES:
            break
    return rows[:_EXAMPLES]


def _up_to_last_target(batch: Batch) -> dict[int, History]:
    ends = dict(zip(*(places.tolist() for places in batch.places), strict=True))
    return {row: batch.inputs[row, : end + 1] for row, end in ends.items()}


@torch.enable_grad()
def _gradient_norms(
    predictor: Predictor, signature: Signature, history: History, generator: torch.Generator, device: torch.device
) -> Float64[ndarray, " distance"]:
    offset = torch.zeros(1, len(history), *position_shape(predictor, signature), device=device, requires_grad=True)
    model_input = ModelInput.of(Batch(history[None], np.empty(0)), device)
    with without_cudnn():  # its recurrent layers have no backward pass in evaluation mode
        outputs = predictor.head(run_with_offset(predictor, signature, model_input, offset).hidden)
        # With random signs, one backward pass estimates the norm over all of the outputs.
        signs = torch.randint(2, outputs.shape, generator=generator).to(outputs) * 2 - 1
        (gradient,) = torch.autograd.grad(outputs, offset, signs)
    return gradient[0].cpu().double().norm(dim=1).flip(0).numpy()
