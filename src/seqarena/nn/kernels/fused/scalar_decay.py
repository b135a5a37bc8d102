"""Faster loops for fused/linear_attention.py, where there is one decay for a head, no delta rule, and a wide state.

A strip is a whole block wide, so each number that is spread serves `ROWS` vectors. The decay is kept beside the state
as a factor, and multiplied in only now and then. That leaves two multiplications for a vector, where the general loops
need three.
"""

import numpy as np

from seqarena.nn.kernels.fused.runtime import Floats, Kernel, subroutine
from seqarena.nn.kernels.fused.simd import LANES, ROWS, block, fold, load, load_block, store_block, total, vector

STRIP = ROWS * LANES
SEGMENT = 32
KEY_SEGMENT = 64  # `along_keys` also copies and multiplies the state for each, so it takes fewer
_SMALLEST_FACTOR = 2.0**-16  # what is written is divided by the factor, and must not overflow


@subroutine
def _copy(source: Floats, start: int, target: Floats, to: int) -> None:
    for i in range(len(source)):
        store_block(target, (i, to), load_block(source, (i, start)))


@subroutine
def _scale(state: Floats, factor: np.float32) -> None:
    for i in range(len(state)):
        store_block(state, (i, 0), factor * load_block(state, (i, 0)))


@subroutine
def _sweep(
    q: Floats, k: Floats, v: Floats, decay: Floats, y: Floats, state: Floats, j: int, begin: int, end: int,
    backwards: bool, reads_own: bool,
) -> None:  # fmt: skip
    """S += k vᵀ and y = Sᵀq, for one head's strip at column `j`. S decays before that or, going backwards, after it.

    Without `reads_own`, y is read before the write.
    """
    t, step = (end - 1, -1) if backwards else (begin, 1)
    factor = np.float32(1)
    while begin <= t < end:
        if not backwards:
            factor *= decay[t, 0]
        if factor < _SMALLEST_FACTOR:
            _scale(state, factor)
            factor = np.float32(1)
        written, read = load_block(v, (t, j)) * (np.float32(1) / factor), block(0.0)
        query, key, u = q[t], k[t], t + step
        later = factor * decay[t if backwards else u, 0] if begin <= u < end else np.float32(0)
        if later >= _SMALLEST_FACTOR:  # two positions for one load and one store of the state
            written_later, read_later = load_block(v, (u, j)) * (np.float32(1) / later), block(0.0)
            query_later, key_later = q[u], k[u]
            for i in range(len(state)):
                before = load_block(state, (i, 0))
                s = before + key[i] * written
                read += query[i] * (s if reads_own else before)
                after = s + key_later[i] * written_later
                read_later += query_later[i] * (after if reads_own else s)
                store_block(state, (i, 0), after)
            store_block(y, (t, j), factor * read)
            t, factor, read = u, later, read_later
        else:
            for i in range(len(state)):
                before = load_block(state, (i, 0))
                s = before + key[i] * written
                store_block(state, (i, 0), s)
                read += query[i] * (s if reads_own else before)
        store_block(y, (t, j), factor * read)
        if backwards:
            factor *= decay[t, 0]
        t += step
    _scale(state, factor)


@Kernel
def along_values(
    start: int, stop: int, q: Floats, k: Floats, v: Floats, decay: Floats, backwards: bool, first: Floats, y: Floats,
    last: Floats, state: Floats,
) -> None:  # fmt: skip
    """Backwards, with q and k exchanged and dy for v, it gives dv."""
    heads, strips, segments = first.shape[1], first.shape[3] // STRIP, -(-q.shape[1] // SEGMENT)
    for item in range(start, stop):
        b, h, j = item // strips // heads, item // strips % heads, item % strips * STRIP
        _copy(first[b, h], j, state, 0)
        for n in range(segments):
            begin = SEGMENT * (segments - 1 - n if backwards else n)
            end = min(begin + SEGMENT, q.shape[1])
            _sweep(
                q[b, :, h], k[b, :, h], v[b, :, h], decay[b, :, h], y[b, :, h], state, j, begin, end, backwards, True
            )
        _copy(state, 0, last[b, h], j)


@Kernel
def along_keys(
    start: int, stop: int, q: Floats, k: Floats, v: Floats, decay: Floats, dy: Floats, first: Floats, d_last: Floats,
    dq: Floats, dk: Floats, dg: Floats, state: Floats, anchors: Floats,
) -> None:  # fmt: skip
    """The states are transposed here: a row is a value channel.

    The last position is a segment of its own. What comes to it from the last state has no decay as a factor, so its
    decay's gradient is taken outright, as at the start of every segment.
    """
    heads, strips, final = first.shape[1], first.shape[3] // STRIP, q.shape[1] - 1
    segments = -(-final // KEY_SEGMENT) + 1
    for item in range(start, stop):
        b, h, i = item // strips // heads, item // strips % heads, item % strips * STRIP
        wanted, values, fades = dy[b, :, h], v[b, :, h], decay[b, :, h]
        _copy(first[b, h], i, state, 0)
        for n in range(segments):
            begin, end = min(n * KEY_SEGMENT, final), min((n + 1) * KEY_SEGMENT, final) + (n + 1 == segments)
            _copy(state, 0, anchors[n], 0)
            _sweep(wanted, values, k[b, :, h], fades, dq[b, :, h], state, i, begin, end, False, False)
        _copy(d_last[b, h], i, state, 0)
        d_decay = block(0.0)
        for n in range(segments - 1, -1, -1):
            begin, end = min(n * KEY_SEGMENT, final), min((n + 1) * KEY_SEGMENT, final) + (n + 1 == segments)
            _sweep(values, wanted, q[b, :, h], fades, dk[b, :, h], state, i, begin, end, True, False)
            for t in range(end - 1, begin - 1, -1):
                at, products = (b, t, h, i), vector(0.0)
                for j in range(0, len(state), LANES):
                    products += load(values, (t, j)) * load(wanted, (t, j))
                own = total(products)
                if t > begin:
                    d_decay += load_block(q, at) * load_block(dq, at) - load_block(k, at) * load_block(dk, at)
                else:
                    d_decay = block(0.0)
                    for j in range(len(state)):
                        d_decay += load_block(anchors, (n, j, 0)) * load_block(state, (j, 0))
                dg[b, t, h, i // STRIP] = total(fold(d_decay))
                store_block(dq, at, load_block(dq, at) + own * load_block(k, at))
                store_block(dk, at, load_block(dk, at) + own * load_block(q, at))
