"""kernels/selective_scan.py as loops over time, with channels in the lanes.

The forward pass keeps the state only at the start of each segment, and the backward pass runs one segment at a time
again. A segment has as many positions as a channel has states, so what is kept is as large as the input.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.fused.runtime import Floats, Kernel
from seqarena.nn.kernels.fused.simd import (
    LANES,
    ROWS,
    block,
    exp,
    fold,
    load,
    load_block,
    spread,
    store,
    store_block,
    total,
)
from seqarena.nn.kernels.operation import Call

_GROUP = 64  # channels in a work item, whose gradients of B and C are summed before they leave the lanes
_SHORTEST_SEGMENT = 16


def aligned(
    run: Callable[..., tuple[Tensor, Tensor]], x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, state: Tensor,
    negative: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    if not (spare := -len(A) % ROWS):
        return run(x, delta, A, B, C, state, negative)
    B, C, rates, state = (functional.pad(each, (0, spare)) for each in (B, C, A.mT, state.mT))
    y, state = run(x, delta, rates.mT, B, C, state.mT, negative)
    return y, state[:, : len(A)]


def forward(
    call: Call, x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, first: Tensor, negative: bool
) -> Any:
    (batch, length, channels), states = x.shape, len(A)
    segment, strips = max(states, _SHORTEST_SEGMENT), -(-channels // LANES)
    y, last = x.new_empty(x.shape), first.new_empty(first.shape)
    starts = x.new_empty(batch, -(-length // segment), strips, states, LANES)
    inputs = (A, negative, x, delta, B, C, segment, starts)
    _forward(batch * -(-channels // _GROUP), *inputs, first, y, last, scratch=[(2, _GROUP // LANES, states, LANES)])
    call.kept = [starts]
    return y, last


def backward(call: Call, dy: Tensor, d_last: Tensor) -> Any:
    (x, delta, A, B, C, _, negative), (starts,) = call.arguments, call.kept
    segment = max(len(A), _SHORTEST_SEGMENT)
    batch, groups, strip = len(x), -(-x.shape[2] // _GROUP), (len(A), LANES)
    dx, d_delta, dA, d_first = (each.new_empty(each.shape) for each in (x, x, d_last, d_last))
    dB, dC = B.new_empty(2, groups, *B.shape)
    scratch = [(3, _GROUP // LANES, *strip), (segment + 1, 4, *strip)]
    inputs = (A, negative, x, delta, B, C, segment, starts)
    _backward(batch * groups, *inputs, dy, d_last, dA, dx, d_delta, dB, dC, d_first, scratch=scratch)
    return dx, d_delta, dA.sum(dim=0), dB.sum(dim=0), dC.sum(dim=0), d_first


_RATES, _STATE, _D_RATES = range(3)  # what is held for each strip of channels
_BEFORE, _FADE, _D_B, _D_C = range(4)  # and for each position of a segment


@Kernel
def _forward(
    start: int, stop: int, A: Floats, negative: bool, x: Floats, delta: Floats, B: Floats, C: Floats, segment: int,
    starts: Floats, first: Floats, y: Floats, last: Floats, held: Floats,
) -> None:  # fmt: skip
    (states, channels), length, groups = A.shape, x.shape[1], -(-A.shape[1] // _GROUP)
    scale, shift = (2.0, 1.0) if negative else (1.0, 0.0)
    for item in range(start, stop):
        b, low = item // groups, item % groups * _GROUP
        strips = -(-min(_GROUP, channels - low) // LANES)
        for s in range(strips):
            for n in range(states):
                store(held, (_RATES, s, n, 0), load(A, (n, low + s * LANES)))
                store(held, (_STATE, s, n, 0), load(first, (b, n, low + s * LANES)))
        for t in range(length):
            is_start = t % segment == 0
            for s in range(strips):
                step, read = load(delta, (b, t, low + s * LANES)), block(0.0)
                value = step * load(x, (b, t, low + s * LANES))
                for n in range(0, states, ROWS):
                    h = load_block(held, (_STATE, s, n, 0))
                    if is_start:
                        store_block(starts, (b, t // segment, low // LANES + s, n, 0), h)
                    decay = scale * exp(step * load_block(held, (_RATES, s, n, 0))) - shift
                    h = decay * h + spread(B, (b, t, n)) * value
                    store_block(held, (_STATE, s, n, 0), h)
                    read += spread(C, (b, t, n)) * h
                store(y, (b, t, low + s * LANES), fold(read))
        for s in range(strips):
            for n in range(states):
                store(last, (b, n, low + s * LANES), load(held, (_STATE, s, n, 0)))


@Kernel
def _backward(
    start: int, stop: int, A: Floats, negative: bool, x: Floats, delta: Floats, B: Floats, C: Floats, segment: int,
    starts: Floats, dy: Floats, d_last: Floats, dA: Floats, dx: Floats, d_delta: Floats, dB: Floats, dC: Floats,
    d_first: Floats, held: Floats, trace: Floats,
) -> None:  # fmt: skip
    """`_STATE` is the state's gradient here."""
    (states, channels), length, groups = A.shape, x.shape[1], len(dB)
    scale, shift = (2.0, 1.0) if negative else (1.0, 0.0)
    for item in range(start, stop):
        b, low = item // groups, item % groups * _GROUP
        strips = -(-min(_GROUP, channels - low) // LANES)
        for s in range(strips):
            for n in range(states):
                store(held, (_RATES, s, n, 0), load(A, (n, low + s * LANES)))
                store(held, (_STATE, s, n, 0), load(d_last, (b, n, low + s * LANES)))
                store(held, (_D_RATES, s, n, 0), 0.0)
        for origin in range((length - 1) // segment * segment, -1, -segment):
            count = min(segment, length - origin)
            for s in range(strips):
                c = low + s * LANES
                for n in range(0, states, ROWS):
                    store_block(trace, (0, _BEFORE, n, 0), load_block(starts, (b, origin // segment, c // LANES, n, 0)))
                for i in range(count):
                    step = load(delta, (b, origin + i, c))
                    value = step * load(x, (b, origin + i, c))
                    for n in range(0, states, ROWS):
                        fade = scale * exp(step * load_block(held, (_RATES, s, n, 0)))
                        h = (fade - shift) * load_block(trace, (i, _BEFORE, n, 0)) + spread(
                            B, (b, origin + i, n)
                        ) * value
                        store_block(trace, (i, _FADE, n, 0), fade)
                        store_block(trace, (i + 1, _BEFORE, n, 0), h)
                for i in range(count - 1, -1, -1):
                    t = origin + i
                    step, given, wanted = load(delta, (b, t, c)), load(x, (b, t, c)), load(dy, (b, t, c))
                    d_value, d_step = block(0.0), block(0.0)
                    for n in range(0, states, ROWS):
                        d = load_block(held, (_STATE, s, n, 0)) + spread(C, (b, t, n)) * wanted
                        by_b, by_c = d * (step * given), load_block(trace, (i + 1, _BEFORE, n, 0)) * wanted
                        if s:
                            by_b += load_block(trace, (i, _D_B, n, 0))
                            by_c += load_block(trace, (i, _D_C, n, 0))
                        store_block(trace, (i, _D_B, n, 0), by_b)
                        store_block(trace, (i, _D_C, n, 0), by_c)
                        d_value += spread(B, (b, t, n)) * d
                        faded = d * load_block(trace, (i, _FADE, n, 0))
                        store_block(held, (_STATE, s, n, 0), faded - shift * d)
                        d_exponent = faded * load_block(trace, (i, _BEFORE, n, 0))
                        d_step += d_exponent * load_block(held, (_RATES, s, n, 0))
                        store_block(
                            held, (_D_RATES, s, n, 0), load_block(held, (_D_RATES, s, n, 0)) + d_exponent * step
                        )
                    store(dx, (b, t, c), fold(d_value) * step)
                    store(d_delta, (b, t, c), fold(d_step) + fold(d_value) * given)
            for i in range(count):
                for n in range(states):
                    dB[item % groups, b, origin + i, n] = total(load(trace, (i, _D_B, n, 0)))
                    dC[item % groups, b, origin + i, n] = total(load(trace, (i, _D_C, n, 0)))
        for s in range(strips):
            for n in range(states):
                store(d_first, (b, n, low + s * LANES), load(held, (_STATE, s, n, 0)))
                store(dA, (b, n, low + s * LANES), load(held, (_D_RATES, s, n, 0)))
