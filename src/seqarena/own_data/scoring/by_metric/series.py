"""What the series of a file of forecasts decide: which rows are alike, and the scale of MASE."""

import numpy as np
from jaxtyping import Float64, Int64
from numpy import ndarray

from seqarena.metrics.base import Rows
from seqarena.metrics.bootstrap import MAX_BLOCKS
from seqarena.own_data.options import ScoreOptions
from seqarena.own_data.scoring.by_metric.targets import target_columns
from seqarena.own_data.scoring.prediction_file import PredictionFile
from seqarena.own_data.tables import column_names
from seqarena.own_data.tables.cells.labels import Labels
from seqarena.own_data.tables.cells.numbers import numbers
from seqarena.own_data.tables.cells.times import read_time
from seqarena.own_data.tables.table import listed
from seqarena.study.options import Location
from seqarena.utils.console import note
from seqarena.utils.errors import InputError

_KEYS = ("series_id", "unique_id", "item_id", "series")
_ENOUGH = 10  # series, to estimate an error from


class SeriesOfRows:
    """Constructing it selects the column that names them, if the file has one."""

    def __init__(self, file: PredictionFile, options: ScoreOptions) -> None:
        self.file, self.options, self.labels = file, options, Labels(options.spellings == "same")
        usual = next((column for key in _KEYS for column, own in file.table.keys.items() if own == key), None)
        self.column = file.table.named(options.series, "--series") if options.series else usual
        if self.column:
            file.select("series", self.labels.reader(self.column))

    @property
    def _codes(self) -> Int64[ndarray, " row"]:
        if self.column and self.file["series"].size != 1:
            raise self.file.problem(0, "series", "holds a list", "Name another column with --series.")
        return self.file["series"].values.astype(np.int64) if self.column else np.zeros(self.file.size, np.int64)

    def _require_one_spelling(self, file: PredictionFile) -> None:
        self.options.require_one_spelling(self.labels.names, f"values of '{self.column}'", file.path)

    def units(self) -> Rows:
        """The errors of one series are alike, so intervals and tests take it whole."""
        self._require_one_spelling(self.file)
        count = len(self.labels.names)
        if not 0 < count < self.file.size:
            return {}
        if count < _ENOUGH:
            note(f"'{self.column}' names too few series to resample, so intervals and tests may be too sure.")
            return {}
        note(f"Intervals and tests keep the rows of each of the {count:,} series in '{self.column}' together.")
        ranks = np.argsort(np.argsort(self.labels.names))  # whatever the order of the rows
        return {"unit": ranks[self._codes] % MAX_BLOCKS}

    def scales(self, path: Location) -> Float64[ndarray, " row"]:
        """The mean absolute change of each row's series in its history, over one season."""
        names, lag = self.labels.names or [""], self.options.season or 1
        values, codes = self._history(PredictionFile(path, self.options))
        within = codes[lag:] == codes[:-lag]
        changes, owners = np.abs(values[lag:] - values[:-lag])[within], codes[lag:][within]
        totals, counts = (np.bincount(owners, each, len(names))[: len(names)] for each in (changes, None))
        if not totals.all():
            which = f" of the series '{names[int(totals.argmin())]}'" * bool(self.column)
            cause = "never changes" if counts[totals.argmin()] else f"has fewer than {lag + 1:,} steps"
            raise InputError(f"In {path}, the history{which} {cause}, so mase has no scale. Give more of it.")
        return (totals / counts)[self._codes]

    def _history(self, file: PredictionFile) -> tuple[Float64[ndarray, " step"], Int64[ndarray, " step"]]:
        """By series, and then by time."""
        table, own = file.table, SeriesOfRows(file, self.options).column
        time = table.find(column_names.TIME, "a single column of times")
        others = [column for column in table.columns if column not in (own, time)]
        columns = others if len(others) == 1 else target_columns(file, self.options, alone=True)
        if len(columns) != 1:
            raise InputError(f"{file.path} has no one column of targets among: {listed(others)}. Call it 'y'.")
        if bool(own) != bool(self.column):
            raise InputError(f"Only one of {file.path} and {self.file.path} names its series. Give both that column.")
        read = table.read({"y": numbers(columns)} | ({"series": self.labels.reader(own)} if own else {}))
        self._require_one_spelling(file)
        codes = read["series"].values.astype(np.int64) if own else np.zeros(len(read["y"]), np.int64)
        times = read_time(table, [time] if time else [])
        order = np.lexsort((times.values if times else np.arange(len(codes)), codes))
        steps = read["y"].take(order)
        return steps.values.astype(np.float64), np.repeat(codes[order], steps.sizes)
