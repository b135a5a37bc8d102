"""The kernels of our layers, for use in any model. They take (batch, length, …), and have gradients of every order.

A recurrence returns its outputs and its last state. It starts from zeros, or goes on from the `state` that it is given.
Sums are taken in float32 or better. An argument of the wrong shape is an error that names the right one.
"""

from functools import reduce
from typing import Any

import torch
from jaxtyping import Float, Inexact
from torch import Tensor

from seqarena.nn.kernels import fft_convolution as _fft_convolution
from seqarena.nn.kernels import linear_attention as _linear_attention
from seqarena.nn.kernels import linear_scan as _linear_scan
from seqarena.nn.kernels import selective_scan as _selective_scan
from seqarena.nn.kernels.opaque import can_be_opaque, opaque, should_be_opaque
from seqarena.nn.kernels.precision import exact
from seqarena.nn.kernels.shapes import ShapeError, Shapes
from seqarena.nn.kernels.watching import Recurrence, state_watcher

__all__ = ["fft_convolution", "linear_attention", "linear_scan", "selective_scan"]


@can_be_opaque
def linear_attention(
    q: Float[Tensor, "batch length #head key"],
    k: Float[Tensor, "batch length #head key"],
    v: Float[Tensor, "batch length head value"],
    log_decay: Float[Tensor, "batch length head #key"] | None = None,
    beta: Float[Tensor, "batch length head"] | None = None,
    state: Float[Tensor, "batch head key value"] | None = None,
) -> tuple[Float[Tensor, "batch length head value"], Float[Tensor, "batch head key value"]]:
    """Linear attention, with an optional decay, and with `beta` by the delta rule. In each head, at each position:

        S = diag(exp log_decay) · S
        S = S + k vᵀ                      or, with beta,   S = S + k · beta (v − Sᵀk)ᵀ
        y = Sᵀq

    `log_decay` is at most 0. It has one number for each key channel, or one for the head, and may then leave out its
    last axis. Nothing is scaled or normalised: the delta rule is stable while beta · ‖k‖² lies between 0 and 2.
    """
    if isinstance(log_decay, Tensor) and isinstance(v, Tensor) and log_decay.shape == v.shape[:3]:
        log_decay = log_decay[..., None]
    _SHAPES["linear_attention"].check(q, k, v, log_decay, beta, state)
    if should_be_opaque():
        state = exact(v.new_zeros(v.shape[0], v.shape[2], k.shape[3], v.shape[3]) if state is None else state)
        return opaque("linear_attention", ("v", "state"), q=q, k=k, v=v, log_decay=log_decay, beta=beta, state=state)

    def recurrence(state: Any, q: Tensor, k: Tensor, v: Tensor, log_decay: Any, beta: Any) -> tuple[Tensor, Tensor]:
        return _linear_attention.linear_attention(q, k, v, log_decay, beta, state)

    return _run("linear_attention", recurrence, state, q, k, v, log_decay, beta)


