"""A curve of loss against cost, and the error of whatever is read from one or two of them.

The fit is by least squares on logarithms: a power law, which from five sizes on may bend. So all that is read from it
is, to first order, a weighted sum of the measured points, and has a t interval.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from seqarena.metrics.sampling_error import (
    Estimate,
    StandardError,
    combine_errors,
    half_width,
    standard_error,
    total_error,
)

FEWEST_POINTS = 3
_POINTS_FOR_A_BEND = 5
_CLEAR = 4  # standard errors
_GRID = 200

Weights = Float64[ndarray, " point"]


@dataclass(frozen=True)
class Point:
    """One layer at one size."""

    size: int
    cost: float
    losses: Mapping[int, float]
    """By seed."""
    deviations: Float64[ndarray, " unit"] | None = None
    """How far each unit of the test set moves the mean loss."""

    @property
    def loss(self) -> float:
        return math.exp(fmean(map(math.log, self.losses.values())))


@dataclass(frozen=True, eq=False)
class Curve:
    """Its x and y are the logarithms of cost and loss."""

    points: Sequence[Point]
    """By rising size."""
    degree: int

    @classmethod
    def through(cls, points: Sequence[Point]) -> "Curve":
        straight = cls(points, 1)
        return (straight.bent if len(points) >= _POINTS_FOR_A_BEND else None) or straight

    @property
    def bent(self) -> "Curve | None":
        """None if the bend would turn it upwards within its range."""
        curve = Curve(self.points, 2)
        return curve if all(curve.slope(x) < 0 for x in curve.span) else None

    @cached_property
    def x(self) -> Weights:
        return np.log([point.cost for point in self.points])

    @cached_property
    def y(self) -> Weights:
        return np.log([point.loss for point in self.points])

    @property
    def span(self) -> tuple[float, float]:
        return float(self.x.min()), float(self.x.max())

    @cached_property
    def _solver(self) -> Float64[ndarray, "coefficient point"]:
        return np.linalg.pinv(np.vander(self.x - self.x.mean(), self.degree + 1))

    def weights(self, x: float) -> Weights:
        """What each point adds to the fit there."""
        return np.vander([x - self.x.mean()], self.degree + 1)[0] @ self._solver

    def at(self, x: float) -> float:
        return float(self.weights(x) @ self.y)

    def slope(self, x: float) -> float:
        return float(np.polyval(np.polyder(self._solver @ self.y), x - self.x.mean()))

    def reaching(self, y: float) -> float:
        """Within its range, over which it must fall."""
        xs = np.linspace(*self.span, _GRID)[::-1]
        return float(np.interp(y, np.polyval(self._solver @ self.y, xs - self.x.mean()), xs))

    @cached_property
    def residuals(self) -> Weights:
        return self.y - [self.at(x) for x in self.x]

    @property
    def df(self) -> int:
        return len(self.points) - self.degree - 1

    def band(self, x: float) -> tuple[float, float]:
        """Of the loss on this test set, whose own error moves all curves alike."""
        half = half_width(error_of([(self, self.weights(x))], with_test_set=False))
        return math.exp(self.at(x) - half), math.exp(self.at(x) + half)

    @cached_property
    def exponent(self) -> Estimate:
        """By which the loss falls with the cost, on average over the range."""
        return Estimate(float(self._chord @ self.y), half_width(error_of([(self, self._chord)])))

    @property
    def _chord(self) -> Weights:
        low, high = self.span
        return (self.weights(low) - self.weights(high)) / (high - low)

    @cached_property
    def falls(self) -> bool:
        """Beyond doubt. If not, no cost can be read from a loss."""
        return float(self._chord @ self.y) > _CLEAR * error_of([(self, self._chord)]).size

    @cached_property
    def predicted(self) -> float:
        """The loss of the largest size, by the same form of curve through the others."""
        return math.exp(Curve(self.points[:-1], self.degree).at(self.x[-1]))


Terms = Sequence[tuple[Curve, Weights]]


def error_of(terms: Terms, with_test_set: bool = True) -> StandardError:
    """Of the sum of the weighted points.

    The points' scatter about their curves holds the seeds' noise, and also all that the form of the curve misses, which
    more seeds would not remove. It has few degrees of freedom, so it counts only for what it adds to the seeds' error.
    """
    scatter, seeds = _scatter(terms), _of_seeds(terms)
    if seeds is None:
        error = scatter
    else:
        excess = StandardError(math.sqrt(max(scatter.size**2 - seeds.size**2, 0)), scatter.df)
        error = total_error(seeds, excess)
    units = _of_test_set(terms) if with_test_set else None
    return total_error(error, units)


def _scatter(terms: Terms) -> StandardError:
    """Two layers often leave their curves together, as where the depth rises. That cancels between them."""
    if len({(curve.degree, *(point.size for point in curve.points)) for curve, _ in terms}) > 1:
        return combine_errors([_scatter([term]) for term in terms])
    products, df = sum(np.outer(weights, curve.residuals) for curve, weights in terms), terms[0][0].df
    return StandardError(float(np.linalg.norm(products)) / math.sqrt(df), df) if df else StandardError(0.0, 1)


def _of_seeds(terms: Terms) -> StandardError | None:
    """Runs of one size and seed are paired. None if a point has a single seed."""
    sums: dict[tuple[int, ...], Float64[ndarray, " seed"]] = {}
    for curve, weights in terms:
        for point, weight in zip(curve.points, weights, strict=True):
            seeds = sorted(point.losses)
            key = (point.size, *seeds)
            sums[key] = sums.get(key, 0) + weight * np.log([point.losses[seed] for seed in seeds])
    if min(map(len, sums.values())) < 2:
        return None
    return combine_errors([standard_error(values.tolist()) for values in sums.values()])


def _of_test_set(terms: Terms) -> StandardError | None:
    weighted = [pair for curve, weights in terms for pair in zip(curve.points, weights, strict=True)]
    moves = [weight * point.deviations / point.loss for point, weight in weighted if point.deviations is not None]
    if len(moves) < len(weighted) or len(set(map(len, moves))) > 1 or len(moves[0]) < 2:
        return None
    return standard_error(np.sum(moves, axis=0).tolist())
