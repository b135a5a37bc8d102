"""Steps as people write them, for PyTorch and for JAX alike, and inputs for them."""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

TORCH = SimpleNamespace(
    einsum=torch.einsum, tanh=torch.tanh, sigmoid=torch.sigmoid, exp=torch.exp, maximum=torch.maximum,
    logsigmoid=functional.logsigmoid, quarters=lambda x: x.chunk(4, -1),
)  # fmt: skip


def delta_rule(ops: Any, weights: Any, S: Any, q: Any, k: Any, v: Any, beta: Any) -> Any:
    error = v - ops.einsum("bhk,bhkv->bhv", k, S)
    S = S + beta[..., None, None] * k[..., None] * error[..., None, :]
    return ops.einsum("bhk,bhkv->bhv", q, S), S


def delta_product(ops: Any, weights: Any, S: Any, q: Any, k: Any, v: Any, beta: Any, decay: Any) -> Any:
    S = S * decay[..., None, None]
    for j in range(2):
        error = v[:, j] - ops.einsum("bhk,bhkv->bhv", k[:, j], S)
        S = S + beta[:, j, :, None, None] * k[:, j, :, :, None] * error[..., None, :]
    return ops.einsum("bhk,bhkv->bhv", q, S), S


def rwkv7(ops: Any, weights: Any, S: Any, r: Any, w: Any, k: Any, v: Any, kappa: Any, a: Any) -> Any:
    erased = (S @ kappa[..., None]) * (kappa * a)[..., None, :]
    S = S * w[..., None, :] - erased + v[..., None] * k[..., None, :]
    return (S @ r[..., None])[..., 0], S


def rnn(ops: Any, weights: Any, h: Any, x: Any) -> Any:
    V, W, bias = weights
    h = ops.tanh(x @ V + h @ W + bias)
    return h, h


def lstm(ops: Any, weights: Any, state: Any, x: Any) -> Any:
    (V, W, bias), (h, c) = weights, state
    i, f, g, o = ops.quarters(x @ V + h @ W + bias)
    c = ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(g)
    h = ops.sigmoid(o) * ops.tanh(c)
    return h, (h, c)


def slstm(ops: Any, weights: Any, state: Any, x: Any) -> Any:
    (R, bias), (h, c, n, m) = weights, state
    i, f, z, o = ops.quarters(x + ops.einsum("bhd,hde->bhe", h, R) + bias)
    f = ops.logsigmoid(f) + m
    m = ops.maximum(i, f)
    i, f = ops.exp(i - m), ops.exp(f - m)
    c, n = f * c + i * ops.tanh(z), f * n + i
    h = ops.sigmoid(o) * c / n
    return h, (h, c, n, m)


class Case(NamedTuple):
    step: Callable[..., Any]
    weights: list[Tensor]
    state: Any
    inputs: list[Tensor]

    def torch_step(self) -> Callable[..., Any]:
        return partial(self.step, TORCH, self.weights)


def matrix_state(step: Callable[..., Any], batch: int, length: int, heads: int, size: int) -> Case:
    def key(*more: int) -> Tensor:
        return functional.normalize(torch.randn(batch, length, *more, heads, size), dim=-1)

    def gate(*shape: int) -> Tensor:
        return 1 - 0.2 * torch.rand(batch, length, *shape)

    inputs = {
        delta_rule: lambda: [key(), key(), key(), gate(heads)],
        delta_product: lambda: [key(), key(2), key(2), gate(2, heads), gate(heads)],
        rwkv7: lambda: [key(), gate(heads, size), key(), key(), key(), gate(heads, size)],
    }[step]()
    return Case(step, [], torch.zeros(batch, heads, size, size), [each.requires_grad_() for each in inputs])


def with_weights(step: Callable[..., Any], batch: int, length: int, heads: int, size: int) -> Case:
    """The RNN and the LSTM have one head as wide as all."""
    width = heads * size
    if step is slstm:
        shapes, x, state = [(heads, size, 4 * size), (heads, 4 * size)], (heads, 4 * size), (heads, size)
    else:
        gates = width * (4 if step is lstm else 1)
        shapes, x, state = [(width, gates), (width, gates), (gates,)], (width,), (width,)
    weights = [(torch.randn(shape) / math.sqrt(2 * state[-1])).requires_grad_() for shape in shapes]
    states = tuple(torch.zeros(batch, *state) for _ in range({rnn: 1, lstm: 2, slstm: 4}[step]))
    return Case(step, weights, states[0] if step is rnn else states, [torch.randn(batch, length, *x).requires_grad_()])


CASES = {
    **{step.__name__: partial(matrix_state, step) for step in (delta_rule, delta_product, rwkv7)},
    **{step.__name__: partial(with_weights, step) for step in (rnn, lstm, slstm)},
}
