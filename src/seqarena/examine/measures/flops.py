"""Counts the floating-point operations of matrix products, convolutions, attention and FFTs.

A multiply-add is two, and a complex FFT of size n is 5 n log₂ n, a real one half that. Attention counts in full
even where a causal mask lets a kernel skip some. Element-wise work and linear solves are not counted.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

from seqarena.nn.kernels.attention import flops_on_padding

T = TypeVar("T")
Shape = Sequence[int]


def further_formulas() -> dict[Any, Callable[..., int]]:
    aten = torch.ops.aten  # the counter meets the operators that torch dispatches to, and not its public functions
    return {
        aten._fft_c2c: lambda shape, dims, *_, **__: 2 * _real_fft(shape, dims),
        aten._fft_r2c: lambda shape, dims, *_, **__: _real_fft(shape, dims),
        aten._fft_c2r: lambda _, dims, *__, out_shape: _real_fft(out_shape, dims),
        aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, v, *_, **__: sdpa_flop_count(q, k, v),
        aten.addmm_: _product_in_place,
        aten.baddbmm_: _product_in_place,
    }


def count_flops(work: Callable[[], object]) -> int:
    # Without oneDNN and cuDNN, a recurrent layer falls apart into products that can be counted.
    backends: list[Any] = [torch.backends.mkldnn, torch.backends.cudnn]
    enabled = [backend.enabled for backend in backends]
    try:
        for backend in backends:
            backend.enabled = False
        with FlopCounterMode(display=False, custom_mapping=further_formulas()) as counter, flops_on_padding() as idle:
            work()
    finally:
        for backend, before in zip(backends, enabled, strict=True):
            backend.enabled = before
    return counter.get_total_flops() - sum(idle)


def on_the_cpu(count: Callable[[torch.device], T], model: nn.Module, device: torch.device) -> T:
    """Count there, since other devices have operators with no formula, such as MPS's LSTM and attention.

    A user's layer that runs only on `device` is counted on that. The model is left where it was counted.
    """
    if device.type != "cpu":
        with suppress(Exception):  # which kind depends on the layer
            model.to(cpu := torch.device("cpu"))
            return count(cpu)
    model.to(device)
    return count(device)


def _real_fft(shape: Shape, dims: Sequence[int]) -> int:
    return round(2.5 * math.prod(shape) * math.log2(math.prod(shape[dim] for dim in dims)))


def _product_in_place(total: Shape, left: Shape, *_: Any, **__: Any) -> int:
    return 2 * math.prod(total) * left[-1]
