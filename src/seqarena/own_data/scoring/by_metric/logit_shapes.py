"""Works out, from their shapes, how a file's scores relate to its targets: as losses and answers, or for ranking."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64, Int
from numpy import ndarray

from seqarena.metrics.base import Rows
from seqarena.own_data.options import LOG_PROBS, LOGITS, LOSSES, PROBABILITIES
from seqarena.own_data.scoring.by_metric.targets import TargetColumns
from seqarena.own_data.scoring.logits import Matrix, Scores
from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.cells.spellings import plain
from seqarena.utils.errors import InputError

Indices = Int[ndarray, " target"]

_NAME_IT = "Name that label with --positive."


@dataclass(frozen=True)
class ScoredTargets:
    loss: Column | None
    y_true: Column | None = None
    y_pred: Indices | None = None
    """Like `y_true`, as indices into `classes`."""
    classes: Sequence[str] = ()
    outputs: Matrix | None = None


def score_against_targets(
    scores: Scores, targets: TargetColumns, with_loss: bool, beside_labels: bool
) -> ScoredTargets:
    column = scores.column
    if "target labels" not in targets.file or scores.kind == LOSSES:
        return _per_target(scores, targets)
    y_true = targets.y_true
    if np.array_equal(column.sizes, y_true.sizes):
        if column.size != 1:
            return _one_score_per_target(scores, targets, with_loss)
        if beside_labels and scores.kind == PROBABILITIES and not scores.source.kind_given:
            raise scores.ambiguous_probability()
        return _one_score_per_row(scores, targets)
    count = int(column.sizes[0]) // int(y_true.sizes[0])
    odd = column.sizes != y_true.sizes * max(count, 1)
    if scores.kind == LOG_PROBS and (odd.any() or not scores.normalised(count)):
        if odd.any() or not targets.class_names(count, scores.source):
            return _per_target(scores, targets)
        fix = "Give --kind logits to normalise them. If they are a text's tokens, leave out the column of targets."
        scores.require_normalised(count, fix)
    if odd.any():
        row = int(odd.argmax())
        cause = f"holds {column.sizes[row]:,} numbers where {y_true.sizes[row] * max(count, 1):,} were expected"
        fix = "Give one for each class, or for a text's tokens, their log-probabilities with --kind log-probabilities."
        raise scores.problem(row, cause, fix)
    y_true, classes = targets.as_classes(count, scores.source)
    scored = _multiclass(scores, y_true, classes, with_loss)
    if targets.options.class_names is None and not scores.source.classes and classes == list(map(str, range(count))):
        _require_counted_from_zero(scores, y_true.values, np.asarray(scored.y_pred), count)
    return scored


def _require_counted_from_zero(scores: Scores, y_true: Indices, y_pred: Indices, count: int) -> None:
    """Without a target 0, the labels may count from 1, as in MATLAB and R, unless the predictions show otherwise."""
    if y_true.min() > 0 and (y_pred == y_true).sum() <= 2 * (y_pred + 1 == y_true).sum():
        raise InputError(
            f"In {scores.file.path}, no target is 0, so the first of the {count:,} scores may belong to the label 0 "
            f"or to the label 1. Say which, with --classes 0..{count - 1} or --classes 1..{count}."
        )


def _per_target(scores: Scores, targets: TargetColumns) -> ScoredTargets:
    column, size = scores.column, scores.column.width or scores.column.size or 1
    if not (scores.source.kind_given or targets.columns) and min(len(column), size) > 1 and scores.normalised(size):
        targets.select("labels")  # fails, since scores of classes need targets
    lone = scores.kind == PROBABILITIES and column.size == 1 and not (scores.source.kind_given or targets.columns)
    if lone and "nll" in targets.options.metrics:  # a classifier's log loss, whose targets may have been forgotten
        fix = "Add the targets, or give --kind probabilities if each is that of the true target."
        raise scores.problem(0, "may be the probability of the positive label", fix)
    return ScoredTargets(Column(scores.target_losses(column), column.lengths))


def _multiclass(scores: Scores, y_true: Column, classes: Sequence[str], with_loss: bool) -> ScoredTargets:
    output = scores.multiclass(scores.column, y_true.values, len(classes), with_loss)
    if with_loss and output.loss is None:
        raise scores.ambiguous_kind(LOGITS, PROBABILITIES)
    loss = None if output.loss is None else Column(output.loss, y_true.lengths)
    return ScoredTargets(loss, y_true, output.predictions, classes, output.outputs)


def _one_score_per_row(scores: Scores, targets: TargetColumns) -> ScoredTargets:
    """One number for one target: of the positive label where there are two, and otherwise of the target itself."""
    present = targets.labels_in(targets.y_true.values)
    if scores.kind is None:
        raise scores.ambiguous_kind(PROBABILITIES, LOGITS, LOG_PROBS)
    if scores.kind != LOG_PROBS and len(set(map(plain, present))) <= 2:
        targets.require_one_spelling(targets.file, present)  # a third spelling would change what the score is of
    if scores.kind == LOG_PROBS or (len(present) > 2 and targets.options.positive is None):
        return _per_target(scores, targets)
    positive = str(targets.positive(present))
    scores.require_named_after(positive, present, _NAME_IT)
    bits = targets.y_true.values == targets.labels.codes.get(positive, -1)
    loss, y_pred = scores.binary(scores.column, bits[:, None], f"the label {positive}")
    other = next((label for label in present if label != positive), "0" if positive == "1" else f"not {positive}")
    return ScoredTargets(Column(loss), Column(bits.astype(np.int32)), y_pred[:, 0].astype(np.int32), [other, positive])


def _one_score_per_target(scores: Scores, targets: TargetColumns, with_loss: bool) -> ScoredTargets:
    """As many scores as targets in each row: a one-hot label, independent bits, or each token's own."""
    column, y_true = scores.column, targets.y_true
    if not set(targets.labels_in(y_true.values)) <= {"0", "1"}:
        return _per_target(scores, targets)
    bits, size = y_true.values == targets.labels.codes.get("1", -1), column.width or column.size
    is_one_hot = size and (bits.reshape(-1, size).sum(axis=1) == 1).all()
    if size and is_one_hot and (scores.kind in (None, LOGITS) or scores.normalised(size)):
        hot = Column(bits.reshape(-1, size).argmax(axis=1), column.sizes // size)
        return _multiclass(scores, hot, [str(number) for number in range(size)], with_loss)
    if scores.kind == LOG_PROBS:
        return _per_target(scores, targets)
    size = size or 1  # rows of unequal length are sequences of single bits
    loss, y_pred = scores.binary(column, bits.reshape(-1, size), f"{size:,} yes-or-no answers, whose losses are added")
    y_bits = Column(bits.astype(np.int32), y_true.lengths)
    return ScoredTargets(Column(loss, column.sizes // size), y_bits, y_pred.ravel().astype(np.int32), ["0", "1"])


def positive_scores(scores: Scores, targets: TargetColumns, beside_labels: bool) -> Rows:
    """Each row's score for the positive label, by which `auroc` and `average_precision` rank the rows."""
    y_true, size = targets.y_true, scores.column.size
    if y_true.size != 1 or size is None or scores.kind == LOSSES:
        raise InputError(
            f"{scores.file.path} cannot give auroc or average_precision, which need one label in each row, and a "
            "score for the positive label or for each class."
        )
    present = targets.labels_in(y_true.values)
    if (positive := targets.positive(present)) is None:
        raise InputError(
            f"auroc and average_precision are of one label against the rest, and there are {len(present):,} labels. "
            "Name one with --positive."
        )
    if size > 1:
        _, classes = targets.as_classes(size, scores.source)
        if positive not in classes:
            raise scores.problem(0, f"has no score for the label {positive}", "Name the classes with --classes.")
        values = _against_the_rest(scores, classes.index(positive), size)
    elif beside_labels and scores.kind in (None, PROBABILITIES, LOG_PROBS):
        fix = "If it is that of the positive label, name its column with --prediction."
        raise scores.problem(0, "may be the score of the answer beside it", fix)
    else:
        scores.require_named_after(positive, present, _NAME_IT)
        values = scores.column.values
    return {"positive_score": values, "is_positive_target": y_true.values == targets.labels.codes.get(positive, -1)}


def _against_the_rest(scores: Scores, place: int, size: int) -> Float64[ndarray, " row"]:
    """Logits of different rows compare only once each row is normalised."""
    matrix = scores.column.values.reshape(-1, size).astype(np.float64)
    kind = scores.kind or scores.normalised(size) or (LOGITS if size == 2 else None)
    if kind is None:
        raise scores.ambiguous_kind(LOGITS, PROBABILITIES)
    if kind != LOGITS:
        return matrix[:, place]
    return matrix[:, place] - np.logaddexp.reduce(np.delete(matrix, place, axis=1), axis=1)
