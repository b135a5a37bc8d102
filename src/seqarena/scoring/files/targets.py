"""The targets that a file of predictions is scored against."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Int
from numpy import ndarray

from seqarena.datasets.tabular import column_names
from seqarena.datasets.tabular.cells.column import Column
from seqarena.datasets.tabular.cells.labels import Labels, in_natural_order, keys, label_of
from seqarena.datasets.tabular.cells.numbers import Unusable, numbers
from seqarena.datasets.tabular.table import key_of, listed
from seqarena.scoring.config import ScoreConfig
from seqarena.scoring.files.columns import PredictionColumns
from seqarena.scoring.files.prediction_file import PredictionFile
from seqarena.utils.errors import InputError, unknown_name

_YES_AND_NO = {"1": ("0", "-1"), "true": ("false",), "yes": ("no",), "positive": ("negative",), "pos": ("neg",)}
_AS_DIGITS = {"false": "0", "true": "1"}
_PADDING = "-100"


def target_columns(sheet: PredictionFile, request: ScoreConfig, alone: bool) -> list[str]:
    """`alone` says that the file holds nothing but targets."""
    if request.target:
        return sheet.columns(request.target, "--target")
    taken = sheet.columns(request.prediction, "--prediction") if request.prediction and not alone else []
    if column := sheet.table.find(column_names.TARGET, "--target", taken):
        return [column]
    others = [column for column in sheet.table.columns if column != sheet.id]
    return others if alone and len(others) == 1 else []


def typed_label(text: str, option: str) -> str:
    try:
        return label_of(text)
    except Unusable:
        raise InputError(f"{option} cannot hold '{text}'. Give labels as the file spells them.") from None


class TargetColumns:
    def __init__(self, sheet: PredictionFile, columns: list[str], request: ScoreConfig) -> None:
        self.sheet, self.columns, self.request = sheet, columns, request
        self.labels, self.symbols = Labels(), Labels()
        sheet.taken |= set(columns)

    def want(
        self, form: str, sheet: PredictionFile | None = None, columns: Sequence[str] = (), name: str = "target"
    ) -> None:
        """Have the targets, or another column, read as values, labels, outputs or symbols."""
        sheet, columns = sheet or self.sheet, columns or self.columns
        if not columns:
            raise InputError(
                f"{sheet.path} has no column of targets among: {listed(sheet.table.columns)}. Call one 'target', "
                "name it with --target, or give a second file with --targets."
            )
        if form != "values" and len(columns) > 1:
            raise InputError(f"In {sheet.path}, labels cannot fill several columns ({listed(columns)}). Name one.")
        readers = {
            "values": numbers(columns),
            "labels": self.labels.reader(columns[0]),
            "outputs": keys(columns[0]),
            "symbols": self.symbols.reader(columns[0], symbols=True),
        }
        sheet.want(f"{name} {form}", readers[form])

    @cached_property
    def _same(self) -> Int[ndarray, " code"] | None:
        """Where true and false meet 1 and 0, and nothing else, they are the same two labels."""
        spelt = self.labels.names
        if set(spelt) <= {*_AS_DIGITS, "0", "1"} and set(spelt) & set(_AS_DIGITS) and set(spelt) & {"0", "1"}:
            return np.array([self.labels.code(_AS_DIGITS.get(name, name)) for name in spelt], np.int32)
        return None

    def coded(self, sheet: PredictionFile, name: str) -> Column:
        column = sheet.labels(name, self.labels)
        return column if self._same is None else Column(self._same[column.values], column.lengths)

    @cached_property
    def y_true(self) -> Column:
        y_true = self.coded(self.sheet, "target labels")
        if _PADDING in (present := self.names_in(y_true.values)) and sum(name[0] == "-" for name in present) == 1:
            row = y_true.row_of(int((y_true.values == self.labels.codes[_PADDING]).argmax()))
            cause = f"holds {_PADDING}, which marks padding in PyTorch and would be scored as a label"
            raise self.sheet.problem(row, "target labels", cause, "Leave those positions out on both sides.")
        return y_true

    def names_in(self, codes: Int[ndarray, " value"]) -> list[str]:
        spelt = self.labels.names
        return [spelt[code] for code in np.flatnonzero(np.bincount(codes)).tolist()]

    def positive(self, among: Collection[str]) -> str | None:
        """The label that counts as yes; None if there are more than two and the user named none."""
        if self.request.positive is not None:
            self.request.used.add("positive")
            if (label := typed_label(self.request.positive, "--positive")) not in among:
                raise unknown_name("label for --positive", label, in_natural_order(list(among))[:20])
            return label
        if len(among) > 2:
            return None
        for yes, noes in _YES_AND_NO.items():
            if any({label.lower() for label in among} <= {yes, no} for no in noes):
                return next((label for label in among if label.lower() == yes), yes)
        raise InputError(
            f"In {self.sheet.path}, the labels are {listed(in_natural_order(list(among)))}, and either could be the "
            "positive one. Name it with --positive."
        )

    def class_names(self, count: int, source: PredictionColumns) -> list[str] | None:
        """The label of each of `count` scores, or None if nothing says which is which."""
        present, headers = self.names_in(self.y_true.values), source.classes
        if self.request.classes is not None:
            self.request.used.add("classes")
            if len(self.request.classes) != count:
                raise InputError(f"--classes names {len(self.request.classes)} labels for {count:,} scores. Name each.")
            return [typed_label(name, "--classes") for name in self.request.classes]
        by_key = {key_of(name): name for name in present}
        if headers and len(by_key) == len(present) and by_key.keys() <= set(headers):
            return [by_key.get(header, header) for header in headers]
        if (numbered := source.numbers if headers else list(map(str, range(count)))) is None:
            return [by_key.get(header, header) for header in headers or ()] if len(by_key) == len(present) else None
        if count == 2 and set(present) <= set(_AS_DIGITS):
            return [list(_AS_DIGITS)[int(number)] for number in numbered]
        return numbered if 2 * len(set(present) & set(numbered)) >= len(present) else None

    def as_classes(self, count: int, source: PredictionColumns) -> tuple[Column, list[str]]:
        """The targets as places among the scores, and those places' labels."""
        classes = self.class_names(count, source) or []
        places = {name: place for place, name in enumerate(classes)}
        found = np.array([places.get(name, -1) for name in self.labels.names], np.int32)[self.y_true.values]
        if (found < 0).any():
            cause = f"holds {{cell}}, which is not one of the {count:,} classes that have scores"
            fix = "Number the classes from 0, or give their labels in order with --classes."
            raise self.sheet.problem(self.y_true.row_of(int(found.argmin())), "target labels", cause, fix)
        return Column(found, self.y_true.lengths), classes
