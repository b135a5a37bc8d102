"""Leaving autocast."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def full_precision(like: Tensor) -> AbstractContextManager[object]:
    kind = like.device.type
    return torch.autocast(kind, enabled=False) if torch.amp.is_autocast_available(kind) else nullcontext()


def lstm_precision(like: Tensor) -> AbstractContextManager[object]:
    """On most CPUs, oneDNN has no LSTM in bfloat16."""
    return full_precision(like) if like.is_cpu else nullcontext()


def exact(tensor: Tensor) -> Tensor:
    """In float32 or better, even under autocast or in a module that was cast to half precision."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
