"""Each row's score for the positive label, by which `auroc` and `average_precision` rank the rows."""

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from seqarena.metrics.base import Rows
from seqarena.own_data.options import LOG_PROBS, LOGITS, LOSSES, PROBABILITIES
from seqarena.own_data.scoring.by_metric.targets import TargetColumns
from seqarena.own_data.scoring.logits import Scores
from seqarena.utils.errors import InputError


def positive_scores(scores: Scores, targets: TargetColumns, beside_labels: bool) -> Rows:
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
        scores.require_named_after(positive, present)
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
