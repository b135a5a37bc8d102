"""The units of an evaluation set: parts so nearly independent that their spread gives its sampling error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Int64, Shaped
from numpy import ndarray

MOST_UNITS = 200
_FEWEST_STRETCHES = 5

UnitKind = Literal["examples", "groups", "stretches"]


@dataclass(frozen=True)
class Units:
    kind: UnitKind
    size: int
    """Of what was divided. Sets of the same data have the same units if their kind and size agree."""
    of: Callable[[Int64[ndarray, " target"]], Int64[ndarray, " target"]]
    """From a batch's `ids` to their units."""


def independent(examples: int) -> Units:
    dealt = _dealt(examples)
    return Units("examples", examples, lambda ids: dealt[ids % examples])


def grouped(groups: Shaped[ndarray, " example"]) -> Units:
    """Examples of one group, such as a series or a speaker, stay together."""
    names, places = np.unique(groups, return_inverse=True)
    return Units("groups", len(names), _dealt(len(names))[places].take)


def stretches(length: int, shortest: int = 1) -> Units:
    """Of a running text or a series. Their number is the cube root of its length, so that they outlast its memory."""
    count = max(_FEWEST_STRETCHES, round(length ** (1 / 3)))
    count = min(count, MOST_UNITS, max(length // shortest, 2), length)
    return Units("stretches", length, lambda places: places * count // length)


def stretches_by(times: Shaped[ndarray, " example"], shortest: int = 1) -> Units:
    """Examples of the same time stay together."""
    distinct, places = np.unique(times, return_inverse=True)
    return Units("stretches", len(distinct), stretches(len(distinct), shortest).of(places).take)


def _dealt(count: int) -> Int64[ndarray, " count"]:
    """At random, since a file may be sorted by label. NumPy promises never to change this generator."""
    return np.random.RandomState(0).permutation(count) % MOST_UNITS
