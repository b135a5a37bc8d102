"""Metrics that are one sum divided by another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float64, Int64
from numpy import ndarray
from numpy.typing import ArrayLike

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric

Amount = Callable[[Scored], ArrayLike]
"""Values whose sum is a batch's share of a numerator or denominator: at best, one for each target."""


@dataclass(frozen=True)
class Ratio(Metric):
    numerator: Amount
    denominator: Amount
    finish: Callable[[float], float] = float

    def totals(self, scored: Scored) -> Float64[ndarray, "2"]:
        return np.array([np.sum(part(scored), dtype=np.float64) for part in (self.numerator, self.denominator)])

    def totals_by_part(
        self, scored: Scored, parts: Int64[ndarray, " target"], count: int
    ) -> Sequence[Float64[ndarray, " _total"]]:
        amounts = [np.asarray(amount(scored)) for amount in (self.numerator, self.denominator)]
        if any(amount.shape != parts.shape for amount in amounts):
            return super().totals_by_part(scored, parts, count)
        return list(np.stack([np.bincount(parts, amount, count) for amount in amounts], axis=1))

    def value(self, totals: Float64[ndarray, "2"]) -> float | None:
        return self.finish(float(totals[0] / totals[1])) if totals[1] else None


def losses(scored: Scored) -> Float64[ndarray, " target"]:
    return scored.loss


def targets(scored: Scored) -> Bool[ndarray, " target"]:
    return np.ones(len(scored.loss), dtype=bool)


def examples(scored: Scored) -> Bool[ndarray, " target"]:
    """Each row counts at its first target."""
    rows, _ = scored.batch.places
    return np.diff(rows, prepend=-1) != 0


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
