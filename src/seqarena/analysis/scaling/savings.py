"""How many times less one layer costs than another for the same loss, read only where both were measured."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float64
from numpy import ndarray
from scipy.special import stdtr

from seqarena.analysis.scaling.curves import Curve, Weights, error_of
from seqarena.metrics.sampling_error import half_width

_LEVELS = 9
_LEAST_SPAN = 3.0  # of cost, for a trend
_ROUNDING = 1e-9
_LARGEST_LOG = 50.0


@dataclass(frozen=True)
class Factor:
    value: float
    low: float
    high: float
    p_value: float
    """That it is 1. Two-sided and uncorrected."""

    def joined(self, other: "Factor | None") -> "Factor":
        """This one, with no more certainty than holds for the other too."""
        if other is None:
            return Factor(self.value, self.low, self.high, 1.0)
        p_value = max(self.p_value, other.p_value) if (self.value > 1) == (other.value > 1) else 1.0
        return Factor(self.value, min(self.low, other.low), max(self.high, other.high), p_value)


@dataclass(frozen=True)
class Saving:
    """The rival's cost over the model's."""

    losses: tuple[float, float]
    """The highest and the lowest that both curves reach."""
    mean: Factor
    """Geometric, over that range."""
    first: Factor
    last: Factor
    growth: Factor | None
    """The last over the first. None where the range is too short for a trend."""

    def joined(self, other: "Saving | None") -> "Saving":
        own = {name: each for name, each in vars(self).items() if isinstance(each, Factor)}
        joined: dict[str, Any] = {name: each.joined(getattr(other, name, None)) for name, each in own.items()}
        return replace(self, **joined)


def saving(model: Curve, rival: Curve) -> Saving | None:
    """None if a curve does not fall, or if the two have no loss in common.

    Straight lines through two bent curves, one of which is further along, would show a trend where there is none. So
    what straight lines show must also hold with a bend.
    """
    found = _between(model, rival)
    if found is None or model.degree == rival.degree == 2:
        return found
    ours, theirs = model.bent, rival.bent
    bent = _between(ours, theirs) if ours and theirs else None
    return found.joined(bent) if bent else replace(found, growth=None)


def _between(model: Curve, rival: Curve) -> Saving | None:
    curves = model, rival
    highest, lowest = min(c.at(c.span[0]) for c in curves), max(c.at(c.span[1]) for c in curves)
    if not (model.falls and rival.falls) or lowest >= highest:
        return None
    levels = np.linspace(highest, lowest, _LEVELS)
    ours, theirs = (np.array([curve.reaching(level) for level in levels]) for curve in curves)

    def factor(shares: Float64[ndarray, " level"]) -> Factor:
        def moved(curve: Curve, xs: Float64[ndarray, " level"]) -> Weights:
            """How far each point's loss moves those costs."""
            return shares @ np.array([-curve.weights(x) / curve.slope(x) for x in xs])

        gap = float(shares @ (theirs - ours))
        error = error_of([(model, -moved(model, ours)), (rival, moved(rival, theirs))])
        half = min(half_width(error), _LARGEST_LOG)
        p_value = 2 * float(stdtr(error.df, -abs(gap) / max(error.size, _ROUNDING))) if abs(gap) > _ROUNDING else 1.0
        return Factor(math.exp(gap), math.exp(gap - half), math.exp(gap + half), p_value)

    first, *_, last = np.eye(_LEVELS)
    has_trend = min(ours[-1] - ours[0], theirs[-1] - theirs[0]) >= math.log(_LEAST_SPAN)
    return Saving(
        (math.exp(highest), math.exp(lowest)), factor(np.full(_LEVELS, 1 / _LEVELS)), factor(first), factor(last),
        factor(last - first) if has_trend else None,
    )  # fmt: skip
