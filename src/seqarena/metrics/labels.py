"""Metrics of labels that are more than a share of right answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float64, Int64
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric
from seqarena.metrics.exact import Proportion
from seqarena.metrics.ratios import correct, targets


@dataclass(frozen=True)
class Confusion(Metric):
    """Built on how often each label was answered for each other."""

    classes: int = 2

    def totals(self, scored: Scored) -> Float64[ndarray, " classes*classes"]:
        return np.bincount(self._cells(scored), minlength=self.classes**2).astype(np.float64)

    def totals_by_part(
        self, scored: Scored, parts: Int64[ndarray, " target"], count: int
    ) -> Sequence[Float64[ndarray, " _total"]]:
        tables = np.bincount(parts * self.classes**2 + self._cells(scored), minlength=count * self.classes**2)
        return [table.astype(np.float64) for table in tables.reshape(count, -1)]

    def _cells(self, scored: Scored) -> Int64[ndarray, " target"]:
        correct(scored)  # checks that there is one answer for each target
        return scored.batch.targets * self.classes + scored.answers


@dataclass(frozen=True)
class BinaryF1(Confusion):
    """Of label 1."""

    def value(self, totals: Float64[ndarray, "4"]) -> float:
        _, false_alarms, misses, hits = totals.tolist()
        return 2 * hits / (2 * hits + false_alarms + misses) if hits else 0.0


@dataclass(frozen=True)
class Matthews(Confusion):
    def value(self, totals: Float64[ndarray, " classes*classes"]) -> float:
        """Gorodkin's form for any number of labels. It is 0 if either side has one label only."""
        table = totals.reshape(self.classes, self.classes)
        true, answered, count = table.sum(axis=1), table.sum(axis=0), table.sum()
        spread = (count**2 - true @ true) * (count**2 - answered @ answered)
        return float(count * table.trace() - true @ answered) / math.sqrt(spread) if spread else 0.0


def top_k(scored: Scored, count: int) -> Bool[ndarray, " target"]:
    """Ties go to the lower label, as they do for the best guess, so equal outputs are never all right."""
    assert scored.outputs is not None
    labels = scored.batch.targets[:, None]
    own = np.take_along_axis(scored.outputs, labels, axis=1)
    tied_before = (scored.outputs == own) & (np.arange(scored.outputs.shape[1]) < labels)
    return ((scored.outputs > own) | tied_before).sum(axis=1) < count


F1 = BinaryF1("f1", True, 1.0)
MATTHEWS = Matthews("matthews", True, 1.0)
TOP1_ACCURACY = Proportion("top1_accuracy", True, 1.0, correct, targets)
TOP5_ACCURACY = Proportion("top5_accuracy", True, 1.0, lambda scored: top_k(scored, 5), targets)
