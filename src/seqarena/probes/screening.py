"""Quick checks of a model that our tests have never seen, made before any time is spent on training it."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float, Shaped
from torch import Tensor

from seqarena.core.batch import Batch
from seqarena.core.errors import CheckFailed
from seqarena.core.predictor import Predictor, Query
from seqarena.core.signature import Signature, Tokens

_LEAK_TOLERANCE = 1e-4  # of the largest output; the rounding of an honest FFT is about 1e-6
_FADED = 1e-20  # a gradient this small has faded away, and has not met an edge


def random_inputs(signature: Signature, rows: int, length: int, seed: int) -> Shaped[np.ndarray, "rows length ..."]:
    generator = np.random.default_rng(seed)
    if isinstance(signature.inputs, Tokens):
        return generator.integers(signature.inputs.size, size=(rows, length))
    return generator.standard_normal((rows, length, signature.inputs.size), dtype=np.float32)


def hidden_states(
    predictor: Predictor, inputs: Shaped[np.ndarray, "rows length ..."], device: torch.device
) -> Float[Tensor, "rows length width"]:
    torch.manual_seed(0)  # the same dropout on every call
    batch = Batch(inputs, np.empty(0), scored=np.ones(inputs.shape[:2], dtype=bool))
    return predictor(Query.of(batch, device)).hidden.unflatten(0, inputs.shape[:2])


def take_a_step(predictor: Predictor, signature: Signature, device: torch.device) -> None:
    """Run forwards and backwards at the task's full length, so that whatever will fail does so now."""
    hidden_states(predictor.train(), random_inputs(signature, 2, signature.max_length, 0), device).sum().backward()


@torch.no_grad()
def require_causal(
    predictor: Predictor, signature: Signature, device: torch.device, name: str, modes: Sequence[bool] = (False, True)
) -> None:
    """`modes` are the values of `training` to try."""
    length = min(signature.max_length, 64)
    inputs, others = (random_inputs(signature, 2, length, seed) for seed in (0, 1))
    for training in modes:
        predictor.train(training)
        before = hidden_states(predictor, inputs, device)
        for cut in sorted({1, 2, length // 3, length // 2, length - 1} & set(range(1, length))):
            after = hidden_states(predictor, np.concatenate([inputs[:, :cut], others[:, cut:]], axis=1), device)
            change = (after - before)[:, :cut].abs().max()
            if change > _LEAK_TOLERANCE * before.abs().max():
                raise CheckFailed(
                    f"{name} sees the future{' in training mode' if training else ''}: changing the inputs from "
                    f"position {cut} on moved earlier outputs by {change:.2g}, so its next-step score would mean "
                    "nothing. Pad convolutions on the left only, mask attention, and do not normalise over time."
                )


def measure_receptive_field(predictor: Predictor, signature: Signature, device: torch.device, reach: int) -> int | None:
    """How far back the last output's gradient goes, or None if no edge is found within `reach` positions."""
    if isinstance(signature.inputs, Tokens):
        return None
    inputs = torch.tensor(random_inputs(signature, 4, reach, 0), device=device, requires_grad=True)
    hidden = predictor.eval()(Query(inputs, None, None, keep=1, index=None)).hidden
    try:
        (gradient,) = torch.autograd.grad(hidden, inputs, torch.randn_like(hidden))
    except RuntimeError:  # cuDNN's recurrent layers have no backward pass in evaluation mode
        return None
    influence = gradient.abs().amax(dim=(0, 2))
    first = int((influence > 0).int().argmax())
    return reach - first if first and influence[first] > _FADED else None
