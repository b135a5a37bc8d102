"""kernels/cross_entropy.py for `PANEL` targets at a time. They lie in the lanes, and their logits stay in the cache.

The forward pass also finds the gradients of the losses' sum, while it has the logits. A backward pass that weighs all
targets alike only scales them, and any other runs the loop again.
"""

import math
from typing import Any

import numpy as np
from torch import Tensor

from seqarena.nn.kernels.fused.flat import gradients, items_for, scratch, take
from seqarena.nn.kernels.fused.products import PANEL, multiply
from seqarena.nn.kernels.fused.projections import nothing, share
from seqarena.nn.kernels.fused.rows import clear, copy, copy_rows
from seqarena.nn.kernels.fused.runtime import Floats, Kernel
from seqarena.nn.kernels.fused.simd import LANES, load, store, total
from seqarena.nn.kernels.fused.softmax import exponentials
from seqarena.nn.kernels.operation import Call

_TOKENS = 64  # of the vocabulary, at a time
_MOST_SUMS = 2**21  # in all the items' gradients


def forward(call: Call, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    ids = targets.numpy()
    if ids.min() < 0 or ids.max() >= weight.shape[0]:
        raise IndexError(f"Targets run from {ids.min()} to {ids.max()}, but there are only {len(weight)} tokens.")
    losses, *call.kept = _run(hidden, weight, bias, ids, np.ones(len(ids) * any(call.needs_grad), np.float32))
    return losses


def backward(call: Call, d_losses: Tensor) -> list[Tensor]:
    (d_hidden, sums), shares = call.kept, d_losses.numpy(force=True)
    if shares.strides == (0,) or (shares == shares[0]).all():
        d_hidden, sums = d_hidden * float(shares[0]), sums * float(shares[0])
    else:
        _, d_hidden, sums = _run(*call.arguments, shares)
    return [d_hidden, *gradients(sums, call.arguments[1:3])]


def _run(*arguments: Any) -> list[Tensor]:
    """The losses, and unless `shares` is empty the gradients of their sum, weighed by it."""
    hidden, weight, bias, targets, shares = arguments
    (count, width), size = hidden.shape, weight.shape[0]
    items = min(items_for(count), max(2, _MOST_SUMS // (size * width)))
    found = [hidden.new_empty(count), hidden.new_empty(len(shares), width)]
    sums = hidden.new_zeros(items, size * (width + 1) if len(shares) else 0)
    _losses(items, hidden, weight, bias, targets, shares, *found, sums)
    return [*found, sums.sum(dim=0, keepdim=True)]


@Kernel
def _losses(
    start: int, stop: int, hidden: Floats, weight: Floats, bias: Floats, targets: Floats, shares: Floats,
    losses: Floats, d_hidden: Floats, d_flat: Floats,
) -> None:  # fmt: skip
    (count, width), size = hidden.shape, len(weight)
    logits, columns, rows, notes = scratch(size, PANEL), scratch(width, PANEL), scratch(PANEL, width), scratch(3, PANEL)
    zeros, peaks, sums, scales = nothing(max(size, width, PANEL)), notes[0], notes[1], notes[2]
    for item in range(start, stop):
        d_weight, at = take(d_flat[item], 0, size if len(shares) else 0, width)
        d_bias = d_flat[item, at:]
        for tile in share(item, len(d_flat), -(-count // PANEL)):
            first = tile * PANEL
            real = min(PANEL, count - first)
            if real < PANEL:
                clear(columns)
                clear(notes)
            copy(hidden[first : first + real].T, columns)
            multiply(logits, zeros, weight, columns)
            for r in range(real):
                losses[first + r] = logits[targets[first + r], r] + bias[targets[first + r]]
            exponentials(logits, bias, len(logits), peaks, sums)
            for r in range(real):
                losses[first + r] = peaks[r] - losses[first + r] + math.log(sums[r])
            if not len(shares):
                continue
            for r in range(real):
                logits[targets[first + r], r] -= sums[r]
                scales[r] = shares[first + r] / sums[r]
            copy_rows(hidden[first : first + real], rows)
            for low in range(0, len(weight), _TOKENS):
                some = slice(low, low + _TOKENS)
                for v in range(low, min(low + _TOKENS, len(weight))):
                    left = load(logits, (v, 0)) * load(scales, (0,))
                    right = load(logits, (v, LANES)) * load(scales, (LANES,))
                    store(logits, (v, 0), left)
                    store(logits, (v, LANES), right)
                    d_bias[v] += total(left + right)
                multiply(columns, columns if low else zeros, weight[some].T, logits[some])
                multiply(d_weight[some], d_weight[some], logits[some, :real], rows)
            copy(columns[:, :real].T, d_hidden[first : first + real])
