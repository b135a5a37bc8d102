"""What follows from a user's targets: their kind, the metrics and the trivial baseline. All fitted on training data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Float64, Int64, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.core.metric import Metric
from seqarena.core.signature import Classes, Vectors
from seqarena.metrics.classification import ACCURACY, MATTHEWS
from seqarena.metrics.language import NLL
from seqarena.metrics.regression import OWN_MAE, OWN_MSE, SCALED_MSE, in_model_units
from seqarena.own_data.tables.cells.spellings import spelt_twice
from seqarena.own_data.tables.table import listed
from seqarena.tasks.labels import likeliest

Values = Float[ndarray, "target size"]
LAST_VALUE, MEAN = "repeat the last value", "always answer the training mean"
_MOST_CLASSES_FOR_MATTHEWS = 100


def deviation_of(values: Values) -> Float64[ndarray, " size"]:
    """1 for what never changes. NaN is passed over."""
    changes = np.fmax.reduce(values) > np.fmin.reduce(values)
    return np.where(changes, np.nanstd(values, axis=0, dtype=np.float64), 1.0)


class ClassTargets:
    def __init__(self, classes: Sequence[str], training: Int64[ndarray, " target"]) -> None:
        self.classes, self._counts = classes, np.bincount(training, minlength=len(classes))
        self.kind = Classes(len(classes), tuple((name,) for name in classes))
        self.baseline = f"always answer {classes[int(self._counts.argmax())]}, the commonest label in training"
        balanced = [replace(MATTHEWS, classes=len(classes))] * (len(classes) <= _MOST_CLASSES_FOR_MATTHEWS)
        self.metrics = (ACCURACY, NLL, *balanced)

    def complete(self, batch: Batch) -> Batch:
        """Labels need no units."""
        return batch

    def baseline_scores(self, batch: Batch) -> Scored:
        surprise = -np.log((self._counts + 1) / (self._counts + 1).sum())
        return Scored(batch, surprise[batch.targets], np.full_like(batch.targets, self._counts.argmax()))

    def scored(self, batch: Batch, answers: Int64[ndarray, " target"]) -> Scored:
        return Scored(batch, np.full(len(answers), np.nan), answers)

    def reply(self, outputs: Values) -> dict[str, Any]:
        """A model's outputs in the user's terms: one answer, or a list of them."""
        if len(outputs) > 1:
            return {"answer": [self.classes[label] for label in outputs.argmax(axis=1)]}
        return likeliest(outputs, self.classes.__getitem__)

    def fitted(self) -> dict[str, Any]:
        return {}

    def warnings(self, targets: Int64[ndarray, " target"], split: str) -> list[str]:
        unseen = [self.classes[label] for label in np.unique(targets).tolist() if not self._counts[label]]
        lacking = [f"the {split} split has labels that training lacks: {listed(unseen, 5)}"] if unseen else []
        return lacking + spelt_twice(self.classes, "labels")


class RealTargets:
    """Models give standardised values, or with `last` the standardised change. Errors are in the user's units."""

    def __init__(self, training: Values, last: Values | None, stored: Mapping[str, Any] | None, leads: int = 1) -> None:
        """With several `leads`, an example has so many rows of targets in one. `training` has each by itself."""
        size, self._leads = training.shape[1], leads
        self.kind = Vectors(size * leads)
        # Of several targets, the one with the largest unit must not decide the ranking.
        self.metrics: Sequence[Metric] = (OWN_MSE, OWN_MAE, SCALED_MSE) if size == 1 else (SCALED_MSE, OWN_MSE, OWN_MAE)
        self.mean = training.mean(axis=0, dtype=np.float64)
        self._spread = deviation_of(training if last is None else training - last)
        self._repeats = last is not None and self._error(training - last) < self._error(training - self.mean)
        self.baseline = LAST_VALUE if self._repeats else MEAN
        # Earlier weights keep the units that they were trained in; the metrics and the baseline are this data's.
        self._centre, self._scale = self.mean, self._spread
        if stored and len(stored["mean"]) == size:
            self._centre, self._scale = np.array(stored["mean"]), np.array(stored["scale"])

    def by_series(self) -> Self:
        """Where the targets came divided by each series' own scale, no mean is common to all."""
        self.metrics, self.baseline, self._repeats = (SCALED_MSE, OWN_MAE, OWN_MSE), LAST_VALUE, True
        return self

    def _error(self, differences: Values) -> float:
        return float(np.square(differences / self._spread).mean())

    def complete(self, batch: Batch, last: Values | None = None, **sizes: Values) -> Batch:
        """Of `sizes`, a series' own `scale` and `spread` multiply those of all; and `unit` divides the errors."""
        facts = {"offset": self._centre if last is None else last, "scale": self._scale, "spread": self._spread}
        facts |= {name: facts.get(name, 1) * size for name, size in sizes.items()}
        facts = {name: np.broadcast_to(np.tile(fact, self._leads), batch.targets.shape) for name, fact in facts.items()}
        targets = ((batch.targets - facts["offset"]) / facts["scale"]).astype(np.float32)
        if "known" in batch.facts:
            targets[~batch.facts["known"]] = np.nan
        return replace(batch, targets=targets, facts={**batch.facts, **facts, "given": batch.targets})

    def baseline_scores(self, batch: Batch) -> Scored:
        return self.scored(batch, batch.facts["offset"] if self._repeats else np.tile(self.mean, self._leads)[None])

    def scored(self, batch: Batch, answers: Values) -> Scored:
        """For a baseline's values, in the user's units."""
        answers = in_model_units(batch, answers)
        return Scored(batch, np.nanmean(np.square(answers - batch.targets), axis=1), answers)

    def reply(self, outputs: Values, last: Values | None = None, scale: Values | float = 1.0) -> dict[str, Any]:
        changes = self._scale * scale * outputs.reshape(-1, len(self._scale))
        return {"answer": ((self._centre if last is None else last) + changes).squeeze().tolist()}

    def fitted(self) -> dict[str, Any]:
        return {"targets": {"mean": self._centre.tolist(), "scale": self._scale.tolist()}}

    def warnings(self, targets: Values, split: str) -> list[str]:
        return []


TargetType = ClassTargets | RealTargets


def target_type_for(
    classes: Sequence[str], training: Shaped[ndarray, "target ..."], fitted: Mapping[str, Any] | None
) -> TargetType:
    return ClassTargets(classes, training) if classes else RealTargets(training, None, (fitted or {}).get("targets"))
