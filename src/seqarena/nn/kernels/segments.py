"""Bounds the memory of a recurrence that is written in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

_SEGMENT_VALUES = 2**25


def in_segments(
    recurrence: Callable[..., tuple[Tensor, Tensor]], sequences: list[Any], state: Tensor, values_a_position: int
) -> tuple[Tensor, Tensor]:
    """`recurrence(*sequences, state)`, a stretch at a time if it is large. The backward pass runs each again.

    The sequences have their positions on axis 1, and any but the first may be None.
    """
    size = max(1, _SEGMENT_VALUES // max(1, values_a_position) // 64) * 64
    count = -(-sequences[0].shape[1] // size)
    if count <= 1 or torch._C._are_functorch_transforms_active():  # `torch.func` cannot run checkpoints
        return recurrence(*sequences, state)
    outputs = []
    for segment in zip(*([None] * count if each is None else each.split(size, 1) for each in sequences), strict=True):
        y, state = checkpoint(recurrence, *segment, state, use_reentrant=False, preserve_rng_state=False)
        outputs.append(y)
    return torch.cat(outputs, dim=1), state
