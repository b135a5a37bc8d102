"""What follows from a user's targets: their kind, the metrics and the trivial baseline. All fitted on training data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Float, Float64, Int64, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.core.metric import Metric
from seqarena.core.signature import Classes, Vectors
from seqarena.datasets.tabular.table import listed
from seqarena.metrics.classification import ACCURACY, MATTHEWS
from seqarena.metrics.language import NLL
from seqarena.metrics.regression import OWN_MAE, OWN_MSE, SCALED_MSE, in_model_units
from seqarena.tasks.custom.splits.duplicates import spelt_twice

Values = Float[ndarray, "target size"]
_MOST_CLASSES_FOR_MATTHEWS = 100
_ALTERNATIVES = 3


def deviation_of(values: Values) -> Float64[ndarray, " size"]:
    """1 for what never changes."""
    return np.where(np.ptp(values, axis=0) > 0, values.std(axis=0, dtype=np.float64), 1.0)


class TargetType(ABC):
    kind: Classes | Vectors
    metrics: Sequence[Metric]
    baseline: str

    @abstractmethod
    def baseline_scores(self, batch: Batch) -> Scored: ...

    @abstractmethod
    def reply(self, outputs: Values, last: Values | None = None) -> dict[str, Any]:
        """A model's outputs in the user's terms: one answer, or a list of them."""

    def complete(self, batch: Batch, last: Values | None = None) -> Batch:
        """From targets as the user gave them. `last` are their latest values that a model is shown."""
        return batch

    def fitted(self) -> dict[str, Any]:
        return {}

    def warnings(self, targets: Shaped[ndarray, "target ..."], split: str) -> list[str]:
        return []


class ClassTargets(TargetType):
    def __init__(self, classes: Sequence[str], training: Int64[ndarray, " target"]) -> None:
        self.classes, self._counts = classes, np.bincount(training, minlength=len(classes))
        self.kind = Classes(len(classes), tuple((name,) for name in classes))
        self.baseline = f"always answer {classes[int(self._counts.argmax())]}, the commonest label in training"
        balanced = [replace(MATTHEWS, classes=len(classes))] * (len(classes) <= _MOST_CLASSES_FOR_MATTHEWS)
        self.metrics = (ACCURACY, NLL, *balanced)

    def baseline_scores(self, batch: Batch) -> Scored:
        surprise = -np.log((self._counts + 1) / (self._counts + 1).sum())
        return Scored(batch, surprise[batch.targets], np.full_like(batch.targets, self._counts.argmax()))

    def reply(self, outputs: Values, last: Values | None = None) -> dict[str, Any]:
        if len(outputs) > 1:
            return {"answer": [self.classes[label] for label in outputs.argmax(axis=1)]}
        best = np.argsort(-outputs[0], kind="stable")[:_ALTERNATIVES]
        likeliest = {self.classes[label]: float(np.exp(outputs[0, label])) for label in best}
        return {"answer": next(iter(likeliest)), "probabilities": likeliest}

    def warnings(self, targets: Int64[ndarray, " target"], split: str) -> list[str]:
        unseen = [self.classes[label] for label in np.unique(targets).tolist() if not self._counts[label]]
        lacking = [f"the {split} split has labels that training lacks: {listed(unseen, 5)}"] if unseen else []
        return lacking + spelt_twice(self.classes, "labels")


class RealTargets(TargetType):
    """Models give standardised values, or with `last` the standardised change. Errors are in the user's units."""

    def __init__(self, training: Values, last: Values | None, stored: Mapping[str, Any] | None) -> None:
        size = training.shape[1]
        self.kind = Vectors(size)
        # Of several targets, the one with the largest unit must not decide the ranking.
        self.metrics = (OWN_MSE, OWN_MAE, SCALED_MSE) if size == 1 else (SCALED_MSE, OWN_MSE, OWN_MAE)
        self._mean = training.mean(axis=0, dtype=np.float64)
        self._spread = deviation_of(training if last is None else training - last)
        self._repeats = last is not None and self._error(training - last) < self._error(training - self._mean)
        self.baseline = "repeat the last value" if self._repeats else "always answer the training mean"
        # Earlier weights keep the units that they were trained in; the metrics and the baseline are this data's.
        self._centre, self._scale = self._mean, self._spread
        if stored and len(stored["mean"]) == size:
            self._centre, self._scale = np.array(stored["mean"]), np.array(stored["scale"])

    def _error(self, differences: Values) -> float:
        return float(np.square(differences / self._spread).mean())

    def complete(self, batch: Batch, last: Values | None = None) -> Batch:
        offset = self._centre if last is None else last
        facts = {"offset": offset, "scale": self._scale, "spread": self._spread, "given": batch.targets}
        return replace(
            batch,
            targets=((batch.targets - offset) / self._scale).astype(np.float32),
            facts={name: np.broadcast_to(fact, batch.targets.shape) for name, fact in facts.items()},
        )

    def baseline_scores(self, batch: Batch) -> Scored:
        answers = np.zeros(batch.targets.shape) if self._repeats else in_model_units(batch, self._mean[None])
        return Scored(batch, np.square(answers - batch.targets).mean(axis=1), answers)

    def reply(self, outputs: Values, last: Values | None = None) -> dict[str, Any]:
        return {"answer": ((self._centre if last is None else last) + self._scale * outputs).squeeze().tolist()}

    def fitted(self) -> dict[str, Any]:
        return {"targets": {"mean": self._centre.tolist(), "scale": self._scale.tolist()}}


def target_type_for(
    classes: Sequence[str],
    training: Shaped[ndarray, "target ..."],
    fitted: Mapping[str, Any] | None,
    last: Values | None = None,
) -> TargetType:
    return ClassTargets(classes, training) if classes else RealTargets(training, last, (fitted or {}).get("targets"))
