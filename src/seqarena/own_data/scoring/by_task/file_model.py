"""A file's predictions, as a model that is evaluated on a task's batches."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from jaxtyping import Int64, Shaped
from numpy import ndarray

from seqarena.core.signature import Bits, Classes, Vectors
from seqarena.metrics.regression import in_model_units
from seqarena.own_data.export.eval_split import EvalBatch, EvalSplit
from seqarena.own_data.options import LOG_PROBS, LOGITS, LOSSES, PROBABILITIES, ScoreOptions
from seqarena.own_data.scoring.columns import find_prediction_columns, has_fractions
from seqarena.own_data.scoring.logits import PerTargetOutputs, Scores
from seqarena.own_data.scoring.prediction_file import PredictionFile
from seqarena.own_data.tables import column_names
from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.cells.labels import Labels, hashed
from seqarena.own_data.tables.cells.numbers import holds_lists, numbers
from seqarena.own_data.tables.cells.spellings import plain
from seqarena.own_data.tables.table import key_of, listed
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError

FileRows = Int64[ndarray, " example"]
SAME_SETTINGS = (
    "Give the --preset, --set, --split and --limit with which the examples were exported or the run was made."
)


class FileModel:
    def __init__(self, file: PredictionFile, eval_split: EvalSplit, options: ScoreOptions) -> None:
        self.file, self.eval_split, self.targets = file, eval_split, eval_split.task.signature.targets
        table = file.table
        named = table.all_named(options.prediction, "--prediction")
        taken = [file.id, *(column for column, key in table.keys.items() if key in column_names.TARGET and not named)]
        predicted, self._source = find_prediction_columns(table, named, options.kind, taken)
        self._labels, self._options = Labels(), options
        if isinstance(self.targets, Vectors):
            if predicted is None or predicted.kind:
                raise InputError("This task's targets are real numbers. Give them as 'prediction', without --kind.")
            file.select("predictions", numbers(predicted.columns))
            self._source = None
            return
        options.used.add("kind")
        unknown = None if self._source or not predicted or predicted.kind else predicted
        if unknown and (isinstance(self.targets, Bits) or len(unknown.columns) > 1 or has_fractions(table, unknown)):
            predicted, self._source = None, unknown
        if predicted and not isinstance(self.targets, Bits):
            column, first = predicted.columns[0], table.sample(predicted.columns[0])[0]
            spaced = isinstance(first, str) and "[" not in first and holds_lists(table, column)
            file.select("predictions", self._labels.reader(column, symbols=spaced and not eval_split.names_labels))
        if self._source:
            file.select("scores", numbers(self._source.columns, lowest_is_finite=False))

    def load(self) -> None:
        file = self.file
        file.load()
        self._unused, self._next = np.ones(file.size, bool), 0
        self.scores = Scores(file, self._source) if self._source else None
        self._predictions = self._read_predictions() if "predictions" in file else None
        if file.id:
            self._order = np.argsort(file["id"].values)
            self._keys = file["id"].values[self._order]
        else:
            warn(f"{file.path.name} has no ids, so its rows are taken to be in the order in which they are exported.")

    def _read_predictions(self) -> Column:
        if isinstance(self.targets, Vectors):
            return self.file["predictions"]
        column, classes = self.file.labels("predictions", self._labels), self.eval_split.classes
        index_of = {name: place for place, name in enumerate(classes)}
        if not self.eval_split.names_labels:
            index_of |= {str(place): place for place in range(self.targets.size)}
        index_of |= self._other_spellings(index_of)
        indices = np.array([index_of.get(name, -1) for name in self._labels.names])[column.values]
        if indices.min() < 0:
            row = column.row_of(int(indices.argmin()))
            fix = "Answer in the terms of the exported targets, or say with --kind what these numbers are."
            raise self.file.problem(row, "predictions", "holds {cell}, which is not a label of this task", fix)
        return Column(indices, column.lengths)

    def _other_spellings(self, index_of: Mapping[str, int]) -> dict[str, int]:
        """The answers that stand for a label in another spelling. The task itself says which of its labels differ."""
        alike = Counter(map(plain, index_of))
        labels = {plain(label): label for label in index_of if alike[plain(label)] == 1}
        others = (name for name in self._labels.names if name not in index_of)
        near = {name: labels[key] for name in others if (key := plain(name)) in labels}
        self._options.require_one_spelling([*near.values(), *near], "labels", self.file.path)
        return {name: index_of[label] for name, label in near.items() if self._options.spellings == "same"}

    def find(self, ids: list[str], order: Int64[ndarray, " example"]) -> FileRows:
        """Each example's row, or −1. `order` holds their numbers in the data."""
        if not self.file.id:
            if (np.diff(order) < 0).any():
                raise InputError(
                    f"{self.file.path} has no ids, and this task's examples are exported in another order than that "
                    "of its data. Add a column 'id', copied from `seqarena export`."
                )
            rows = self._next + np.arange(len(ids))
            self._next += len(ids)
            return np.where(rows < self.file.size, rows, -1)
        keys = hashed(ids)
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[places] == keys, self._order[places], -1)

    def require_none_left(self) -> None:
        if self._unused.any():
            row, name = int(self._unused.argmax()), next(n for n in ("id", "predictions", "scores") if n in self.file)
            cause = f"{'is {cell}, which matches' if self.file.id else 'is for'} no example of this task"
            raise self.file.problem(row, name, f"{cause} ({self._unused.sum():,} such rows)", SAME_SETTINGS)

    def _take(self, name: str, column: Column, rows: FileRows, sizes: Int64[ndarray, " example"]) -> Column:
        part = column.take(rows)
        if (differs := part.sizes != sizes).any():
            place = int(differs.argmax())
            cause = f"holds {part.sizes[place]:,} values where {sizes[place]:,} were expected"
            fix = (
                "Give one answer for each exported target, or a score for each class with --kind. "
                "If arrays are padded, copy target_length into the file."
            )
            raise self.file.problem(int(rows[place]), name, cause, fix)
        return part

    def predict(self, part: EvalBatch, rows: FileRows) -> PerTargetOutputs:
        self._unused[rows] = False
        batch, size = part.batch, self.targets.size
        if isinstance(self.targets, Vectors):
            assert self._predictions is not None
            values = self._take("predictions", self._predictions, rows, part.sizes * size).values.astype(np.float64)
            predictions = in_model_units(batch, values.reshape(-1, size))
            with np.errstate(over="ignore"):
                return PerTargetOutputs(np.nanmean(np.square(predictions - batch.targets), axis=1), predictions)
        output = self._from_scores(self.scores, part, rows) if self.scores else PerTargetOutputs(None)
        if self._predictions is None:
            return output
        return replace(output, predictions=self._take("predictions", self._predictions, rows, part.sizes).values)

    def _from_scores(self, scores: Scores, part: EvalBatch, rows: FileRows) -> PerTargetOutputs:
        y_true, size = part.batch.targets, self.targets.size
        if scores.column.sizes[rows[0]] != part.sizes[0]:
            taken = self._take("scores", scores.column, rows, part.sizes * size)
            if isinstance(self.targets, Bits):
                if taken.width not in (None, size):
                    fix = f"Put the {size} on the last axis."
                    raise scores.problem(int(rows[0]), f"holds lists of {taken.width}", fix)
                return PerTargetOutputs(*scores.binary(taken, y_true > 0, f"{size:,} yes-or-no answers"))
            output = scores.multiclass(Column(self._in_class_order(scores, taken)), y_true, size, with_loss=True)
            if output.loss is None:
                raise scores.ambiguous_kind(LOGITS, PROBABILITIES)
            return output
        taken = self._take("scores", scores.column, rows, part.sizes)
        if scores.kind == PROBABILITIES and self._predictions is not None and not scores.source.kind_given:
            raise scores.ambiguous_probability()
        if isinstance(self.targets, Classes) and size == 2 and scores.kind not in (LOG_PROBS, LOSSES):
            other, positive = self.eval_split.classes or ("0", "1")
            others = [other] if self.eval_split.names_labels else [other, "0"]
            scores.require_named_after(positive, others, f"Give the score of {positive}, or a column for each label.")
            loss, bits = scores.binary(taken, y_true[:, None] > 0, f"the label {positive}")
            return PerTargetOutputs(loss, bits[:, 0].astype(np.int64))
        return PerTargetOutputs(scores.target_losses(taken))

    def _in_class_order(self, scores: Scores, taken: Column) -> Shaped[ndarray, " value"]:
        """Columns that are named after the classes may stand in any order."""
        headers, keys = scores.source.classes or [], [key_of(name) for name in self.eval_split.classes]
        if not headers:
            return taken.values
        if sorted(headers) == sorted(set(keys)) and len(headers) == len(keys):
            order = np.array([headers.index(key) for key in keys])
        elif numbered := scores.source.numbers:
            order = np.argsort(list(map(int, numbered)))
        else:
            by_name = f", or name them after: {listed(keys)}" if keys else ""
            fix = f"Number the columns from 0, as in logit_0{by_name}."
            raise scores.problem(0, "and the columns beside it are not named after the classes", fix)
        return taken.values.reshape(-1, len(order))[:, order].ravel()
