"""What the measures need to know of each row, from the answers to its targets."""

from collections.abc import Collection

import numpy as np
from jaxtyping import Int, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.datasets.tabular.cells.column import Column
from seqarena.metrics.labels import top_k
from seqarena.scoring.files.logits import Matrix

Known = dict[str, Shaped[ndarray, " row"]]


def of_values(y_true: Column, values: Shaped[ndarray, " value"], wanted: Collection[str]) -> Known:
    rows: Known = {"target": y_true.values, "value": values} if y_true.size == 1 else {"elements": y_true.sizes}
    for name, size in (("squared", np.square), ("absolute", np.abs)):
        if name in wanted:
            errors = np.subtract(values, y_true.values, dtype=np.float64)
            with np.errstate(over="ignore"):
                rows[name] = y_true.sums(size(errors, out=errors))
    return rows


def of_labels(y_true: Column, y_pred: Int[ndarray, " value"]) -> Known:
    if y_true.size == 1:
        return {"right": y_true.values == y_pred, "true": y_true.values, "said": y_pred}
    return {"right": y_true.sums(y_true.values == y_pred), "labels": y_true.sizes}


def of_ranks(y_true: Column, outputs: Matrix) -> Known:
    top5 = top_k(Scored(Batch(outputs, y_true.values), np.empty(0), outputs=outputs), 5)
    return {"top5": top5} if y_true.size == 1 else {"top5": y_true.sums(top5), "labels": y_true.sizes}


def of_symbols(y_true: Column, y_pred: Column) -> Known:
    """A missing or extra symbol is a wrong one."""
    shared = np.minimum(y_true.sizes, y_pred.sizes)
    starts = np.cumsum(shared) - shared
    ours, theirs = (
        side.values if np.array_equal(side.sizes, shared)
        else side.values[np.repeat(side.starts - starts, shared) + np.arange(shared.sum())]
        for side in (y_true, y_pred)
    )  # fmt: skip
    right, symbols = np.add.reduceat(ours == theirs, starts, dtype=np.float64), np.maximum(y_true.sizes, y_pred.sizes)
    return {"symbols_right": right, "symbols": symbols, "whole": right == symbols}


def of_loss(loss: Column) -> Known:
    return {"loss": loss.sums(loss.values)} | ({} if loss.size == 1 else {"tokens": loss.sizes})
