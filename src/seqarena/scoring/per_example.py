"""One file's predictions against the targets, row by row."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from numpy import ndarray

from seqarena.datasets.tabular.cells.column import Column
from seqarena.datasets.tabular.cells.labels import as_number
from seqarena.datasets.tabular.cells.numbers import holds_lists, numbers
from seqarena.metrics.base import Rows
from seqarena.metrics.catalog import METRICS
from seqarena.scoring import row_totals
from seqarena.scoring.files.columns import LABELS, find_sources, has_fractions
from seqarena.scoring.files.logit_shapes import ScoredTargets, score_against_targets
from seqarena.scoring.files.logits import Scores
from seqarena.scoring.files.prediction_file import PredictionFile
from seqarena.scoring.files.targets import TargetColumns
from seqarena.scoring.files.token_counts import tokens_of, want_tokens
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError

MAX_CLASSES = 2000
_ONE_EACH = {"true_label", "is_positive", "true_value"}


class Predictions:
    """Constructing it asks the sheets for the columns that the metrics need; `judge` follows once they are read."""

    def __init__(self, sheet: PredictionFile, truth: TargetColumns, taken: Sequence[str | None]) -> None:
        self.sheet, self.truth, self.request = sheet, truth, truth.request
        request, measures = self.request, [METRICS[name] for name in truth.request.metrics]
        self.needs = {measure.needs for measure in measures}
        self.wanted = {key for measure in measures for key in measure.reads}
        named = sheet.columns(request.prediction, "--prediction") if request.prediction else None
        plain, self.scores = find_sources(sheet.table, named, request.kind, [sheet.id, *taken])
        self.beside_answers = bool(plain and self.scores)
        either = plain or self.scores
        assert either is not None
        if sheet is truth.sheet and set(either.columns) & set(truth.columns):
            raise InputError(f"In {sheet.path}, the predictions and the targets are one column. Name another for each.")
        sheet.taken |= {column for source in (plain, self.scores) if source for column in source.columns}
        if "values" in self.needs:
            truth.want("values")
            truth.want("values", sheet, either.columns, "answer")
        if self.needs == {"values"}:
            self.scores = None
            return
        request.used.add("kind")
        if plain and not self.scores and not plain.kind:
            lists = len(plain.columns) > 1 or holds_lists(sheet.table, plain.columns[0])
            if "loss" in self.needs or (lists and (len(plain.columns) > 1 or has_fractions(sheet.table, plain))):
                plain, self.scores = None, plain
        self.answers = plain
        if not ("loss" in self.needs or "ranks" in self.needs or plain is None):
            self.scores = None
        if self.scores is not None:
            sheet.want("scores", numbers(self.scores.columns, lowest_is_finite=False))
            if "loss" in self.needs:
                want_tokens(sheet)
        elif "loss" in self.needs:
            raise InputError("Labels give no loss. Give probabilities, logits or log-probabilities, and their --kind.")
        if self.scores is not None and (truth.columns or self.needs - {"loss", "values"}):
            truth.want("labels")
        for need in ("labels", "ranks", "outputs", "symbols") if plain else ():
            if need in self.needs and not (need == "ranks" and self.scores):
                assert plain is not None
                truth.want("labels" if need == "ranks" else need)
                truth.want("labels" if need == "ranks" else need, sheet, plain.columns, "answer")

    def judge(self) -> Rows:
        known: Rows = {}
        if "answer values" in self.sheet:
            y_true = self.truth.sheet["target values"]
            known |= row_totals.of_values(y_true, self._alike("answer values", y_true).values, self.wanted)
        if "answer symbols" in self.sheet:
            known |= row_totals.of_symbols(self.truth.sheet["target symbols"], self.sheet["answer symbols"])
        if "answer outputs" in self.sheet:
            known["exact_match"] = self.truth.sheet["target outputs"].values == self.sheet["answer outputs"].values
        if self.scores is not None:
            scores = Scores(self.sheet, self.scores)
            known |= self._from_scores(
                scores, score_against_targets(scores, self.truth, "loss" in self.needs, self.beside_answers)
            )
        if "answer labels" in self.sheet:
            known |= self._from_labels()
        for name in self.request.metrics:
            if (first := METRICS[name].reads[0]) not in known:
                raise InputError(f"{self.sheet.path} cannot give {name}, which needs {_what(first)}.")
        return known

    def _alike(self, name: str, y_true: Column, y_pred: Column | None = None) -> Column:
        y_pred = self.sheet[name] if y_pred is None else y_pred
        if (differs := y_pred.sizes != y_true.sizes).any():
            row = int(differs.argmax())
            cause = f"holds {y_pred.sizes[row]:,} values, and its target {y_true.sizes[row]:,}"
            raise self.sheet.problem(row, name, cause, "Give one for each, or say with --kind what they are.")
        if y_pred.width and y_true.width and y_pred.width != y_true.width:
            raise self.sheet.problem(0, name, "has another shape than its target", "Give both the same axes.")
        return y_pred

    def _from_scores(self, scores: Scores, found: ScoredTargets) -> Rows:
        known: Rows = {}
        if "loss" in self.needs and found.loss is not None:
            if (infinite := ~np.isfinite(found.loss.values)).any():
                raise scores.impossible(found.loss.row_of(int(infinite.argmax())))
            known |= row_totals.of_loss(found.loss)
            if found.y_true is None and found.loss.lengths is None:
                known |= tokens_of(scores)
        if found.y_true is not None and found.y_pred is not None:
            if "ranks" in self.needs and found.outputs is not None:
                known |= row_totals.of_ranks(found.y_true, found.outputs)
            if self.answers is None:
                # Numbered as labels are, since a paired test mixes these with another file's.
                codes = self.truth.labels.codes
                own = np.array([codes.setdefault(name, len(codes)) for name in found.classes], np.int32)
                known |= self._labelled(Column(own[found.y_true.values], found.y_true.lengths), own[found.y_pred])
                if self.needs & {"outputs", "symbols"}:
                    known |= row_totals.of_symbols(found.y_true, Column(found.y_pred, found.y_true.lengths))
        return known

    def _from_labels(self) -> Rows:
        y_true, y_pred = self.truth.y_true, self.truth.coded(self.sheet, "answer labels")
        expected, given = set(self.truth.names_in(y_true.values)), self.truth.names_in(y_pred.values)
        strays = [label for label in given if label not in expected]
        told = self.answers is not None and self.answers.kind == LABELS
        fractions = [label for label in strays if (as_number(label) or 0) % 1]
        if fractions and not told and not any((as_number(label) or 0) % 1 for label in expected):
            row = y_pred.row_of(int((y_pred.values == self.truth.labels.codes[fractions[0]]).argmax()))
            fix = "If these are probabilities or logits, say which with --kind; if they are labels, give --kind labels."
            raise self.sheet.problem(row, "answer labels", "holds {cell}, which is not one of the targets' labels", fix)
        if not told and strays and y_true.values.shape == y_pred.values.shape:
            self._require_same_labels(y_true, y_pred, expected, given)
        _warn_of_spellings(strays, given, expected)
        if not told and "labels" in self.needs and self._is_one_hot(y_true) and self._is_one_hot(y_pred):
            cause = "holds lists with a single 1, which may be one label each, or a label for each position"
            raise self.sheet.problem(0, "answer labels", cause, "Say which, with --kind logits or --kind labels.")
        if y_true.size != 1 or y_pred.size == 1:
            return self._labelled(y_true, self._alike("answer labels", y_true, y_pred).values)
        if not told and all(as_number(label) is not None for label in given):
            cause = "holds a list of whole numbers, which may be labels from the likeliest down, or scores"
            raise self.sheet.problem(0, "answer labels", cause, "Say which, with --kind labels or --kind logits.")
        ranks = np.arange(len(y_pred.values)) - np.repeat(y_pred.starts, y_pred.sizes)
        top5 = y_pred.sums((y_pred.values == np.repeat(y_true.values, y_pred.sizes)) & (ranks < 5)) > 0
        return self._labelled(y_true, y_pred.values[y_pred.starts]) | {"in_top5": top5}

    def _require_same_labels(self, y_true: Column, y_pred: Column, expected: set[str], given: Sequence[str]) -> None:
        """Answers that are spelt or numbered in another way would all count as wrong."""
        values = np.array([np.nan if (n := as_number(name)) is None else n for name in self.truth.labels.names])
        ours, theirs, right = values[y_true.values], values[y_pred.values], (y_true.values == y_pred.values).sum()
        if {ours.min(), theirs.min()} == {0, 1} and (ours - ours.min() == theirs - theirs.min()).sum() > right:
            cause = f"the answers seem to count from {theirs.min():.0f}, and the targets from {ours.min():.0f}"
        elif expected.isdisjoint(given) and len(given) > 1:
            cause = f"no answer is any of the targets' labels: one is '{given[0]}', and one target '{min(expected)}'"
        else:
            return
        raise InputError(
            f"In {self.sheet.path}, {cause}. Write both alike, or give --kind labels to compare them as they are."
        )

    def _is_one_hot(self, column: Column) -> bool:
        if (column.size or 1) == 1 or set(self.truth.names_in(column.values)) != {"0", "1"}:
            return False
        return bool((column.sums(column.values == self.truth.labels.codes["1"]) == 1).all())

    def _labelled(self, y_true: Column, y_pred: Int[ndarray, " value"]) -> Rows:
        known, names = row_totals.of_labels(y_true, y_pred), self.truth.labels.names
        if "true_label" in self.wanted and len(names) > MAX_CLASSES:
            raise InputError(f"There are {len(names):,} labels; matthews and macro_f1 take up to {MAX_CLASSES:,}.")
        if "is_positive" in self.wanted and y_true.size == 1:
            used = np.union1d(*(np.flatnonzero(np.bincount(side)) for side in (y_true.values, y_pred)))
            among = [names[code] for code in used.tolist()]
            if (positive := self.truth.positive(among)) is None:
                raise InputError(
                    f"f1 is of one label against the rest, and there are {len(among):,} labels. "
                    "Name one with --positive, or use macro_f1."
                )
            code = names.index(positive) if positive in names else -1
            known |= {"is_positive": y_true.values == code, "predicted_positive": y_pred == code}
        return known


def _what(key: str) -> str:
    if key == "in_top5":
        return "a score for each class, or a list of labels from the likeliest down"
    if key in _ONE_EACH:
        return "one target in each row, and the model's answer to it"
    return "the model's answers: a column of labels, or a score for each class"


def _warn_of_spellings(strays: Sequence[str], given: Sequence[str], expected: set[str]) -> None:
    def loosely(label: str) -> str:
        return label.casefold().lstrip("0")

    near = {loosely(label): label for label in expected} if strays else {}
    if label := next((label for label in strays if loosely(label) in near), None):
        warn(f"The answer '{label}' is not the target '{near[loosely(label)]}': labels are compared as typed.")
    elif len(strays) == len(given):
        warn(f"No answer is any of the targets' labels: one answer is '{given[0]}', and one target '{min(expected)}'.")
