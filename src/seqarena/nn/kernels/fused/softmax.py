"""A softmax down each column of a tile that is `PANEL` wide, so that nothing is summed across lanes."""

import math

from seqarena.nn.kernels.fused.products import PANEL
from seqarena.nn.kernels.fused.runtime import Floats, subroutine
from seqarena.nn.kernels.fused.simd import LANES, exp, first_lanes, load, maximum, store, vector, where_positive

_TERMS = 64  # are summed apart, or small ones would be rounded away one by one


@subroutine
def exponentials(logits: Floats, bias: Floats, seen: int, peaks: Floats, sums: Floats) -> None:
    """In place, of each logit less the largest of its column. Column r has zeros below row `seen` + r."""
    for c in range(0, PANEL, LANES):
        peak, whole, end = vector(-math.inf), vector(0.0), min(len(logits), seen + c + LANES)
        for v in range(end):
            value = load(logits, (v, c)) + bias[v]
            peak = maximum(peak, value if v <= seen + c else value - 3e38 * first_lanes(v - seen - c))
        for first in range(0, end, _TERMS):
            part = vector(0.0)
            for v in range(first, min(first + _TERMS, end)):
                value = exp(load(logits, (v, c)) + bias[v] - peak)
                if v > seen + c:
                    value = where_positive(1 - first_lanes(v - seen - c), value)
                store(logits, (v, c), value)
                part += value
            whole += part
        for v in range(end, len(logits)):
            store(logits, (v, c), vector(0.0))
        store(peaks, (c,), peak)
        store(sums, (c,), whole)
