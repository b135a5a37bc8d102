"""A file of predictions or targets: the columns read from it, and its rows matched to another's."""

import numpy as np
from jaxtyping import Int64
from numpy import ndarray

from seqarena.datasets.io.formats import MATLAB, TAGGED_WORDS, WORKBOOK, refuse_known_format
from seqarena.own_data.options import ScoreOptions, path_of
from seqarena.own_data.scoring.columns import is_prediction
from seqarena.own_data.scoring.joining import join
from seqarena.own_data.tables import column_names
from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.cells.labels import Labels, keys, refuse_missing
from seqarena.own_data.tables.open_table import SAVE_AS_TABLE, open_table
from seqarena.own_data.tables.table import ColumnReader, keys_in
from seqarena.study.options import Location
from seqarena.utils.errors import InputError


class PredictionFile:
    def __init__(self, location: Location, options: ScoreOptions) -> None:
        self.path = path = path_of(location)
        named = keys_in([options.prediction, options.target, options.by, options.series, options.id])
        header_keys = {*named, *column_names.ID, *column_names.TARGET}
        refuse_known_format(path, SAVE_AS_TABLE, allowed=(TAGGED_WORDS, WORKBOOK, MATLAB))
        self.table = open_table(path, lambda key: key in header_keys or is_prediction(key))
        self.id = self.table.named(options.id, "--id") if options.id else self.table.find(column_names.ID, "--id")
        self.order: Int64[ndarray, " row"] | None = None
        """Its row for each of the targets', where the two files differ in order."""
        self.readers: dict[str, ColumnReader] = {"id": keys(self.id)} if self.id else {}
        self._columns: dict[str, Column] = {}
        self.size = 0
        self.taken: set[str] = set()
        """The columns of predictions and targets, which never join two files."""

    def select(self, name: str, reader: ColumnReader) -> None:
        self.readers[name] = reader

    def load(self) -> None:
        self._columns = self.table.read(self.readers)
        self.size = len(next(iter(self._columns.values())))
        if self.id:
            ids = self._columns["id"].values
            ordered = np.sort(ids)
            if len(repeats := ordered[1:][ordered[1:] == ordered[:-1]]):
                first, again = np.flatnonzero(ids == ids[np.isin(ids, repeats).argmax()])[:2].tolist()
                fix = "Give each row an id of its own, or name another column with --id."
                raise self.table.repeated(again, first, self.id, fix)

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> Column:
        return self._columns[name]

    def problem(self, row: int, name: str, cause: str, fix: str) -> InputError:
        own = row if self.order is None else int(self.order[row])
        return self.table.problem(own, self.readers[name].columns[0], cause, fix)

    def labels(self, name: str, labels: Labels) -> Column:
        refuse_missing(self[name], labels.names, lambda row, *why: self.problem(row, name, *why))
        return self[name]

    def match(self, targets: "PredictionFile") -> None:
        """Put its rows in the order of theirs."""
        if not (self.id and targets.id):
            if self.size != targets.size:
                raise InputError(
                    f"{self.path} has {self.size:,} rows and {targets.path} has {targets.size:,}. Give one prediction "
                    "for each target, with an id column in both files."
                )
            self.order = join(self.table, targets.table, self.taken, targets.taken)
        elif not np.array_equal(self["id"].values, targets["id"].values):
            self.order = self._order(targets)
        self.reorder(self.order)

    def reorder(self, order: Int64[ndarray, " row"] | None) -> None:
        self.order = order
        self._columns.pop("id", None)  # they have served, and take room
        if order is not None:
            for name in self._columns:
                self._columns[name] = self._columns[name].take(order)

    def _order(self, targets: "PredictionFile") -> Int64[ndarray, " row"]:
        ours, theirs = self["id"].values, targets["id"].values
        order = np.empty(len(theirs), np.int64)
        if len(ours) == len(theirs):
            order[np.argsort(theirs)] = np.argsort(ours)
            if np.array_equal(ours[order], theirs):
                return order
        holder, lacker = (self, targets) if np.isin(theirs, ours).all() else (targets, self)
        unmatched = ~np.isin(holder["id"].values, lacker["id"].values)
        cause = f"is {{cell}}, which {lacker.path} lacks ({unmatched.sum():,} missing in all)"
        raise holder.problem(int(unmatched.argmax()), "id", cause, "Give both files the same ids, each once.")
