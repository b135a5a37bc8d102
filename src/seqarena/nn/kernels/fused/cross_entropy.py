"""kernels/cross_entropy.py for `PANEL` targets at a time. They lie in the lanes, and their logits stay in the cache.

The forward pass also finds the gradients of the losses' sum, while it has the logits. A backward pass that weighs all
targets alike only scales them, and any other runs the loop again.
"""

import math

from torch import Tensor

from seqarena.nn.kernels.fused.products import PANEL, multiply
from seqarena.nn.kernels.fused.runtime import Floats, Kernel, subroutine
from seqarena.nn.kernels.fused.simd import LANES, exp, load, maximum, store, total, vector
from seqarena.nn.kernels.operation import Call

_TOKENS = 64  # of the vocabulary, at a time
_TARGETS_IN_ITEM, _MOST_ITEMS = 512, 16  # each item has a gradient of the weights to itself


def forward(call: Call, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    ids = targets.numpy()
    if ids.min() < 0 or ids.max() >= len(weight):
        raise IndexError(f"Targets run from {ids.min()} to {ids.max()}, but there are only {len(weight)} tokens.")
    losses, *call.kept = _run(hidden, weight, bias, targets, hidden.new_ones(len(hidden) * any(call.needs_grad)))
    return losses


def backward(call: Call, d_losses: Tensor) -> list[Tensor]:
    shares = d_losses.numpy(force=True)
    if (shares == shares[0]).all():
        return [each * float(shares[0]) for each in call.kept]
    return _run(*call.arguments, d_losses)[1:]


def _run(*arguments: Tensor) -> list[Tensor]:
    """The losses, and unless `shares` is empty the gradients of their sum, weighed by it."""
    hidden, weight, bias, targets, shares = arguments
    (count, width), size = hidden.shape, len(weight)
    items, panels = min(-(-count // _TARGETS_IN_ITEM), _MOST_ITEMS), -(-width // PANEL)
    losses, d_hidden, sums = hidden.new_empty(count), hidden.new_empty(len(shares), width), items * bool(len(shares))
    d_weight, d_bias = hidden.new_zeros(sums, size, width), hidden.new_zeros(sums, size)
    zeros = hidden.new_zeros(PANEL).expand(max(size, width), PANEL)
    _losses(
        items, items, hidden, weight, bias, targets, shares, zeros, losses, d_hidden, d_weight, d_bias,
        scratch=[(1, size, PANEL), (1, width, PANEL), (panels, PANEL, PANEL), (3, PANEL)],
    )  # fmt: skip
    return [losses, d_hidden, d_weight.sum(dim=0), d_bias.sum(dim=0)] if sums else [losses]


@subroutine
def _exponentials(logits: Floats, bias: Floats, peaks: Floats, sums: Floats) -> None:
    """In place, of each logit less the largest of its column."""
    for c in range(0, PANEL, LANES):
        peak, whole = vector(-math.inf), vector(0.0)
        for v in range(len(logits)):
            peak = maximum(peak, load(logits, (v, c)) + bias[v])
        for first in range(0, len(logits), _TOKENS):
            part = vector(0.0)  # or small terms would be rounded away, one by one
            for v in range(first, min(first + _TOKENS, len(logits))):
                value = exp(load(logits, (v, c)) + bias[v] - peak)
                store(logits, (v, c), value)
                part += value
            whole += part
        store(peaks, (c,), peak)
        store(sums, (c,), whole)


@Kernel
def _losses(
    start: int, stop: int, items: int, hidden: Floats, weight: Floats, bias: Floats, targets: Floats, shares: Floats,
    zeros: Floats, losses: Floats, d_hidden: Floats, d_weight: Floats, d_bias: Floats,
    tile: Floats, columns: Floats, rows: Floats, notes: Floats,
) -> None:  # fmt: skip
    (count, width), logits, peaks, sums, scales = hidden.shape, tile[0], notes[0], notes[1], notes[2]
    tiles = -(-count // PANEL)
    for item in range(start, stop):
        for first in range(tiles * item // items * PANEL, tiles * (item + 1) // items * PANEL, PANEL):
            real = min(PANEL, count - first)
            for r in range(PANEL):
                for c in range(width):
                    columns[0, c, r] = hidden[first + min(r, real - 1), c]
            multiply(logits, zeros, weight, columns)
            for r in range(real):
                losses[first + r] = logits[targets[first + r], r] + bias[targets[first + r]]
            _exponentials(logits, bias, peaks, sums)
            for r in range(real):
                losses[first + r] = peaks[r] - losses[first + r] + math.log(sums[r])
            if not len(shares):
                continue
            for r in range(real):
                logits[targets[first + r], r] -= sums[r]
                scales[r] = shares[first + r] / sums[r]
                for c in range(0, len(rows) * PANEL, LANES):
                    store(rows, (c // PANEL, r, c % PANEL), load(hidden, (first + r, c)))
            for r in range(real, PANEL):
                scales[r] = 0
            for low in range(0, len(weight), _TOKENS):
                some = slice(low, low + _TOKENS)
                for v in range(low, min(low + _TOKENS, len(weight))):
                    left, right = (
                        load(logits, (v, 0)) * load(scales, (0,)),
                        load(logits, (v, LANES)) * load(scales, (LANES,)),
                    )
                    store(logits, (v, 0), left)
                    store(logits, (v, LANES), right)
                    d_bias[item, v] += total(left + right)
                multiply(columns[0], columns[0] if low else zeros, weight[some].T, tile[:, some])
                multiply(d_weight[item, some], d_weight[item, some], logits[some, :real], rows)
            for r in range(real):
                for c in range(width):
                    d_hidden[first + r, c] = columns[0, c, r]
