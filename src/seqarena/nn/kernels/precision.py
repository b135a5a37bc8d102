"""Leaving autocast, and the backends' own choices of precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor


def full_precision(like: Tensor) -> AbstractContextManager[object]:
    kind = like.device.type
    is_on = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    return torch.autocast(kind, enabled=False) if is_on else nullcontext()


def exact(tensor: Tensor) -> Tensor:
    """In float32 or better, even under autocast or in a module that was cast to half precision."""
    return tensor if tensor.dtype == torch.float32 else tensor.to(torch.promote_types(tensor.dtype, torch.float32))


@contextmanager
def without_cudnn() -> Iterator[None]:
    """`cudnn.flags` would also switch TF32 on, and raises once anybody has set `fp32_precision`."""
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


def set_tf32(on: bool) -> None:
    """For products, convolutions and RNNs alike. PyTorch's default gives it to the last two only."""
    backends: Any = torch.backends
    torch.set_float32_matmul_precision("highest")  # "medium" would also reach a CPU's products
    backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = on
    for each in _tf32_switches():
        each.fp32_precision = "tf32" if on else "ieee"


@contextmanager
def tf32_off() -> Iterator[None]:
    """Afterwards the caller has their own setting back, in whichever of PyTorch's two ways they made it."""
    backends: Any = torch.backends
    newer, products, cudnn = [each.fp32_precision for each in _tf32_switches()], None, None
    with suppress(RuntimeError):  # the older way cannot be read where the newer contradicts it
        products = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        cudnn = backends.cudnn.allow_tf32
    set_tf32(False)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(products or "highest")
        backends.cudnn.allow_tf32 = cudnn is not False
        for each, value in zip(_tf32_switches(), newer, strict=True):
            each.fp32_precision = value


def _tf32_switches() -> list[Any]:
    """Those of the newer way."""
    backends: Any = torch.backends
    return [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
