"""Errors in a user's own units, where models are given standardised targets.

A value in those units is the fact `offset` plus the fact `scale` times what the model sees. The fact `given`
holds the targets themselves in those units, unrounded, and `spread` what `scaled_mse` divides their errors by.
A protocol may divide all errors by the fact `unit`. Where an example may lack some targets, `known` says which.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.metrics.ratios import Ratio, losses, targets

ERRORS: dict[str, np.ufunc] = {"squared_error": np.square, "absolute_error": np.abs}
"""Functions of a residual, by their keys in `Rows`."""


def in_own_units(batch: Batch, values: Float[ndarray, "target size"]) -> Float[ndarray, "target size"]:
    return batch.facts["offset"] + batch.facts["scale"] * values if "scale" in batch.facts else values


def in_model_units(batch: Batch, values: Float[ndarray, "target size"]) -> Float[ndarray, "target size"]:
    return (values - batch.facts["offset"]) / batch.facts["scale"] if "scale" in batch.facts else values


def unscaled(size: int) -> dict[str, dict[str, list[float]]]:
    """What a task stores as fitted, to say that the weights predict in the targets' own units."""
    return {"targets": {"mean": [0.0] * size, "scale": [1.0] * size}}


def errors(scored: Scored, metric: str) -> Float64[ndarray, "target size"]:
    """Each value's part in `mse`, `mae` or `scaled_mse`: zero where it is missing."""
    assert scored.answers is not None
    facts = scored.batch.facts
    residuals = (in_own_units(scored.batch, scored.answers) - facts["given"]) * facts.get("known", 1)
    scaled = residuals / (facts["spread"] if metric == "scaled_mse" else facts.get("unit", 1))
    return np.abs(scaled) if metric == "mae" else np.square(scaled)


def _mean_errors(metric: str, scored: Scored) -> Float64[ndarray, " target"]:
    return errors(scored, metric).mean(axis=1)


def _known_share(scored: Scored) -> Float64[ndarray, " target"]:
    known = scored.batch.facts.get("known")
    return np.ones(len(scored.loss)) if known is None else known.mean(axis=1)


def _mean_error(name: str, key: str) -> Ratio:
    summands = partial(_mean_errors, name), _known_share
    return Ratio(name, False, 0.0, *summands, needs="values", reads=(key,), count_key="num_values")


OWN_MSE = _mean_error("mse", "squared_error")
OWN_RMSE = replace(OWN_MSE, name="rmse", transform=np.sqrt)
OWN_MAE = _mean_error("mae", "absolute_error")
SCALED_MSE = Ratio("scaled_mse", False, 0.0, partial(_mean_errors, "scaled_mse"), _known_share)
# For tasks whose loss is the squared error itself.
MSE = Ratio("mse", False, 0.0, losses, targets)
