"""ops/depthwise.py in one pass over its input, forwards and backwards."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqarena.ops.fused.runtime import Floats, Kernel
from seqarena.ops.fused.simd import LANES, load, sigmoid, store


class FusedConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, bias: Tensor, silu: bool) -> Tensor:
        y, ctx.silu = x.new_empty(len(x), x.shape[1] - len(taps) + 1, x.shape[2]), silu
        _forward(len(x), x, taps, bias, silu, y)
        ctx.save_for_backward(x, taps, bias)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, taps, bias = ctx.saved_tensors
        dx, d_taps, d_bias = x.new_zeros(x.shape), x.new_zeros(len(x), *taps.shape), x.new_zeros(len(x), len(bias))
        _backward(len(x), x, taps, bias, ctx.silu, dy, dx, d_taps, d_bias)
        return dx, d_taps.sum(dim=0), d_bias.sum(dim=0), None


@Kernel
def _forward(start: int, stop: int, x: Floats, taps: Floats, bias: Floats, silu: bool, y: Floats) -> None:
    for b in range(start, stop):
        for t in range(y.shape[1]):
            for c in range(0, y.shape[2], LANES):
                z = load(bias, (c,))
                for j in range(len(taps)):
                    z += load(taps, (j, c)) * load(x, (b, t + j, c))
                store(y, (b, t, c), z * sigmoid(z) if silu else z)


@Kernel
def _backward(
    start: int, stop: int, x: Floats, taps: Floats, bias: Floats, silu: bool, dy: Floats, dx: Floats, d_taps: Floats,
    d_bias: Floats,
) -> None:  # fmt: skip
    for b in range(start, stop):
        for t in range(dy.shape[1]):
            for c in range(0, dy.shape[2], LANES):
                dz = load(dy, (b, t, c))
                if silu:
                    z = load(bias, (c,))
                    for j in range(len(taps)):
                        z += load(taps, (j, c)) * load(x, (b, t + j, c))
                    gate = sigmoid(z)
                    dz *= gate * (1 + z * (1 - gate))
                store(d_bias, (b, c), load(d_bias, (b, c)) + dz)
                for j in range(len(taps)):
                    store(d_taps, (b, j, c), load(d_taps, (b, j, c)) + dz * load(x, (b, t + j, c)))
                    store(dx, (b, t + j, c), load(dx, (b, t + j, c)) + dz * load(taps, (j, c)))
