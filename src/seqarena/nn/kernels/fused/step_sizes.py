"""Mamba-2's Δ = softplus(r + bias) and its decay exp(−Δ · exp A_log), for one head inside a kernel."""

import math

import numpy as np

from seqarena.nn.kernels.fused.runtime import Floats, subroutine
from seqarena.nn.kernels.fused.simd import LANES, exp, load, sigmoid, softplus, store

DECAY, DELTA, SLOPE, NOTES = range(4)
"""The columns of `steps`, and their number. The slope is that of Δ."""


@subroutine
def step_sizes(r: Floats, bias: np.float32, log_rate: np.float32, steps: Floats) -> None:
    """The columns of `steps` must be contiguous."""
    notes, rate = steps.T, math.exp(log_rate)
    for t in range(len(r)):
        notes[DELTA, t] = r[t] + bias
    for t in range(0, len(r), LANES):
        raw = load(notes, (DELTA, t))
        delta = softplus(raw)
        store(notes, (DELTA, t), delta)
        store(notes, (SLOPE, t), sigmoid(raw))
        store(notes, (DECAY, t), exp(-rate * delta))


@subroutine
def step_sizes_back(log_rate: np.float32, steps: Floats, d_log_decay: Floats, dr: Floats, sums: Floats) -> None:
    """`dr` comes with Δ's own gradient. `sums` gets those of the bias and of A_log."""
    rate, d_bias, d_rate = math.exp(log_rate), 0.0, 0.0
    for t in range(len(dr)):
        through_decay = -rate * d_log_decay[t, 0]
        dr[t] = (dr[t] + through_decay) * steps[t, SLOPE]
        d_bias, d_rate = d_bias + dr[t], d_rate + through_decay * steps[t, DELTA]
    sums[0] += d_bias
    sums[1] += d_rate
