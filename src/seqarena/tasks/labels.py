"""What tasks with classes share: the trivial baseline, and the reply to a user's own input."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, Int64
from numpy import ndarray

from seqarena.core.batch import Batch, Scored


def guessing(batch: Batch, classes: int, answers: Int64[ndarray, " target"] | int) -> Scored:
    """Every class is thought equally likely, and `answers` are given."""
    return Scored(batch, np.full(len(batch.targets), math.log(classes)), np.full_like(batch.targets, answers))


def likeliest(outputs: Float[ndarray, "1 classes"], name: Callable[[int], Any], count: int = 3) -> dict[str, Any]:
    """A reply, from log-probabilities."""
    best = np.argsort(-outputs[0], kind="stable")[:count].tolist()
    return {"answer": name(best[0]), "probabilities": {str(name(label)): math.exp(outputs[0, label]) for label in best}}
