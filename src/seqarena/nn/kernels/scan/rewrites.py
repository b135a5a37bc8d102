"""PyTorch's larger operations in terms of those that `lowering.py` knows. The arguments are those of ATen's schemas."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.scan.refusal import CannotCompile

Dims = list[int] | None


def _positions(x: Tensor, dim: int) -> Tensor:
    """0, 1, 2, … along that dimension."""
    return torch.arange(x.shape[dim], dtype=torch.float32).view(-1, *[1] * (x.ndim - 1 - dim % x.ndim))


def _count(x: Tensor, dims: Dims) -> int:
    return math.prod(x.shape[dim] for dim in dims) if dims else x.numel()


def _matmul(left: Tensor, right: Tensor) -> Tensor:
    rows, columns = "i" * (left.ndim > 1), "k" * (right.ndim > 1)
    return torch.einsum(f"...{rows}j,...j{columns}->...{rows}{columns}", left, right)


def _add_product(start: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float) -> Tensor:
    return alpha * (left @ right) + beta * start if beta else alpha * (left @ right)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _mean(x: Tensor, dims: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    dims, dtype = (None, dims) if isinstance(dims, torch.dtype) else (dims, dtype)
    return x.sum(dims, keepdim, dtype=dtype) / _count(x, dims)


def _variance(x: Tensor, dims: Dims, correction: float | None, keepdim: bool) -> Tensor:
    squares = (x - x.mean(dims, keepdim=True)).square().sum(dims, keepdim)
    return squares / max(0, _count(x, dims) - (1 if correction is None else correction))


def _root(x: Tensor) -> Tensor:
    """With a gradient of zero at zero, as PyTorch gives a norm."""
    return torch.where(x == 0, 0, torch.where(x == 0, 1, x).sqrt())


def _norm(x: Tensor, order: float, dims: Dims, keepdim: bool, dtype: Any) -> Tensor:
    x = x.to(dtype or x.dtype)
    if order == 2:
        return _root((x * x).sum(dims, keepdim))
    if order not in (1, math.inf):
        raise CannotCompile(f"takes a norm of order {order}")
    return x.abs().sum(dims, keepdim) if order == 1 else x.abs().amax(dims or (), keepdim)


def _rms_norm(x: Tensor, shape: Sequence[int], weight: Tensor | None, eps: float | None) -> Tensor:
    squares = (x * x).mean(list(range(-len(shape), 0)), keepdim=True)
    return _affine(x * (squares + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt(), weight, None)


def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float, *_: Any
) -> Tensor:
    return _affine(_rms_norm(x - x.mean(list(range(-len(shape), 0)), keepdim=True), shape, None, eps), weight, bias)


def _group_norm(x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float, *_: Any) -> Tensor:
    grouped = x.unflatten(1, (groups, -1))
    by_channel = [None if each is None else each.view(-1, *[1] * (x.ndim - 2)) for each in (weight, bias)]
    return _affine(_layer_norm(grouped, grouped.shape[2:], None, None, eps).flatten(1, 2), *by_channel)


def _shifted(x: Tensor, dim: int, dtype: Any) -> Tensor:
    x = x.to(dtype or x.dtype)
    return x - x.detach().amax(dim, keepdim=True)


def _softmax(x: Tensor, dim: int, dtype: Any) -> Tensor:
    weights = _shifted(x, dim, dtype).exp()
    return weights * weights.sum(dim, keepdim=True).reciprocal()


def _log_softmax(x: Tensor, dim: int, dtype: Any) -> Tensor:
    x = _shifted(x, dim, dtype)
    return x - x.exp().sum(dim, keepdim=True).log()


def _logsumexp(x: Tensor, dims: list[int], keepdim: bool) -> Tensor:
    largest = x.detach().amax(dims, keepdim=True)
    largest = largest.masked_fill(largest.isinf(), 0)
    total = (x - largest).exp().sum(dims, keepdim=True).log() + largest
    return total if keepdim else total.squeeze(tuple(dims))


def _max(x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """Along a dimension, the first of several largest gets the whole gradient."""
    if not isinstance(dim, int):
        return x.amax() if dim is None else torch.maximum(x, dim)
    is_largest, positions = (x == x.amax(dim, keepdim=True)) | x.isnan(), _positions(x, dim)
    first = torch.where(is_largest, positions, math.inf).amin(dim, keepdim=True)
    return torch.where(positions == first, x, 0).sum(dim, keepdim), (first if keepdim else first.squeeze(dim)).long()


def _min(x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    found = _max(-x, -dim if isinstance(dim, Tensor) else dim, keepdim)
    return -found if isinstance(found, Tensor) else (-found[0], found[1])


def _running(combine: Callable[..., Tensor], nothing: float, x: Tensor, dim: int, dtype: Any) -> Tensor:
    """Each round doubles the stretch that an element covers."""
    x = x.to(dtype or (x.dtype if x.is_floating_point() else torch.int64)).movedim(dim, -1).clone()
    for shift in (2**power for power in range((x.shape[-1] - 1).bit_length())):
        x = combine(x, functional.pad(x, (shift, -shift), value=nothing))
    return x.movedim(-1, dim)


def _product(x: Tensor, dim: int, keepdim: bool, dtype: Any) -> Tensor:
    last = x.cumprod(dim, dtype=dtype).narrow(dim, -1, 1)
    return last if keepdim else last.squeeze(dim)


def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float, causal: bool, scale: float | None, *more: bool
) -> Tensor:
    if dropout or any(more):
        raise CannotCompile("draws random numbers" if dropout else "uses enable_gqa")
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if causal:
        mask = _positions(scores, -1) <= _positions(scores, -2)
    if mask is None:
        return scores.softmax(-1) @ v
    scores = torch.where(mask, scores, -math.inf) if mask.dtype == torch.bool else scores + mask
    sees_nothing = scores.detach().amax(-1, keepdim=True) == -math.inf
    return scores.masked_fill(sees_nothing, 0).softmax(-1).masked_fill(sees_nothing, 0) @ v


def _cosine_similarity(x: Tensor, y: Tensor, dim: int, eps: float) -> Tensor:
    """PyTorch raises a norm to `eps` without changing its gradient."""
    pairs = [(each, _norm(each, 2, [dim], True, None)) for each in torch.broadcast_tensors(x, y)]
    x, y = (each / (norm + (norm.clamp_min(eps) - norm).detach()) for each, norm in pairs)
    return (x * y).sum(dim)


def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, _: float, eps: float, *more: Any
) -> Tensor:
    if training:
        raise CannotCompile("mixes the examples of a batch")
    return _affine((x.movedim(1, -1) - mean) * (variance + eps).rsqrt(), weight, bias).movedim(-1, 1)


def _assign_where(x: Tensor, indices: Sequence[Any], value: Tensor, accumulate: bool) -> Tensor:
    if accumulate or value.ndim or [getattr(each, "dtype", None) for each in indices] != [torch.bool]:
        raise CannotCompile("indexes by a tensor")
    return x.masked_fill_(indices[0][(..., *[None] * (x.ndim - indices[0].ndim))], value)


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int]) -> Tensor:
    if not dims:
        return x.flatten().roll(shifts[0], 0).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = torch.cat(x.tensor_split([x.shape[dim] - shift % x.shape[dim]], dim)[::-1], dim)
    return x


def _repeat(x: Tensor, repeats: Sequence[int]) -> Tensor:
    pairs = list(zip(repeats, [1] * (len(repeats) - x.ndim) + list(x.shape), strict=True))
    spread = x.view([each for _, size in pairs for each in (1, size)]).expand([each for pair in pairs for each in pair])
    return spread.clone().view([times * size for times, size in pairs])


def _pad(x: Tensor, widths: Sequence[int], value: float) -> Tensor:
    for back, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True), 1):
        x = x.narrow(-back, max(0, -before), x.shape[-back] + min(0, before) + min(0, after))
        first, last = (x.new_full([*x.shape[:-back], max(0, size), *x.shape[x.ndim - back + 1 :]], value)
                       for size in (before, after))  # fmt: skip
        x = torch.cat([first, x, last], -back)
    return x


def _diagonal_matrix(x: Tensor, offset: int, rows: int, columns: int) -> Tensor:
    if offset:
        raise CannotCompile("uses diag_embed with an offset")
    return torch.where(_positions(x, -1)[:, None] == _positions(x, -1), x[..., None, :], 0).movedim(
        (-2, -1), (rows, columns)
    )


def _lstm_cell(x: Tensor, state: Sequence[Tensor], *weights: Any) -> tuple[Tensor, Tensor]:
    """PyTorch's own writes into its gates, which would be slow here."""
    i, f, g, o = (functional.linear(x, *weights[::2]) + functional.linear(state[0], *weights[1::2])).chunk(4, 1)
    c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def _gru_cell(x: Tensor, h: Tensor, *weights: Any) -> Tensor:
    new, old = functional.linear(x, *weights[::2]).chunk(3, 1), functional.linear(h, *weights[1::2]).chunk(3, 1)
    candidate = (new[2] + (new[0] + old[0]).sigmoid() * old[2]).tanh()
    return candidate + (new[1] + old[1]).sigmoid() * (h - candidate)


