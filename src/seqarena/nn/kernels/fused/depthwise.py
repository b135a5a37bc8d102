"""kernels/depthwise.py as loops with channels in the lanes."""

import torch
from torch import Tensor

from seqarena.nn.kernels.fused.runtime import Floats, Kernel
from seqarena.nn.kernels.fused.simd import LANES, load, sigmoid, store
from seqarena.nn.kernels.operation import Call


def forward(call: Call, x: Tensor, taps: Tensor, bias: Tensor, silu: bool) -> Tensor:
    y = x.new_empty(len(x), x.shape[1] - len(taps) + 1, x.shape[2])
    _forward(len(x), x, taps, bias, silu, y)
    return y


def backward(call: Call, dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    x, taps, bias, silu = call.arguments
    (batch, length, width), margin = x.shape, len(taps) - 1
    dx, dz = x.new_empty(x.shape), x.new_zeros(batch, length + margin, width)
    sums = x.new_zeros(batch, len(taps) + 1, width + LANES)  # whole vectors, which are read back faster
    _backward(batch, x, taps, bias, silu, dy, dz[:, margin:], sums)
    _forward(batch, dz, taps.flip(0), torch.zeros_like(bias), False, dx)
    totals = sums[..., :width].sum(dim=0)
    return dx, totals[:-1], totals[-1]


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
    start: int, stop: int, x: Floats, taps: Floats, bias: Floats, silu: bool, dy: Floats, dz: Floats, sums: Floats
) -> None:
    """The gradient before the activation, and in `sums` those of the taps and then of the bias."""
    for b in range(start, stop):
        for t in range(dy.shape[1]):
            for c in range(0, dy.shape[2], LANES):
                d = load(dy, (b, t, c))
                if silu:
                    z = load(bias, (c,))
                    for j in range(len(taps)):
                        z += load(taps, (j, c)) * load(x, (b, t + j, c))
                    gate = sigmoid(z)
                    d *= gate * (1 + z * (1 - gate))
                store(dz, (b, t, c), d)
                for j in range(len(taps)):
                    store(sums, (b, j, c), load(sums, (b, j, c)) + d * load(x, (b, t + j, c)))
                store(sums, (b, len(taps), c), load(sums, (b, len(taps), c)) + d)
