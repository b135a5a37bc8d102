"""Fills the gaps of a user's series from the past, and tells models where they were."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int64
from numpy import ndarray

from seqarena.own_data.examples.dataset import Sequences
from seqarena.own_data.splits.splitting import TRAIN
from seqarena.own_data.tables.table import listed
from seqarena.utils.errors import InputError

Values = Float[ndarray, "step feature"]
Gaps = Bool[ndarray, "step feature"]


def filled(values: Values, lengths: Int64[ndarray, " series"] | list[int]) -> Values:
    """Each NaN replaced by the value before it. Those that open a series have none, and stay."""
    if not (gaps := np.isnan(values)).any():
        return values
    sources, starts = np.where(gaps, 0, np.arange(len(values))[:, None]), np.cumsum(lengths) - lengths
    sources[starts] = starts[:, None]
    return np.take_along_axis(values, np.maximum.accumulate(sources), axis=0)


def with_marks(data: Sequences, gaps: Gaps, name: str) -> Sequences:
    """A further input for each that has a gap in training. Of any other, a model could not have learnt the meaning."""
    if not gaps.any():
        return data
    training = gaps[(data.splits.parts == TRAIN).repeat(1 if data.per_step else data.lengths)]
    if empty := [feature for feature, own in zip(data.features, training.T, strict=True) if own.all()]:
        raise InputError(
            f"In {name}, '{listed(empty)}' has no value in the training split. Delete the column or the early rows, or "
            "name the others with --set task.inputs=A,B."
        )
    marked = tuple(np.flatnonzero(training.any(axis=0)).tolist())
    features = [*data.features, *(f"{data.features[place]} is missing" for place in marked)]
    return replace(data, values=np.hstack([data.values, gaps[:, marked]]), features=features, marked=marked)


def counted(data: Sequences, gaps: Gaps) -> Iterator[str]:
    if count := int(gaps.sum()):
        marked = ", and marked" * bool(data.marked)
        yield f"{count:,} missing inputs are filled in from the steps before{marked}"
    if data.missing is not None:
        yield f"{int(data.missing.sum()):,} missing targets are neither learnt nor scored"
