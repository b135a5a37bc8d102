"""Polynomial hashes modulo 2⁶⁴, by which the hash of any stretch comes from one running sum."""

import numpy as np
from jaxtyping import Int64, UInt64
from numpy import ndarray

ODD = np.uint64(0x9E3779B97F4A7C15)
INVERSE = np.uint64(pow(int(ODD), -1, 2**64))

Hashes = UInt64[ndarray, " step"]


def powers(count: int) -> tuple[Hashes, Hashes]:
    """Of the base and of its inverse, from the first up."""
    return np.cumprod(np.full(count, ODD)), np.cumprod(np.full(count, INVERSE))


def changes_up_to(steps: Hashes) -> Int64[ndarray, " step"]:
    return np.cumsum(np.r_[False, steps[1:] != steps[:-1]])
