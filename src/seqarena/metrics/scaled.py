"""Errors in a user's own units, where models are given standardised targets.

A value in those units is the fact `offset` plus the fact `scale` times what the model sees. The fact `given`
holds the targets themselves in those units, unrounded, and `spread` what `scaled_mse` divides their errors by.
"""

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.metrics.ratios import Ratio, targets


def in_own_units(batch: Batch, values: Float[ndarray, "target size"]) -> Float[ndarray, "target size"]:
    return batch.facts["offset"] + batch.facts["scale"] * values if "scale" in batch.facts else values


def in_model_units(batch: Batch, values: Float[ndarray, "target size"]) -> Float[ndarray, "target size"]:
    return (values - batch.facts["offset"]) / batch.facts["scale"] if "scale" in batch.facts else values


def unscaled(size: int) -> dict[str, dict[str, list[float]]]:
    """What a task stores as fitted, to say that the weights answer in the targets' own units."""
    return {"targets": {"mean": [0.0] * size, "scale": [1.0] * size}}


def errors(scored: Scored) -> Float64[ndarray, "target size"]:
    assert scored.answers is not None
    return in_own_units(scored.batch, scored.answers) - scored.batch.facts["given"]


OWN_MSE = Ratio("mse", False, 0.0, lambda scored: np.square(errors(scored)).mean(axis=1), targets)
OWN_MAE = Ratio("mae", False, 0.0, lambda scored: np.abs(errors(scored)).mean(axis=1), targets)
SCALED_MSE = Ratio(
    "scaled_mse",
    False,
    0.0,
    lambda scored: np.square(errors(scored) / scored.batch.facts["spread"]).mean(axis=1),
    targets,
)
