"""Errors in a user's own units, where models are given standardised targets.

A value in those units is the fact `offset` plus the fact `scale` times what the model sees. The fact `given`
holds the targets themselves in those units, unrounded, and `spread` what `scaled_mse` divides their errors by.
"""

from dataclasses import replace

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


def _residuals(scored: Scored) -> Float64[ndarray, "target size"]:
    assert scored.answers is not None
    return in_own_units(scored.batch, scored.answers) - scored.batch.facts["given"]


def _mean_error(name: str, key: str) -> Ratio:
    def errors(scored: Scored) -> Float64[ndarray, " target"]:
        return ERRORS[key](_residuals(scored)).mean(axis=1)

    return Ratio(name, False, 0.0, errors, targets, needs="values", reads=(key,), count_key="num_values")


def _scaled_errors(scored: Scored) -> Float64[ndarray, " target"]:
    return np.square(_residuals(scored) / scored.batch.facts["spread"]).mean(axis=1)


OWN_MSE = _mean_error("mse", "squared_error")
OWN_RMSE = replace(OWN_MSE, name="rmse", transform=np.sqrt)
OWN_MAE = _mean_error("mae", "absolute_error")
SCALED_MSE = Ratio("scaled_mse", False, 0.0, _scaled_errors, targets)
# For tasks whose loss is the squared error itself.
MSE = Ratio("mse", False, 0.0, losses, targets)
