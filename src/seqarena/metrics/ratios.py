"""Metrics that are one sum divided by another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray
from numpy.typing import ArrayLike

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric

Amount = Callable[[Scored], ArrayLike]
"""Values whose sum is a batch's share of a numerator or denominator."""


@dataclass(frozen=True)
class Ratio(Metric):
    numerator: Amount
    denominator: Amount
    finish: Callable[[float], float] = float

    def totals(self, scored: Scored) -> Float64[ndarray, "2"]:
        return np.array([np.sum(part(scored), dtype=np.float64) for part in (self.numerator, self.denominator)])

    def value(self, totals: Float64[ndarray, "2"]) -> float | None:
        return self.finish(float(totals[0] / totals[1])) if totals[1] else None


def losses(scored: Scored) -> Float64[ndarray, " target"]:
    return scored.loss


def targets(scored: Scored) -> int:
    return len(scored.loss)


def examples(scored: Scored) -> int:
    return len(scored.batch.inputs)


def correct(scored: Scored) -> Bool[ndarray, " target"]:
    expected = scored.batch.targets
    if scored.answers is None or scored.answers.shape != expected.shape:
        raise ValueError("There must be exactly one answer for each target")
    return scored.answers == expected


def fact(name: str) -> Amount:
    return lambda scored: scored.batch.facts[name]


def accuracy_where(name: str, flag: str) -> Ratio:
    """Accuracy over the targets of which the fact `flag` holds."""
    return Ratio(name, True, 1.0, lambda scored: correct(scored) & scored.batch.facts[flag], fact(flag))


MSE = Ratio("mse", False, 0.0, losses, targets)
NLL = Ratio("nll", False, 0.0, losses, targets)
ACCURACY = Ratio("accuracy", True, 1.0, correct, targets)
