"""`seqarena.nn.scan`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from jaxtyping import Shaped
from torch import Tensor

from seqarena.nn.kernels.watching import state_watcher


def scan(
    step: Callable[..., tuple[Any, Any]], state: Any, *inputs: Shaped[Tensor, "batch length ..."]
) -> tuple[Any, Any]:
    """The outputs of `output, state = step(state, *inputs_at_t)` for every t, stacked on axis 1, and the last state."""
    if watcher := state_watcher():
        return watcher(partial(scan, step), state, *inputs)
    outputs = []
    for at_t in zip(*(each.unbind(1) for each in inputs), strict=True):
        output, state = step(state, *at_t)
        outputs.append(output)
    return torch.stack(outputs, dim=1), state
