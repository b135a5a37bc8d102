"""kernels/linear_scan.py as a loop over time, for complex numbers, which `scan` would first have to take apart."""

from torch import Tensor

from seqarena.nn.kernels.fused.runtime import Floats, Kernel
from seqarena.nn.kernels.operation import Call


def forward(call: Call, a: Tensor, w: Tensor, first: Tensor) -> Tensor:
    h = w.new_empty(w.shape)
    _forward(len(w), a, w, first, h)
    call.kept = [h]
    return h


def backward(call: Call, dh: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    (a, _, first), (h,) = call.arguments, call.kept
    da, dw, d_first = h.new_empty(h.shape), h.new_empty(h.shape), first.new_zeros(first.shape)
    _backward(len(h), a, h, first, dh, da, dw, d_first)
    return da, dw, d_first


@Kernel
def _forward(start: int, stop: int, a: Floats, w: Floats, first: Floats, h: Floats) -> None:
    for b in range(start, stop):
        for t in range(h.shape[1]):
            for c in range(h.shape[2]):
                h[b, t, c] = a[b, t, c] * (h[b, t - 1, c] if t else first[b, c]) + w[b, t, c]


@Kernel
def _backward(
    start: int, stop: int, a: Floats, h: Floats, first: Floats, dh: Floats, da: Floats, dw: Floats, carried: Floats
) -> None:
    for b in range(start, stop):
        for t in range(h.shape[1] - 1, -1, -1):
            for c in range(h.shape[2]):
                dw[b, t, c] = d = dh[b, t, c] + carried[b, c]
                da[b, t, c] = d * (h[b, t - 1, c] if t else first[b, c]).conjugate()
                carried[b, c] = d * a[b, t, c].conjugate()
