"""A file's predictions, as a model that answers a task's batches."""

from pathlib import Path

import numpy as np
from jaxtyping import Int64, Shaped
from numpy import ndarray

from seqarena.core.signature import Bits, Classes, Vectors
from seqarena.datasets.tabular import column_names
from seqarena.datasets.tabular.cells.column import Column
from seqarena.datasets.tabular.cells.labels import Labels, hashed
from seqarena.datasets.tabular.cells.numbers import holds_lists, numbers
from seqarena.datasets.tabular.table import key_of, listed
from seqarena.metrics.regression import in_model_units
from seqarena.scoring.config import ScoreConfig
from seqarena.scoring.files.columns import LOGARITHMS, LOGITS, LOSSES, PROBABILITIES, find_sources, has_fractions
from seqarena.scoring.files.logits import PerTargetOutputs, Scores
from seqarena.scoring.tasks.eval_split import EvalBatch, EvalSplit
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError

Places = Int64[ndarray, " example"]
SAME_SETTINGS = (
    "Give the --preset, --set, --split and --limit with which the examples were exported or the run was made."
)


class FileModel:
    def __init__(self, path: Path, eval_split: EvalSplit, request: ScoreConfig) -> None:
        self.sheet, self.eval_split, self.targets = request.sheet(path), eval_split, eval_split.task.signature.targets
        sheet, table = self.sheet, self.sheet.table
        named = sheet.columns(request.prediction, "--prediction") if request.prediction else None
        taken = [sheet.id, *(column for column, key in table.keys.items() if key in column_names.TARGET and not named)]
        plain, self._source = find_sources(table, named, request.kind, taken)
        self._labels = Labels()
        if isinstance(self.targets, Vectors):
            if plain is None or plain.kind:
                raise InputError("This task's targets are real numbers. Give them as 'prediction', without --kind.")
            sheet.want("answers", numbers(plain.columns))
            self._source = None
            return
        request.used.add("kind")
        unknown = None if self._source or not plain or plain.kind else plain
        if unknown and (isinstance(self.targets, Bits) or len(unknown.columns) > 1 or has_fractions(table, unknown)):
            plain, self._source = None, unknown
        if plain and not isinstance(self.targets, Bits):
            column, first = plain.columns[0], table.sample(plain.columns[0])[0]
            spaced = (
                isinstance(first, str)
                and "[" not in first
                and holds_lists(table, column)
                and not eval_split.names_labels
            )
            sheet.want("answers", self._labels.reader(column, symbols=spaced))
        if self._source:
            sheet.want("scores", numbers(self._source.columns, lowest_is_finite=False))

    def load(self) -> None:
        sheet = self.sheet
        sheet.load()
        self._unused, self._next = np.ones(sheet.size, bool), 0
        self.scores = Scores(sheet, self._source) if self._source else None
        self._answers = self._read_answers() if "answers" in sheet else None
        if sheet.id:
            self._order = np.argsort(sheet["id"].values)
            self._keys = sheet["id"].values[self._order]
        else:
            warn(f"{sheet.path.name} has no ids, so its rows are taken to be in the order in which they are exported.")

    def _read_answers(self) -> Column:
        if isinstance(self.targets, Vectors):
            return self.sheet["answers"]
        column, classes = self.sheet.labels("answers", self._labels), self.eval_split.classes
        known = {name: place for place, name in enumerate(classes)}
        if not self.eval_split.names_labels:
            known |= {str(place): place for place in range(self.targets.size)}
        found = np.array([known.get(name, -1) for name in self._labels.names])[column.values]
        if found.min() < 0:
            row = column.row_of(int(found.argmin()))
            fix = "Answer in the terms of the exported targets, or say with --kind what these numbers are."
            raise self.sheet.problem(row, "answers", "holds {cell}, which is not a label of this task", fix)
        return Column(found, column.lengths)

    def find(self, ids: list[str], order: Int64[ndarray, " example"]) -> Places:
        """Each example's row, or −1. `order` holds their numbers in the data."""
        if not self.sheet.id:
            if (np.diff(order) < 0).any():
                raise InputError(
                    f"{self.sheet.path} has no ids, and this task's examples are exported in another order than that "
                    "of its data. Add a column 'id', copied from `seqarena export`."
                )
            rows = self._next + np.arange(len(ids))
            self._next += len(ids)
            return np.where(rows < self.sheet.size, rows, -1)
        keys = hashed(ids)
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[places] == keys, self._order[places], -1)

    def require_none_left(self) -> None:
        if self._unused.any():
            row, name = int(self._unused.argmax()), next(n for n in ("id", "answers", "scores") if n in self.sheet)
            cause = f"{'is {cell}, which matches' if self.sheet.id else 'is for'} no example of this task"
            raise self.sheet.problem(row, name, f"{cause} ({self._unused.sum():,} such rows)", SAME_SETTINGS)

    def _taken(self, name: str, column: Column, rows: Places, sizes: Int64[ndarray, " example"]) -> Column:
        part = column.take(rows)
        if (differs := part.sizes != sizes).any():
            place = int(differs.argmax())
            cause = f"holds {part.sizes[place]:,} values where {sizes[place]:,} were expected"
            fix = (
                "Give one answer for each exported target, or a score for each class with --kind. "
                "If arrays are padded, copy target_length into the file."
            )
            raise self.sheet.problem(int(rows[place]), name, cause, fix)
        return part

    def judge(self, part: EvalBatch, rows: Places) -> PerTargetOutputs:
        self._unused[rows] = False
        batch, size = part.batch, self.targets.size
        if isinstance(self.targets, Vectors):
            assert self._answers is not None
            values = self._taken("answers", self._answers, rows, part.sizes * size).values.astype(np.float64)
            answers = in_model_units(batch, values.reshape(-1, size))
            with np.errstate(over="ignore"):
                return PerTargetOutputs(np.square(answers - batch.targets).mean(axis=1), answers)
        found = self._weigh(self.scores, part, rows) if self.scores else PerTargetOutputs(None)
        if self._answers is None:
            return found
        return PerTargetOutputs(
            found.loss, self._taken("answers", self._answers, rows, part.sizes).values, found.outputs
        )

    def _weigh(self, scores: Scores, part: EvalBatch, rows: Places) -> PerTargetOutputs:
        y_true, size = part.batch.targets, self.targets.size
        if scores.column.sizes[rows[0]] != part.sizes[0]:
            taken = self._taken("scores", scores.column, rows, part.sizes * size)
            if isinstance(self.targets, Bits):
                if taken.width not in (None, size):
                    raise scores.problem(
                        int(rows[0]), f"holds lists of {taken.width}", f"Put the {size} on the last axis."
                    )
                return scores.over_bits(taken, y_true > 0, f"{size:,} yes-or-no answers")
            found = scores.over_classes(Column(self._in_class_order(scores, taken)), y_true, size, with_loss=True)
            if found.loss is None:
                raise scores.unclear(LOGITS, PROBABILITIES)
            return found
        taken = self._taken("scores", scores.column, rows, part.sizes)
        if scores.kind == PROBABILITIES and self._answers is not None and not scores.source.told:
            raise scores.confusable()
        if isinstance(self.targets, Classes) and size == 2 and scores.kind not in (LOGARITHMS, LOSSES):
            found = scores.over_bits(taken, y_true[:, None] > 0, f"the label {(self.eval_split.classes or '01')[1]}")
            assert found.answers is not None
            return PerTargetOutputs(found.loss, found.answers[:, 0].astype(np.int64))
        return scores.of_targets(taken)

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
            fix = "Number the columns from 0, as in logit_0" + (
                f", or name them after: {listed(keys)}." if keys else "."
            )
            raise scores.problem(0, "and the columns beside it are not named after the classes", fix)
        return taken.values.reshape(-1, len(order))[:, order].ravel()
