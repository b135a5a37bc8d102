"""What the measures need to know of each row, from the answers to its targets."""

from collections.abc import Collection

import numpy as np
from jaxtyping import Int, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.datasets.tabular.cells.column import Column
from seqarena.metrics.labels import among_best
from seqarena.scoring.files.logits import Matrix

Known = dict[str, Shaped[ndarray, " row"]]


def of_values(true: Column, values: Shaped[ndarray, " value"], wanted: Collection[str]) -> Known:
    rows: Known = {"target": true.values, "value": values} if true.size == 1 else {"elements": true.sizes}
    for name, size in (("squared", np.square), ("absolute", np.abs)):
        if name in wanted:
            errors = np.subtract(values, true.values, dtype=np.float64)
            with np.errstate(over="ignore"):
                rows[name] = true.sums(size(errors, out=errors))
    return rows


def of_labels(true: Column, said: Int[ndarray, " value"]) -> Known:
    if true.size == 1:
        return {"right": true.values == said, "true": true.values, "said": said}
    return {"right": true.sums(true.values == said), "labels": true.sizes}


def of_ranks(true: Column, outputs: Matrix) -> Known:
    top5 = among_best(Scored(Batch(outputs, true.values), np.empty(0), outputs=outputs), 5)
    return {"top5": top5} if true.size == 1 else {"top5": true.sums(top5), "labels": true.sizes}


def of_symbols(true: Column, said: Column) -> Known:
    """A missing or extra symbol is a wrong one."""
    shared = np.minimum(true.sizes, said.sizes)
    starts = np.cumsum(shared) - shared
    ours, theirs = (
        side.values if np.array_equal(side.sizes, shared)
        else side.values[np.repeat(side.starts - starts, shared) + np.arange(shared.sum())]
        for side in (true, said)
    )  # fmt: skip
    right, symbols = np.add.reduceat(ours == theirs, starts, dtype=np.float64), np.maximum(true.sizes, said.sizes)
    return {"symbols_right": right, "symbols": symbols, "whole": right == symbols}


def of_loss(loss: Column) -> Known:
    return {"loss": loss.sums(loss.values)} | ({} if loss.size == 1 else {"tokens": loss.sizes})
