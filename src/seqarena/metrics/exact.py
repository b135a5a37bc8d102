"""Exact match of whole outputs."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.metrics.ratios import Ratio, correct, examples, targets

_Z = 1.959963984540054  # the normal distribution's 97.5th percentile


@dataclass(frozen=True)
class Proportion(Ratio):
    """A share of independent examples, which therefore has an interval."""

    def interval(self, totals: Float64[ndarray, "2"]) -> tuple[float, float]:
        """Wilson's, which stays sound at 0 and at 1."""
        hits, count = map(float, totals)
        centre = (hits + _Z**2 / 2) / (count + _Z**2)
        half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
        return (centre - half if hits else 0.0), (centre + half if hits < count else 1.0)


def flawless_rows(scored: Scored, wrong: Bool[ndarray, " target"]) -> Bool[ndarray, " target"]:
    rows, _ = scored.batch.places
    return examples(scored) & ~np.isin(rows, rows[wrong])


FULLY_CORRECT = Proportion("fully_correct_output_rate", True, 1.0, lambda s: flawless_rows(s, ~correct(s)), examples)
SYMBOL_ACCURACY = Ratio("symbol_accuracy", True, 1.0, correct, targets)
