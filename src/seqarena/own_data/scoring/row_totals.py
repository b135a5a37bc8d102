"""What the metrics read of each row, from its targets and their predictions."""

from collections.abc import Collection

import numpy as np
from jaxtyping import Int, Shaped
from numpy import ndarray

from seqarena.metrics.base import Rows
from seqarena.metrics.classification import in_top_k
from seqarena.metrics.regression import ERRORS
from seqarena.own_data.scoring.logits import Matrix
from seqarena.own_data.tables.cells.column import Column, places_in


def from_values(y_true: Column, values: Shaped[ndarray, " value"], row_keys: Collection[str]) -> Rows:
    rows: Rows = (
        {"true_value": y_true.values, "predicted_value": values} if y_true.size == 1 else {"num_values": y_true.sizes}
    )
    for name, error in ERRORS.items():
        if name in row_keys:
            residuals = np.subtract(values, y_true.values, dtype=np.float64)
            with np.errstate(over="ignore"):
                rows[name] = y_true.sums(error(residuals, out=residuals))
    if "relative_error" in row_keys:
        sizes = np.abs(values, dtype=np.float64) + np.abs(y_true.values)
        errors = 2 * np.abs(np.subtract(values, y_true.values, dtype=np.float64))
        rows["relative_error"] = y_true.sums(errors / np.where(sizes > 0, sizes, 1))
    return rows


def from_labels(y_true: Column, y_pred: Int[ndarray, " value"]) -> Rows:
    if y_true.size == 1:
        return {"correct": y_true.values == y_pred, "true_label": y_true.values, "predicted_label": y_pred}
    return {"correct": y_true.sums(y_true.values == y_pred), "num_labels": y_true.sizes}


def from_positive(y_true: Column, y_pred: Int[ndarray, " value"], positive: int) -> Rows:
    return {"is_positive": y_true.values == positive, "predicted_positive": y_pred == positive}


def from_outputs(y_true: Column, outputs: Matrix) -> Rows:
    top5 = in_top_k(y_true.values, outputs, 5)
    return {"in_top5": top5} if y_true.size == 1 else {"in_top5": y_true.sums(top5), "num_labels": y_true.sizes}


def from_symbols(y_true: Column, y_pred: Column) -> Rows:
    """A missing or extra symbol is a wrong one."""
    shared = np.minimum(y_true.sizes, y_pred.sizes)
    ours, theirs = (
        side.values if np.array_equal(side.sizes, shared) else side.values[places_in(side.starts, shared)]
        for side in (y_true, y_pred)
    )
    correct, symbols = Column(ours, shared).sums(ours == theirs), np.maximum(y_true.sizes, y_pred.sizes)
    return {"correct_symbols": correct, "num_symbols": symbols, "exact_match": correct == symbols}


def from_loss(loss: Column) -> Rows:
    return {"loss": loss.sums(loss.values)} | ({} if loss.size == 1 else {"tokens": loss.sizes})
