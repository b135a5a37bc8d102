"""Probabilities, logits and log-probabilities, turned into losses and predicted labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Float64, Int, Shaped
from numpy import ndarray

from seqarena.own_data.options import LOG_PROBS, LOGITS, LOSSES, PROBABILITIES
from seqarena.own_data.scoring.columns import PredictionColumns
from seqarena.own_data.scoring.prediction_file import PredictionFile
from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.table import key_of, listed
from seqarena.utils.console import note
from seqarena.utils.errors import InputError

_TOLERANCE = 0.02  # in a sum of probabilities, for rounding and half precision
_ROUNDING = 1e-5
_VALUES_AT_ONCE = 1 << 20
_RANGES = {
    PROBABILITIES: (0, 1, "a probability outside [0, 1]", "logits or log-probabilities"),
    LOG_PROBS: (-np.inf, _ROUNDING, "a log-probability above 0", "logits or losses"),
    LOSSES: (-_ROUNDING, np.inf, "a negative loss", "log-probabilities"),
}

Matrix = Float[ndarray, "target class"]
BitMatrix = Bool[ndarray, "target bit"]


@dataclass(frozen=True)
class PerTargetOutputs:
    loss: Float64[ndarray, " target"] | None
    predictions: Shaped[ndarray, "target ..."] | None = None
    outputs: Matrix | None = None


def _in_chunks(compute: Callable[[Matrix], Float64[ndarray, " target"]], matrix: Matrix) -> Float64[ndarray, " target"]:
    """In float64, a part at a time."""
    step = max(1, _VALUES_AT_ONCE // matrix.shape[1])
    with np.errstate(all="ignore"):
        return np.concatenate([compute(matrix[i : i + step].astype(np.float64)) for i in range(0, len(matrix), step)])


def _logsumexp(logits: Matrix) -> Float64[ndarray, " target"]:
    highest = logits.max(axis=1)
    return highest + np.log(np.exp(logits - highest[:, None]).sum(axis=1))


def _row_sums(probabilities: Matrix) -> Float64[ndarray, " target"]:
    return probabilities.sum(axis=1)


class Scores:
    """A file's column of class or token scores. Each method takes the whole of it, or some of its rows."""

    def __init__(self, file: PredictionFile, source: PredictionColumns) -> None:
        self.file, self.source, self.column, self.kind = file, source, file["scores"], source.kind
        self._noted = self._checked = False
        if self.kind in _RANGES:
            low, high, what, others = _RANGES[self.kind]
            if (outside := (self.column.values < low) | (self.column.values > high)).any():
                index = int(outside.argmax())
                cause = f"holds {self.column.values[index]:g}, {what}"
                fix = f"Correct it, or if these are {others}, say so with --kind."
                raise self.problem(self.column.row_of(index), cause, fix)

    def problem(self, row: int, cause: str, fix: str) -> InputError:
        return self.file.problem(row, "scores", cause, fix)

    def ambiguous_kind(self, *kinds: str) -> InputError:
        return InputError(
            f"In {self.file.path}, '{listed(self.source.columns, 3)}' could hold {' or '.join(kinds)}. "
            f"Say which, as in --kind {kinds[0]}."
        )

    def ambiguous_probability(self) -> InputError:
        fix = "If it is that of the positive label or of the target, give --kind probabilities."
        return self.problem(0, "may be the probability of the answer beside it, which gives no loss", fix)

    def require_named_after(self, positive: str, present: Iterable[str], fix: str) -> None:
        """For one score a row. A column such as prob_spam says whose it is."""
        others = (label for label in present if label != positive and label[0] != "-")  # a key has lost its sign
        if self.source.classes and self.source.classes[0] in map(key_of, others):
            raise self.problem(0, f"is named after another label than the positive one, {positive}", fix)

    def require_normalised(self, classes: int, fix: str) -> None:
        matrix = self.column.values.reshape(-1, classes)
        totals = _in_chunks(_row_sums, matrix) if self.kind == PROBABILITIES else np.exp(_in_chunks(_logsumexp, matrix))
        if (off := ~(np.abs(totals - 1) <= _TOLERANCE)).any():
            cause = f"holds probabilities that add up to {totals[off][0]:.4g}, not 1"
            raise self.problem(self.column.row_of(int(off.argmax()) * classes), cause, fix)

    def _note_reading(self, meaning: str) -> None:
        if not self._noted:
            self._noted = True
            note(f"{self.file.path.name}: '{listed(self.source.columns, 3)}' is read as {meaning}.")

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
        if matrix.min() >= 0 and (np.abs(_in_chunks(_row_sums, matrix) - 1) <= _TOLERANCE).all():
            return PROBABILITIES
        return LOG_PROBS if (np.abs(_in_chunks(_logsumexp, matrix)) <= np.log1p(_TOLERANCE)).all() else None

    def multiclass(
        self, part: Column, y_true: Int[ndarray, " target"], classes: int, with_loss: bool
    ) -> PerTargetOutputs:
        if self.kind == LOSSES:
            raise self.problem(0, "holds several losses for a target", "Give one each, or another --kind.")
        if not self._checked:
            self._checked = True
            self._require_shape(classes)
            self.kind = self.kind or (self.normalised(classes) if with_loss else None)
            if with_loss and self.kind == PROBABILITIES:
                self.require_normalised(classes, "Give each class's probability, or --kind logits for logits.")
            self._note_reading(f"{self.kind or 'scores'} of {classes:,} classes")
        matrix, loss = part.values.reshape(-1, classes), None
        if with_loss and self.kind:
            own = matrix[np.arange(len(y_true)), y_true].astype(np.float64)
            with np.errstate(all="ignore"):
                loss = -np.log(own) if self.kind == PROBABILITIES else _in_chunks(_logsumexp, matrix) - own
        return PerTargetOutputs(loss, matrix.argmax(axis=1), matrix)

    def binary(self, part: Column, bits: BitMatrix, meaning: str) -> tuple[Float64[ndarray, " target"], BitMatrix]:
        """Each target's loss, which is the sum over its bits, and the predicted bits."""
        if self.kind not in (PROBABILITIES, LOGITS):
            raise self.ambiguous_kind(PROBABILITIES, LOGITS)
        self._note_reading(f"{self.kind} of {meaning}")
        values = part.values.reshape(bits.shape).astype(np.float64, copy=False)
        if self.kind == LOGITS:
            return np.logaddexp(0, np.where(bits, -values, values)).sum(axis=1), values > 0
        with np.errstate(divide="ignore"):
            return -np.log(np.where(bits, values, 1 - values)).sum(axis=1), values > 0.5

    def target_losses(self, part: Column) -> Float64[ndarray, " target"]:
        if self.kind is None:
            raise self.ambiguous_kind(LOG_PROBS, PROBABILITIES, LOSSES)
        if self.kind == LOGITS:
            fix = "Give every class's logit beside the target, or the target's log-probability."
            raise self.problem(0, "holds the logit of the target alone, which gives no probability", fix)
        base = "" if self.kind == PROBABILITIES else ", in natural logarithms"
        self._note_reading(f"{self.kind} of the true targets{base}")
        values = part.values.astype(np.float64, copy=False)
        with np.errstate(divide="ignore"):
            return values if self.kind == LOSSES else -values if self.kind == LOG_PROBS else -np.log(values)

    def zero_probability(self, row: int) -> InputError:
        cause = "gives its target a probability of 0, so the loss is infinite"
        return self.problem(row, cause, "Save logits or log-probabilities, which do not round to 0.")
