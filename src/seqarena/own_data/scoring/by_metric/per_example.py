"""One file's predictions against the targets, row by row."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from numpy import ndarray

from seqarena.metrics.base import Rows
from seqarena.metrics.catalog import METRICS
from seqarena.own_data.options import LABELS
from seqarena.own_data.scoring import row_totals
from seqarena.own_data.scoring.by_metric.logit_shapes import positive_scores, score_against_targets
from seqarena.own_data.scoring.by_metric.targets import TargetColumns
from seqarena.own_data.scoring.by_metric.token_counts import select_token_counts, token_counts
from seqarena.own_data.scoring.columns import find_prediction_columns, has_fractions
from seqarena.own_data.scoring.logits import Scores
from seqarena.own_data.scoring.prediction_file import PredictionFile
from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.cells.numbers import holds_lists, numbers
from seqarena.own_data.tables.cells.spellings import plain
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError
from seqarena.utils.natural_order import as_number

MAX_CLASSES = 2000
_SINGLE_TARGET_KEYS = {"true_label", "is_positive", "true_value"}


class Predictions:
    """Constructing it selects the columns that the metrics need; `score_rows` follows once the files are loaded."""

    def __init__(
        self, file: PredictionFile, targets: TargetColumns, taken: Sequence[str | None], column: str | None = None
    ) -> None:
        """`column` is that of one model among several."""
        self.file, self.targets, self.options = file, targets, targets.options
        options, metrics = self.options, [METRICS[name] for name in targets.options.metrics]
        self.needs = {metric.needs for metric in metrics}
        self.row_keys = {key for metric in metrics for key in metric.reads}
        named = [column] if column else file.table.all_named(options.prediction, "--prediction")
        predicted, self.score_columns = find_prediction_columns(file.table, named, options.kind, [file.id, *taken])
        self.beside_labels = bool(predicted and self.score_columns)
        source = predicted or self.score_columns
        assert source is not None
        targets.require_apart(file, source.columns)
        file.taken |= {column for source in (predicted, self.score_columns) if source for column in source.columns}
        if "values" in self.needs:
            targets.select("values")
            targets.select("values", file, source.columns, "predicted")
        self.ranked = (self.score_columns or source) if "scores" in self.needs else None
        if self.ranked:
            file.select("scores", numbers(self.ranked.columns, lowest_is_finite=False))
            targets.select("labels")
        if self.needs != {"values"}:
            options.used.add("kind")
        if self.needs <= {"values", "scores"}:
            self.score_columns = None
            return
        if predicted and not self.score_columns and not predicted.kind:
            lists = len(predicted.columns) > 1 or holds_lists(file.table, predicted.columns[0])
            if "loss" in self.needs or (lists and (len(predicted.columns) > 1 or has_fractions(file.table, predicted))):
                predicted, self.score_columns = None, predicted
        self.label_columns = predicted
        if not ("loss" in self.needs or "ranks" in self.needs or predicted is None):
            self.score_columns = None
        if self.score_columns is not None:
            file.select("scores", numbers(self.score_columns.columns, lowest_is_finite=False))
            if "loss" in self.needs:
                select_token_counts(file)
        elif "loss" in self.needs:
            raise InputError("Labels give no loss. Give probabilities, logits or log-probabilities, and their --kind.")
        if self.score_columns is not None and (targets.columns or self.needs - {"loss", "values"}):
            targets.select("labels")
        for need, form in {"labels": "labels", "ranks": "labels", "outputs": "outputs", "symbols": "symbols"}.items():
            if predicted and need in self.needs and not (need == "ranks" and self.score_columns):
                targets.select(form)
                targets.select(form, file, predicted.columns, "predicted")

    def score_rows(self, scales: Float[ndarray, " row"] | None = None) -> Rows:
        """`scales` are what MASE divides by."""
        rows: Rows = {}
        if "predicted values" in self.file:
            y_true, y_pred = self.targets.file["target values"], self.file["predicted values"]
            self._require_same_shape("predicted values", y_true, y_pred)
            rows |= row_totals.from_values(y_true, y_pred.values, self.row_keys)
        if "predicted symbols" in self.file:
            rows |= row_totals.from_symbols(self.targets.file["target symbols"], self.file["predicted symbols"])
        if "predicted outputs" in self.file:
            rows["exact_match"] = self.targets.file["target outputs"].values == self.file["predicted outputs"].values
        if self.score_columns is not None:
            rows |= self._from_scores(Scores(self.file, self.score_columns))
        if "predicted labels" in self.file:
            rows |= self._from_labels()
        if self.ranked:
            rows |= positive_scores(Scores(self.file, self.ranked), self.targets, self.beside_labels)
        if scales is not None:
            rows["scaled_error"] = rows["absolute_error"] / scales
        for name in self.options.metrics:
            if (first := METRICS[name].reads[0]) not in rows:
                raise InputError(f"{self.file.path} cannot give {name}, which needs {_describe_input(first)}.")
        return rows

    def _require_same_shape(self, name: str, y_true: Column, y_pred: Column) -> None:
        if (differs := y_pred.sizes != y_true.sizes).any():
            row = int(differs.argmax())
            cause = f"holds {y_pred.sizes[row]:,} values, and its target {y_true.sizes[row]:,}"
            raise self.file.problem(row, name, cause, "Give one for each, or say with --kind what they are.")
        if y_pred.width and y_true.width and y_pred.width != y_true.width:
            raise self.file.problem(0, name, "has another shape than its target", "Give both the same axes.")

    def _from_scores(self, scores: Scores) -> Rows:
        scored = score_against_targets(scores, self.targets, "loss" in self.needs, self.beside_labels)
        rows: Rows = {}
        if "loss" in self.needs and scored.loss is not None:
            if (infinite := ~np.isfinite(scored.loss.values)).any():
                raise scores.zero_probability(scored.loss.row_of(int(infinite.argmax())))
            rows |= row_totals.from_loss(scored.loss)
            if scored.y_true is None and scored.loss.lengths is None:
                rows |= token_counts(scores)
        if scored.y_true is not None and scored.y_pred is not None:
            if "ranks" in self.needs and scored.outputs is not None:
                rows |= row_totals.from_outputs(scored.y_true, scored.outputs)
            if self.label_columns is None:
                # Numbered as labels are, since a paired test mixes these with another file's.
                codes = self.targets.labels.codes
                own = np.array([codes.setdefault(name, len(codes)) for name in scored.classes], np.int32)
                rows |= self._label_rows(Column(own[scored.y_true.values], scored.y_true.lengths), own[scored.y_pred])
                if self.needs & {"outputs", "symbols"}:
                    rows |= row_totals.from_symbols(scored.y_true, Column(scored.y_pred, scored.y_true.lengths))
        return rows

    def _from_labels(self) -> Rows:
        y_true, y_pred = self.targets.y_true, self.targets.label_codes(self.file, "predicted labels")
        expected, given = set(self.targets.labels_in(y_true.values)), self.targets.labels_in(y_pred.values)
        self.targets.require_one_spelling(self.file, [*sorted(expected), *given])
        unseen = [label for label in given if label not in expected]
        kind_given = self.label_columns is not None and self.label_columns.kind == LABELS
        fractions = [label for label in unseen if (as_number(label) or 0) % 1]
        if fractions and not kind_given and not any((as_number(label) or 0) % 1 for label in expected):
            row = y_pred.row_of(int((y_pred.values == self.targets.labels.codes[fractions[0]]).argmax()))
            fix = "If these are probabilities or logits, say which with --kind; if they are labels, give --kind labels."
            cause = "holds {cell}, which is not one of the targets' labels"
            raise self.file.problem(row, "predicted labels", cause, fix)
        if not kind_given and unseen and y_true.values.shape == y_pred.values.shape:
            self._require_same_labels(y_true, y_pred, expected, given)
        _warn_of_near_misses(unseen, given, expected)
        if not kind_given and "labels" in self.needs and self._is_one_hot(y_true) and self._is_one_hot(y_pred):
            cause = "holds lists with a single 1, which may be one label each, or a label for each position"
            raise self.file.problem(0, "predicted labels", cause, "Say which, with --kind logits or --kind labels.")
        if y_true.size != 1 or y_pred.size == 1:
            self._require_same_shape("predicted labels", y_true, y_pred)
            return self._label_rows(y_true, y_pred.values)
        if not kind_given and all(as_number(label) is not None for label in given):
            cause = "holds a list of whole numbers, which may be labels from the likeliest down, or scores"
            raise self.file.problem(0, "predicted labels", cause, "Say which, with --kind labels or --kind logits.")
        ranks = np.arange(len(y_pred.values)) - np.repeat(y_pred.starts, y_pred.sizes)
        top5 = y_pred.sums((y_pred.values == np.repeat(y_true.values, y_pred.sizes)) & (ranks < 5)) > 0
        return self._label_rows(y_true, y_pred.values[y_pred.starts]) | {"in_top5": top5}

    def _require_same_labels(self, y_true: Column, y_pred: Column, expected: set[str], given: Sequence[str]) -> None:
        """Predictions that are spelt or numbered in another way would all count as wrong."""
        values = np.array([np.nan if (n := as_number(name)) is None else n for name in self.targets.labels.names])
        ours, theirs, right = values[y_true.values], values[y_pred.values], (y_true.values == y_pred.values).sum()
        if {ours.min(), theirs.min()} == {0, 1} and (ours - ours.min() == theirs - theirs.min()).sum() > right:
            cause = f"the answers seem to count from {theirs.min():.0f}, and the targets from {ours.min():.0f}"
        elif expected.isdisjoint(given) and len(given) > 1:
            cause = f"no answer is any of the targets' labels: one is '{given[0]}', and one target '{min(expected)}'"
        else:
            return
        raise InputError(
            f"In {self.file.path}, {cause}. Write both alike, or give --kind labels to compare them as they are."
        )

    def _is_one_hot(self, column: Column) -> bool:
        if (column.size or 1) == 1 or set(self.targets.labels_in(column.values)) != {"0", "1"}:
            return False
        return bool((column.sums(column.values == self.targets.labels.codes["1"]) == 1).all())

    def _label_rows(self, y_true: Column, y_pred: Int[ndarray, " value"]) -> Rows:
        rows, names = row_totals.from_labels(y_true, y_pred), self.targets.labels.names
        if "true_label" in self.row_keys and len(names) > MAX_CLASSES:
            raise InputError(f"There are {len(names):,} labels; matthews and macro_f1 take up to {MAX_CLASSES:,}.")
        if "is_positive" in self.row_keys and y_true.size == 1:
            used = np.union1d(*(np.flatnonzero(np.bincount(side)) for side in (y_true.values, y_pred)))
            among = [names[code] for code in used.tolist()]
            if (positive := self.targets.positive(among)) is None:
                raise InputError(
                    f"f1 is of one label against the rest, and there are {len(among):,} labels. "
                    "Name one with --positive, or use macro_f1."
                )
            rows |= row_totals.from_positive(y_true, y_pred, names.index(positive) if positive in names else -1)
        return rows


def _describe_input(key: str) -> str:
    if key == "in_top5":
        return "a score for each class, or a list of labels from the likeliest down"
    if key in _SINGLE_TARGET_KEYS:
        return "one target in each row, and the model's answer to it"
    return "the model's answers: a column of labels, or a score for each class"


def _warn_of_near_misses(unseen: Sequence[str], given: Sequence[str], expected: set[str]) -> None:
    """Such as 7 for 007, or b for B, which are other labels."""

    def normalise(label: str) -> str:
        return plain(label).casefold().lstrip("0")

    near = {normalise(label): label for label in expected} if unseen else {}
    if label := next((label for label in unseen if normalise(label) in near), None):
        warn(f"The answer '{label}' is not the target '{near[normalise(label)]}': labels are compared as typed.")
    elif len(unseen) == len(given):
        warn(f"No answer is any of the targets' labels: one answer is '{given[0]}', and one target '{min(expected)}'.")
