"""Probabilities, logits and log-probabilities, turned into losses and answers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Float64, Int, Shaped
from numpy import ndarray

from seqarena.datasets.tabular.cells.column import Column
from seqarena.datasets.tabular.table import listed
from seqarena.scoring.files.columns import LOGARITHMS, LOGITS, LOSSES, PROBABILITIES, PredictionColumns
from seqarena.scoring.files.prediction_file import PredictionFile
from seqarena.utils.console import note
from seqarena.utils.errors import InputError

_SLACK = 0.02  # in a sum of probabilities, for rounding and half precision
_ROUNDING = 1e-5
_VALUES_AT_ONCE = 1 << 20
_RANGES = {
    PROBABILITIES: (0, 1, "a probability outside [0, 1]", "logits or log-probabilities"),
    LOGARITHMS: (-np.inf, _ROUNDING, "a log-probability above 0", "logits or losses"),
    LOSSES: (-_ROUNDING, np.inf, "a negative loss", "log-probabilities"),
}

Matrix = Float[ndarray, "target class"]


@dataclass(frozen=True)
class PerTargetOutputs:
    loss: Float64[ndarray, " target"] | None
    answers: Shaped[ndarray, "target ..."] | None = None
    outputs: Matrix | None = None


def _by_rows(compute: Callable[[Matrix], Float64[ndarray, " target"]], matrix: Matrix) -> Float64[ndarray, " target"]:
    """In float64, a part at a time."""
    step = max(1, _VALUES_AT_ONCE // matrix.shape[1])
    with np.errstate(all="ignore"):
        return np.concatenate([compute(matrix[i : i + step].astype(np.float64)) for i in range(0, len(matrix), step)])


def _log_total(logits: Matrix) -> Float64[ndarray, " target"]:
    highest = logits.max(axis=1)
    return highest + np.log(np.exp(logits - highest[:, None]).sum(axis=1))


def _total(probabilities: Matrix) -> Float64[ndarray, " target"]:
    return probabilities.sum(axis=1)


class Scores:
    """A sheet's column of them. Each method takes the whole of it, or some of its rows."""

    def __init__(self, sheet: PredictionFile, source: PredictionColumns) -> None:
        self.sheet, self.source, self.column, self.kind = sheet, source, sheet["scores"], source.kind
        self._said = self._summed = False
        if self.kind in _RANGES:
            low, high, what, others = _RANGES[self.kind]
            if (outside := (self.column.values < low) | (self.column.values > high)).any():
                index = int(outside.argmax())
                cause = f"holds {self.column.values[index]:g}, {what}"
                raise self.problem(
                    self.column.row_of(index), cause, f"Correct it, or if these are {others}, say so with --kind."
                )

    def problem(self, row: int, cause: str, fix: str) -> InputError:
        return self.sheet.problem(row, "scores", cause, fix)

    def unclear(self, *kinds: str) -> InputError:
        return InputError(
            f"In {self.sheet.path}, '{listed(self.source.columns, 3)}' could hold {' or '.join(kinds)}. "
            f"Say which, as in --kind {kinds[0]}."
        )

    def confusable(self) -> InputError:
        fix = "If it is that of the positive label or of the target, give --kind probabilities."
        return self.problem(0, "may be the probability of the answer beside it, which gives no loss", fix)

    def require_normalised(self, classes: int, fix: str) -> None:
        matrix = self.column.values.reshape(-1, classes)
        totals = _by_rows(_total, matrix) if self.kind == PROBABILITIES else np.exp(_by_rows(_log_total, matrix))
        if (off := ~(np.abs(totals - 1) <= _SLACK)).any():
            cause = f"holds probabilities that add up to {totals[off][0]:.4g}, not 1"
            raise self.problem(self.column.row_of(int(off.argmax()) * classes), cause, fix)

    def _say(self, meaning: str) -> None:
        if not self._said:
            self._said = True
            note(f"{self.sheet.path.name}: '{listed(self.source.columns, 3)}' is read as {meaning}.")

    def _require_shape(self, classes: int) -> None:
        if (odd := self.column.sizes % classes != 0).any() or self.column.width not in (None, classes):
            row = int(odd.argmax())
            shape = f"lists of {self.column.width}" if self.column.width else f"{self.column.sizes[row]:,} numbers"
            raise self.problem(row, f"holds {shape}", f"Give {classes:,} for each target, on the last axis.")

    def normalised(self, classes: int) -> str | None:
        """The kind whose rows would add up to one, if there is such a kind."""
        if (self.column.sizes % classes).any():
            return None
        matrix = self.column.values.reshape(-1, classes)
        if matrix.min() >= 0 and (np.abs(_by_rows(_total, matrix) - 1) <= _SLACK).all():
            return PROBABILITIES
        return LOGARITHMS if (np.abs(_by_rows(_log_total, matrix)) <= np.log1p(_SLACK)).all() else None

    def over_classes(
        self, part: Column, y_true: Int[ndarray, " target"], classes: int, with_loss: bool
    ) -> PerTargetOutputs:
        if self.kind == LOSSES:
            raise self.problem(0, "holds several losses for a target", "Give one each, or another --kind.")
        if not self._summed:
            self._summed = True
            self._require_shape(classes)
            self.kind = self.kind or (self.normalised(classes) if with_loss else None)
            if with_loss and self.kind == PROBABILITIES:
                self.require_normalised(classes, "Give each class's probability, or --kind logits for logits.")
            self._say(f"{self.kind or 'scores'} of {classes:,} classes")
        matrix, loss = part.values.reshape(-1, classes), None
        if with_loss and self.kind:
            own = matrix[np.arange(len(y_true)), y_true].astype(np.float64)
            with np.errstate(all="ignore"):
                loss = -np.log(own) if self.kind == PROBABILITIES else _by_rows(_log_total, matrix) - own
        return PerTargetOutputs(loss, matrix.argmax(axis=1), matrix)

    def over_bits(self, part: Column, bits: Bool[ndarray, "target bit"], yes: str) -> PerTargetOutputs:
        """A target's loss is the sum over its bits."""
        if self.kind not in (PROBABILITIES, LOGITS):
            raise self.unclear(PROBABILITIES, LOGITS)
        self._say(f"{self.kind} of {yes}")
        values = part.values.reshape(bits.shape).astype(np.float64, copy=False)
        if self.kind == LOGITS:
            return PerTargetOutputs(np.logaddexp(0, np.where(bits, -values, values)).sum(axis=1), values > 0)
        with np.errstate(divide="ignore"):
            return PerTargetOutputs(-np.log(np.where(bits, values, 1 - values)).sum(axis=1), values > 0.5)

    def of_targets(self, part: Column) -> PerTargetOutputs:
        if self.kind is None:
            raise self.unclear(LOGARITHMS, PROBABILITIES, LOSSES)
        if self.kind == LOGITS:
            fix = "Give every class's logit beside the target, or the target's log-probability."
            raise self.problem(0, "holds the logit of the target alone, which gives no probability", fix)
        self._say(
            f"{self.kind} of the true targets" + ("" if self.kind == PROBABILITIES else ", in natural logarithms")
        )
        values = part.values.astype(np.float64, copy=False)
        with np.errstate(divide="ignore"):
            return PerTargetOutputs(
                values if self.kind == LOSSES else -values if self.kind == LOGARITHMS else -np.log(values)
            )

    def impossible(self, row: int) -> InputError:
        cause = "gives its target a probability of 0, so the loss is infinite"
        return self.problem(row, cause, "Save logits or log-probabilities, which do not round to 0.")
