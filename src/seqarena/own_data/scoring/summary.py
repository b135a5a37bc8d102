"""From each row's totals to a result: values, intervals, groups and differences."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import pairwise

import numpy as np
from jaxtyping import Int64
from numpy import ndarray

from seqarena.api.documents import Document
from seqarena.metrics.base import Rows
from seqarena.metrics.bootstrap import estimate_metric, paired_test
from seqarena.metrics.catalog import METRICS
from seqarena.own_data.options import ScoreOptions
from seqarena.own_data.scoring.prediction_file import PredictionFile
from seqarena.own_data.tables.cells.labels import Labels
from seqarena.utils.errors import InputError
from seqarena.utils.natural_order import as_number, in_natural_order

MAX_GROUPS = 200
_RANGES = 10


def summarise(metrics: Sequence[str], rows: Rows, rival: Rows | None = None) -> Document:
    """A metric that is undefined on these rows is left out."""
    first = METRICS[metrics[0]]
    size = len(rows[first.reads[0]])
    count = int(rows[first.count_key].sum()) if first.count_key in rows and first.needs != "values" else size
    estimates = {name: pair for name in metrics if math.isfinite((pair := estimate_metric(METRICS[name], rows))[0])}
    document: Document = {
        "count": count,
        "rows": size,
        "metrics": {name: value for name, (value, _) in estimates.items()},
        "intervals": {name: list(interval) for name, (_, interval) in estimates.items() if interval},
    }
    if rival is not None:
        differences = {name: paired_test(METRICS[name], rows, rival) for name in estimates}
        document["comparison"] = {name: asdict(d) for name, d in differences.items() if math.isfinite(d.difference)}
    return document


class Grouping:
    """By a column's labels, or by ranges where it has many numbers."""

    def __init__(self, file: PredictionFile, name: str, options: ScoreOptions) -> None:
        self.file, self.name, self.column, self.options = file, name, file.table.named(name, "--by"), options
        self.labels = Labels(options.spellings == "same")
        file.select("group", self.labels.reader(self.column))

    def _groups(self, rows: Int64[ndarray, " row"] | None) -> Iterator[tuple[str, Int64[ndarray, " member"]]]:
        column, names = self.file.labels("group", self.labels), self.labels.names
        if column.size != 1:
            raise self.file.problem(int(column.sizes.argmax()), "group", "holds a list", "Group by another column.")
        codes = column.values if rows is None else column.values[rows]
        if len(names) <= MAX_GROUPS:
            self.options.require_one_spelling(names, f"values of '{self.column}'", self.file.path)
            for name in in_natural_order(names):
                yield name, np.flatnonzero(codes == self.labels.codes[name])
            return
        if None in (numbers := list(map(as_number, names))):
            raise InputError(
                f"'{self.column}' has {len(names):,} different labels, and --by takes up to {MAX_GROUPS} that are "
                "not numbers. Group by another column."
            )
        values = np.array(numbers)[codes]
        edges = np.unique(np.quantile(values, np.arange(_RANGES) / _RANGES, method="lower"))
        for low, high in pairwise([*edges, np.inf]):
            members = np.flatnonzero((values >= low) & (values < high))
            yield f"{low:.10g}..{values[members].max():.10g}", members

    def summarise(
        self, metrics: Sequence[str], rows: Rows, rival: Rows | None, file_rows: Int64[ndarray, " row"] | None = None
    ) -> dict[str, Document]:
        """`file_rows` are the file's rows that `rows` stand for, if not all in order."""

        def part(whole: Rows, members: Int64[ndarray, " member"]) -> Rows:
            return {key: values[members] for key, values in whole.items()}

        return {
            f"{self.name}={name}": summarise(metrics, part(rows, members), rival and part(rival, members))
            for name, members in self._groups(file_rows)
            if len(members)
        }
