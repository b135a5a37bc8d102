"""Errors of real predictions that have no unit: R², and the sMAPE and MASE of forecasting."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from seqarena.core.metric import Totals
from seqarena.metrics.base import Blocks, FileMetric, Rows, Values


@dataclass(frozen=True)
class Determination(FileMetric):
    def block_totals(self, rows: Rows, blocks: Blocks) -> Float64[ndarray, "block 4"]:
        y_true, y_pred = (rows[key].astype(np.float64) for key in self.reads)
        span = np.ptp(y_true) or np.nan  # so that squares neither overflow nor vanish
        centred, errors = (y_true - y_true.mean()) / span, (y_pred - y_true) / span
        return np.stack([blocks.sum(each) for each in (None, centred, centred**2, errors**2)], axis=1)

    def formula(self, totals: Totals) -> Values:
        count, total, squares, errors = np.moveaxis(totals, -1, 0)
        spread = squares - total**2 / count
        return 1 - errors / np.where(spread > 1e-12 * squares, spread, np.nan)


@dataclass(frozen=True)
class MeanOfRows(FileMetric):
    def block_totals(self, rows: Rows, blocks: Blocks) -> Float64[ndarray, "block 2"]:
        return np.stack([blocks.sum(rows[self.reads[0]]), blocks.sum(rows.get(self.count_key))], axis=1)

    def formula(self, totals: Totals) -> Values:
        return totals[..., 0] / totals[..., 1]


R2 = Determination("r2", True, 1.0, needs="values", reads=("true_value", "predicted_value"))
SMAPE = MeanOfRows("smape", False, 0.0, needs="values", reads=("relative_error",), count_key="num_values")
MASE = MeanOfRows("mase", False, 0.0, needs="values", reads=("scaled_error", "absolute_error"), count_key="num_values")
