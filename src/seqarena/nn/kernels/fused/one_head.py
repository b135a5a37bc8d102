"""The loops of fused/linear_attention.py for one strip of one head's state, and for a whole head that starts empty."""

from seqarena.nn.kernels.fused.flat import scratch
from seqarena.nn.kernels.fused.rows import clear
from seqarena.nn.kernels.fused.runtime import Floats, allocating, subroutine
from seqarena.nn.kernels.fused.scalar_decay import SEGMENT
from seqarena.nn.kernels.fused.simd import (
    LANES,
    ROWS,
    block,
    fold,
    load,
    load_block,
    spread,
    store,
    store_block,
    total,
    vector,
)

Memory = tuple[Floats, Floats, Floats]


@subroutine
def advance(
    q: Floats, k: Floats, v: Floats, decay: Floats, beta: Floats, delta: bool, j: int, y: Floats, errors: Floats,
    state: Floats,
) -> None:  # fmt: skip
    """For the value channels from j on. `beta` is read only by the delta rule."""
    by_channel = decay.shape[1] > 1
    for t in range(len(q)):
        u, fade = load(v, (t, j)), block(decay[t, 0])
        if delta:
            recalled = block(0.0)
            for i in range(0, len(state), ROWS):
                if by_channel:
                    fade = spread(decay, (t, i))
                recalled += spread(k, (t, i)) * (fade * load_block(state, (i, 0)))
            u -= fold(recalled)
            store(errors, (t, j), u)
            u *= beta[t, 0]
        read = block(0.0)
        for i in range(0, len(state), ROWS):
            if by_channel:
                fade = spread(decay, (t, i))
            s = fade * load_block(state, (i, 0)) + spread(k, (t, i)) * u
            store_block(state, (i, 0), s)
            read += spread(q, (t, i)) * s
        store(y, (t, j), fold(read))


@subroutine
def retreat_values(
    q: Floats, k: Floats, decay: Floats, beta: Floats, delta: bool, j: int, dy: Floats, du: Floats, state: Floats
) -> None:
    by_channel = decay.shape[1] > 1
    for t in range(len(q) - 1, -1, -1):
        wanted, fade, written = load(dy, (t, j)), block(decay[t, 0]), block(0.0)
        for i in range(0, len(state), ROWS):
            d = load_block(state, (i, 0)) + spread(q, (t, i)) * wanted
            written += spread(k, (t, i)) * d
            if not delta:
                d *= spread(decay, (t, i)) if by_channel else fade
            store_block(state, (i, 0), d)
        store(du, (t, j), fold(written))
        if delta:
            dv = fold(written) * beta[t, 0]
            for i in range(0, len(state), ROWS):
                if by_channel:
                    fade = spread(decay, (t, i))
                store_block(state, (i, 0), fade * (load_block(state, (i, 0)) - spread(k, (t, i)) * dv))


@subroutine
def replay_keys(
    k: Floats, decay: Floats, beta: Floats, delta: bool, i: int, dy: Floats, errors: Floats, du: Floats, dq: Floats,
    dk: Floats, state: Floats, anchors: Floats,
) -> None:  # fmt: skip
    """For the key channels from i on. The states are transposed here: a row is a value channel."""
    values = len(state)
    for t in range(len(k)):
        fade = load(decay, (t, i)) if decay.shape[1] > 1 else vector(decay[t, 0])
        key, read, erased = load(k, (t, i)) * beta[t, 0] if delta else load(k, (t, i)), block(0.0), block(0.0)
        if (t + 1) % SEGMENT == 0 or t + 1 == len(k):
            for j in range(0, values, ROWS):
                store_block(anchors, (t // SEGMENT * values + j, 0), fade * load_block(state, (j, 0)))
        for j in range(0, values, ROWS):
            s = fade * load_block(state, (j, 0))
            if delta:
                erased += spread(du, (t, j)) * s
            read += spread(dy, (t, j)) * s
            store_block(state, (j, 0), s + spread(errors, (t, j)) * key)
        store(dq, (t, i), fold(read))
        if delta:
            store(dk, (t, i), fold(erased))


@subroutine
def retreat_keys(
    q: Floats, k: Floats, decay: Floats, beta: Floats, delta: bool, i: int, dy: Floats, errors: Floats, du: Floats,
    dq: Floats, dk: Floats, dg: Floats, state: Floats, anchors: Floats,
) -> None:  # fmt: skip
    """After `replay_keys`. With one decay for the head, the strip's share of its gradient is added to `dg`."""
    values, by_channel, d_decay = len(state), decay.shape[1] > 1, vector(0.0)
    for t in range(len(q) - 1, -1, -1):
        is_anchor = (t + 1) % SEGMENT == 0 or t + 1 == len(q)
        if is_anchor:
            d_decay = vector(0.0)
            for j in range(0, values, ROWS):
                d_decay += fold(load_block(anchors, (t // SEGMENT * values + j, 0)) * load_block(state, (j, 0)))
        fade = load(decay, (t, i)) if by_channel else vector(decay[t, 0])
        strength = vector(beta[t, 0]) if delta else vector(1.0)
        query, key, written, products = load(q, (t, i)), load(k, (t, i)) * strength, block(0.0), vector(0.0)
        for j in range(0, values, LANES):
            products += load(errors, (t, j)) * load(dy, (t, j))
        for j in range(0, values, ROWS):
            d = load_block(state, (j, 0))
            written += spread(errors, (t, j)) * d
            d += spread(dy, (t, j)) * query
            if delta:
                d -= spread(du, (t, j)) * key
            store_block(state, (j, 0), fade * d)
        by_writing, by_erasing = fold(written), load(dk, (t, i)) if delta else vector(0.0)
        by_reading, own = load(dq, (t, i)), total(products)
        d_decay += query * by_reading - key * (by_erasing if is_anchor else by_writing + by_erasing)
        store(dq, (t, i), by_reading + own * key)
        store(dk, (t, i), (by_writing + own * query - by_erasing) * strength)
        if by_channel:
            store(dg, (t, i), d_decay)
        else:
            dg[t, 0] += total(d_decay)


@allocating
def head_memory(length: int, keys: int, values: int) -> Memory:
    """A strip of values, one of keys, and its anchors."""
    keys, values = keys + -keys % ROWS, values + -values % ROWS
    return scratch(keys, LANES), scratch(values, LANES), scratch(-(-length // SEGMENT) * values, LANES)


@subroutine
def head_forward(
    q: Floats, k: Floats, v: Floats, decay: Floats, beta: Floats, delta: bool, y: Floats, errors: Floats, memory: Memory
) -> None:
    """Channels that do not come in fours must be followed by zeros. So are those of the outputs."""
    for j in range(0, len(memory[1]), LANES):
        clear(memory[0])
        advance(q, k, v, decay, beta, delta, j, y, errors, memory[0])


@subroutine
def head_backward(
    q: Floats, k: Floats, errors: Floats, decay: Floats, beta: Floats, delta: bool, dy: Floats, dq: Floats, dk: Floats,
    du: Floats, dg: Floats, memory: Memory,
) -> None:  # fmt: skip
    of_values, of_keys, anchors = memory
    for j in range(0, len(of_keys), LANES):
        clear(of_values)
        retreat_values(q, k, decay, beta, delta, j, dy, du, of_values)
    clear(dg)
    for i in range(0, len(of_values), LANES):
        clear(of_keys)
        replay_keys(k, decay, beta, delta, i, dy, errors, du, dq, dk, of_keys, anchors)
        clear(of_keys)
        retreat_keys(q, k, decay, beta, delta, i, dy, errors, du, dq, dk, dg, of_keys, anchors)