@can_be_opaque
def linear_scan(
    a: Inexact[Tensor, "#batch #length #channel"],
    x: Inexact[Tensor, "batch length channel"],
    state: Inexact[Tensor, "batch channel"] | None = None,
) -> tuple[Inexact[Tensor, "batch length channel"], Inexact[Tensor, "batch channel"]]:
    """h = a ⊙ h + x at each position, in real or complex numbers. The outputs are every h.

    `a` is broadcast to the shape of `x`, so a decay that never changes may have the shape (channel,).
    """
    if isinstance(a, Tensor) and isinstance(x, Tensor) and a.shape in ((), (1,), x.shape[2:]):
        a = a.reshape(1, 1, -1)  # not one of two axes, whose first could mean the batch or the length
    _SHAPES["linear_scan"].check(a, x, state)
    given = [each.dtype for each in (a, x, state) if each is not None]
    dtype = reduce(torch.promote_types, given, torch.float32)
    if should_be_opaque():
        state = (torch.zeros_like(x[:, 0]) if state is None else state).to(dtype)
        return opaque("linear_scan", ("x", "state"), a=a, x=x.to(dtype) if dtype.is_complex else x, state=state)

    def recurrence(state: Tensor | None, a: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        h = _linear_scan.linear_scan(a.to(dtype), x.to(dtype), None if state is None else state.to(dtype))
        return h if h.is_complex() else h.to(x.dtype), h[:, -1].clone()

    return _run("linear_scan", recurrence, state, a.expand(x.shape), x)


@can_be_opaque
def selective_scan(
    x: Float[Tensor, "batch length channel"],
    delta: Float[Tensor, "batch length channel"],
    A: Float[Tensor, "state channel"],
    B: Float[Tensor, "batch length state"],
    C: Float[Tensor, "batch length state"],
    state: Float[Tensor, "batch state channel"] | None = None,
    negative_eigenvalues: bool = False,
) -> tuple[Float[Tensor, "batch length channel"], Float[Tensor, "batch state channel"]]:
    """Mamba's scan. For each channel c and each of its states n, at each position:

        h[n, c] = exp(delta[c] · A[n, c]) · h[n, c] + delta[c] · B[n] · x[c]
        y[c]    = Σₙ C[n] · h[n, c]

    `delta` is positive and `A` negative. Mamba's own code keeps `A` transposed, as (channel, state). With
    `negative_eigenvalues` the decay is 2 · exp(delta · A) − 1.
    """
    _SHAPES["selective_scan"].check(x, delta, A, B, C, state)
    if should_be_opaque():
        state = exact(A.new_zeros(x.shape[0], *A.shape) if state is None else state)
        return opaque(
            "selective_scan", ("x", "state"), x=x, delta=delta, A=A, B=B, C=C, state=state,
            negative_eigenvalues=bool(negative_eigenvalues),
        )  # fmt: skip

    def recurrence(state: Tensor | None, x: Tensor, delta: Tensor, B: Tensor, C: Tensor) -> tuple[Tensor, Tensor]:
        return _selective_scan.selective_scan(x, delta, A, B, C, state, negative_eigenvalues)

    return _run("selective_scan", recurrence, state, x, delta, B, C)


@can_be_opaque
def fft_convolution(
    x: Float[Tensor, "batch length width"], kernel: Float[Tensor, "... width tap"]
) -> Float[Tensor, "batch length width"]:
    """y[t] = Σⱼ kernel[j] · x[t − j] in each channel, by FFT. The kernel may be as long as the sequence, or longer.

    A kernel of the shape (2, width, tap) also looks ahead: its second half adds Σⱼ kernel[1, j] · x[t + 1 + j].
    """
    _SHAPES["fft_convolution"].check(x, kernel)
    _require_positions("fft_convolution", x)
    if should_be_opaque():
        return opaque("fft_convolution", ("x",), x=x, kernel=kernel)[0]
    kernel = kernel[None] if kernel.ndim == 2 else kernel
    if len(kernel) != 1 or not (watcher := state_watcher()):
        return _fft_convolution.fft_convolution(x, kernel)

    def recurrence(recent: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        """Its state is the inputs that the kernel still reaches."""
        seen = x if recent is None else torch.cat([recent, x], dim=1)
        y = _fft_convolution.fft_convolution(seen, kernel)
        return y[:, -x.shape[1] :], seen[:, max(0, seen.shape[1] - kernel.shape[2] + 1) :]

    return watcher(recurrence, None, x)[0]


_SHAPES = {
    each.__name__: Shapes(each.__name__, each)
    for each in (linear_attention, linear_scan, selective_scan, fft_convolution)
}


def _run(name: str, recurrence: Recurrence, state: Tensor | None, *inputs: Any) -> tuple[Tensor, Tensor]:
    _require_positions(name, inputs[0])
    watcher = state_watcher()
    return watcher(recurrence, state, *inputs) if watcher else recurrence(state, *inputs)


def _require_positions(name: str, x: Tensor) -> None:
    if not x.shape[1]:
        raise ShapeError(f"{name} needs at least one position, and was given the shape {tuple(x.shape)}")
