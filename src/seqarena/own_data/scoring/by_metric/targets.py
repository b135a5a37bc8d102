"""The targets that a file of predictions is scored against."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Int
from numpy import ndarray

from seqarena.own_data.options import ScoreOptions
from seqarena.own_data.scoring.columns import PredictionColumns
from seqarena.own_data.scoring.prediction_file import PredictionFile
from seqarena.own_data.tables import column_names
from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.cells.labels import Labels, keys, label_of
from seqarena.own_data.tables.cells.numbers import numbers
from seqarena.own_data.tables.table import Unusable, key_of, listed
from seqarena.utils.errors import InputError, unknown_name
from seqarena.utils.natural_order import in_natural_order

_NEGATIVES_OF = {"1": ("0", "-1"), "true": ("false",), "yes": ("no",), "positive": ("negative",), "pos": ("neg",)}
_AS_DIGITS = {"false": "0", "true": "1"}
_PADDING = "-100"


def target_columns(file: PredictionFile, options: ScoreOptions, alone: bool) -> list[str]:
    """`alone` says that the file holds nothing but targets."""
    if options.target:
        return file.table.all_named(options.target, "--target")
    taken = file.table.all_named(options.prediction, "--prediction") if not alone else []
    if column := file.table.find(column_names.TARGET, "--target", taken):
        return [column]
    others = [column for column in file.table.columns if column != file.id]
    return others if alone and len(others) == 1 else []


class TargetColumns:
    def __init__(self, file: PredictionFile, columns: list[str], options: ScoreOptions) -> None:
        self.file, self.columns, self.options = file, columns, options
        self.labels, self.symbols = Labels(options.spellings == "same"), Labels()
        file.taken |= set(columns)

    def require_apart(self, file: PredictionFile, predicted: Sequence[str]) -> None:
        if file is self.file and set(predicted) & set(self.columns):
            raise InputError(f"In {file.path}, the predictions and the targets are one column. Name another for each.")

    def select(
        self, form: str, file: PredictionFile | None = None, columns: Sequence[str] = (), name: str = "target"
    ) -> None:
        """Select the targets, or another column, to be read as values, labels, outputs or symbols."""
        file, columns = file or self.file, columns or self.columns
        if not columns:
            raise InputError(
                f"{file.path} has no column of targets among: {listed(file.table.columns)}. Call one 'target', "
                "name it with --target, or give a second file with --targets."
            )
        if form != "values" and len(columns) > 1:
            raise InputError(f"In {file.path}, labels cannot fill several columns ({listed(columns)}). Name one.")
        readers = {
            "values": numbers(columns),
            "labels": self.labels.reader(columns[0]),
            "outputs": keys(columns[0]),
            "symbols": self.symbols.reader(columns[0], symbols=True),
        }
        file.select(f"{name} {form}", readers[form])

    @cached_property
    def _boolean_codes(self) -> Int[ndarray, " code"] | None:
        """Where true and false meet 1 and 0, and nothing else, they are the same two labels."""
        names = self.labels.names
        if set(names) <= {*_AS_DIGITS, "0", "1"} and set(names) & set(_AS_DIGITS) and set(names) & {"0", "1"}:
            return np.array([self.labels.code(_AS_DIGITS.get(name, name)) for name in names], np.int32)
        return None

    def label_codes(self, file: PredictionFile, name: str) -> Column:
        column = file.labels(name, self.labels)
        return column if self._boolean_codes is None else Column(self._boolean_codes[column.values], column.lengths)

    @cached_property
    def y_true(self) -> Column:
        y_true = self.label_codes(self.file, "target labels")
        if _PADDING in (present := self.labels_in(y_true.values)) and sum(name[0] == "-" for name in present) == 1:
            row = y_true.row_of(int((y_true.values == self.labels.codes[_PADDING]).argmax()))
            cause = f"holds {_PADDING}, which marks padding in PyTorch and would be scored as a label"
            raise self.file.problem(row, "target labels", cause, "Leave those positions out on both sides.")
        return y_true

    def labels_in(self, codes: Int[ndarray, " value"]) -> list[str]:
        names = self.labels.names
        return [names[code] for code in np.flatnonzero(np.bincount(codes)).tolist()]

    def require_one_spelling(self, file: PredictionFile, names: Iterable[str]) -> None:
        """Called where labels are compared. The tokens of a text that is scored by its losses may well differ so."""
        self.options.require_one_spelling(names, "labels", file.path)

    def _label(self, text: str, option: str) -> str:
        try:
            return self.labels.spelling(label_of(text))
        except Unusable:
            raise InputError(f"{option} cannot hold '{text}'. Give labels as the file spells them.") from None

    def positive(self, among: Collection[str]) -> str | None:
        """The positive label; None if there are more than two and the user named none."""
        self.require_one_spelling(self.file, among)
        if self.options.positive is not None:
            self.options.used.add("positive")
            if (label := self._label(str(self.options.positive), "--positive")) not in among:
                raise unknown_name("label for --positive", label, in_natural_order(list(among))[:20])
            return label
        if len(among) > 2:
            return None
        for positive, negatives in _NEGATIVES_OF.items():
            if any({label.lower() for label in among} <= {positive, negative} for negative in negatives):
                return next((label for label in among if label.lower() == positive), positive)
        raise InputError(
            f"In {self.file.path}, the labels are {listed(in_natural_order(list(among)))}, and either could be the "
            "positive one. Name it with --positive."
        )

    def class_names(self, count: int, source: PredictionColumns) -> list[str] | None:
        """The label of each of `count` scores, or None if nothing says which is which."""
        present, headers = self.labels_in(self.y_true.values), source.classes
        if (given := self.options.class_names) is not None:
            self.options.used.add("classes")
            if len(given) != count:
                raise InputError(f"--classes names {len(given)} labels for {count:,} scores. Name each.")
            return [self._label(name, "--classes") for name in given]
        by_key = {key_of(name): name for name in present}
        if headers and len(by_key) == len(present) and by_key.keys() <= set(headers):
            return [by_key.get(header, header) for header in headers]
        if (numbered := source.numbers if headers else list(map(str, range(count)))) is None:
            return [by_key.get(header, header) for header in headers or ()] if len(by_key) == len(present) else None
        if count == 2 and set(present) <= set(_AS_DIGITS):
            return [list(_AS_DIGITS)[int(number)] for number in numbered]
        return numbered if 2 * len(set(present) & set(numbered)) >= len(present) else None

    def as_classes(self, count: int, source: PredictionColumns) -> tuple[Column, list[str]]:
        """The targets as indices into the scores, and the label at each index."""
        classes = self.class_names(count, source) or []
        present = self.labels_in(self.y_true.values)
        if not set(present) <= set(classes):  # with a score each, they are meant to differ
            self.require_one_spelling(self.file, [*classes, *present])
        index_of = {name: index for index, name in enumerate(classes)}
        indices = np.array([index_of.get(name, -1) for name in self.labels.names], np.int32)[self.y_true.values]
        if (indices < 0).any():
            cause = f"holds {{cell}}, which is not one of the {count:,} classes that have scores"
            fix = "Number the classes from 0, or give their labels in order with --classes."
            raise self.file.problem(self.y_true.row_of(int(indices.argmin())), "target labels", cause, fix)
        return Column(indices, self.y_true.lengths), classes