def _glu(x: Tensor, dim: int) -> Tensor:
    value, gate = x.chunk(2, dim)
    return value * gate.sigmoid()


REWRITES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("matmul", "mm", "bmm", "mv", "dot"), _matmul),
    **dict.fromkeys(("addmm", "baddbmm", "addmv"), _add_product),
    "linear": lambda x, weight, bias: _affine(x @ weight.t(), None, bias),
    "bilinear": lambda x, y, weight, bias: _affine(torch.einsum("...i,oij,...j->...o", x, weight, y), None, bias),
    "mean": _mean,
    "var.correction": _variance,
    "std.correction": lambda *arguments: _root(_variance(*arguments)),
    "linalg_vector_norm": _norm,
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "logsumexp": _logsumexp,
    "amin": lambda x, dims, keepdim: -(-x).amax(dims, keepdim),
    "max": _max,
    "min": _min,
    "argmax": lambda x, dim, keepdim: _max(x, int(dim), keepdim)[1],
    "argmin": lambda x, dim, keepdim: _min(x, int(dim), keepdim)[1],
    "any.dim": lambda x, dim, keepdim: x.bool().amax(dim, keepdim),
    "all.dim": lambda x, dim, keepdim: ~(~x.bool()).amax(dim, keepdim),
    "cumsum": partial(_running, torch.add, 0),
    "cumprod": partial(_running, torch.mul, 1),
    "prod.dim_int": _product,
    "var_mean.correction": lambda x, dims, less, keep: (_variance(x, dims, less, keep), _mean(x, dims, keep)),
    "scaled_dot_product_attention": _attention,
    "cosine_similarity": _cosine_similarity,
    "batch_norm": _batch_norm,
    "index_put_": _assign_where,
    "roll": _roll,
    "repeat": _repeat,
    "stack": lambda pieces, dim: torch.cat([each.unsqueeze(dim) for each in pieces], dim),
    "constant_pad_nd": _pad,
    "tril": lambda x, offset: x.masked_fill(_positions(x, -1) - _positions(x, -2) > offset, 0),
    "triu": lambda x, offset: x.masked_fill(_positions(x, -1) - _positions(x, -2) < offset, 0),
    "diag_embed": _diagonal_matrix,
    "lstm_cell": _lstm_cell,
    "gru_cell": _gru_cell,
    "glu": _glu,
}
