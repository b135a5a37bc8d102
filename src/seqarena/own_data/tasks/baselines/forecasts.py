"""What a forecaster would try before any network: the mean, the last value, the last season, and least squares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Float64, Int64
from numpy import ndarray

from seqarena.own_data.examples.steps import StepExamples
from seqarena.own_data.tasks.baselines.linear import MOST_EXAMPLES, Answers, Candidate, some_of
from seqarena.own_data.tasks.target_types import LAST_VALUE, MEAN
from seqarena.tasks.base import Indices

Values = Float[ndarray, "step target"]
Forecasts = Float64[ndarray, "example lead target"]

_LAGS = (*range(1, 401), 504, 672, 720, 1008, 1440, 2016)  # the long ones are weeks, days and months of finer steps
_COMPARED = 4000  # steps, for each lag
_DIP, _NEARLY = 0.9, 1.25
_MOST_LAGS, _ROWS_A_LAG, _MOST_ROWS = 720, 10, 100_000


@dataclass(frozen=True)
class Forecaster:
    steps: StepExamples
    mean: Values
    unit: Values
    by_series: bool

    @property
    def _values(self) -> Values:
        return self.steps.data.targets

    def candidates(self) -> Iterator[Candidate]:
        yield LAST_VALUE, [self._answers(self._seasonal, 1)]
        mean = "always answer each series' training mean" if self.by_series else MEAN
        yield mean, [lambda name, indices: np.tile(self.mean[self.steps.origins[name][indices]], len(self.steps.leads))]
        for period in self._periods():
            yield f"repeat the season of {period:,} steps", [self._answers(self._seasonal, period)]
        lags, weights = self._least_squares()
        what = f"the target's last {lags:,} steps" if lags > 1 else "the target's last step"
        yield f"a linear model of {what}", [self._answers(self._linear, lags, weights)]

    def _answers(self, forecast: Callable[..., Forecasts], *fitted: object) -> Answers:
        return lambda name, indices: forecast(*fitted, self.steps.origins[name][indices]).reshape(len(indices), -1)

    def _seasonal(self, period: int, origins: Indices) -> Forecasts:
        """Where the series is younger than a season, its last value."""
        sources = origins[:, None] - (-self.steps.leads % period)
        values = self._values[np.where(sources >= self.steps.first[origins, None], sources, origins[:, None])]
        return np.where(np.isnan(values), self._values[origins, None], values).astype(np.float64)

    @cached_property
    def _depths(self) -> Int64[ndarray, " example"]:
        """How many steps of its series each training example has behind it."""
        return self.steps.origins["train"] - self.steps.first[self.steps.origins["train"]] + 1

    def _periods(self) -> list[int]:
        """The lag at which training repeats itself best, and the shortest that does nearly as well."""
        origins, errors = self.steps.origins["train"], {}
        some = origins[some_of(len(origins), _COMPARED)]
        some = some[self.steps.known[some] > 0]
        for lag in (lag for lag in _LAGS if lag < np.median(self._depths)):
            steps = some[some - lag >= self.steps.first[some]]
            changes = (self._values[steps] - self._values[steps - lag]) / self.unit[steps]
            if (changes := changes[~np.isnan(changes)]).size:
                errors[lag] = float(np.square(changes).mean())
        dips = {
            lag: error
            for lag, error in errors.items()
            if lag > 1
            and error <= min(errors.get(lag - 1, np.inf), errors.get(lag + 1, np.inf))
            and error < _DIP * max(errors.get(before, 0) for before in range(min(lag // 2, 200), lag))
        }
        if not dips:
            return []
        best = min(dips, key=dips.__getitem__)
        return sorted({best, next(lag for lag, error in dips.items() if error <= _NEARLY * dips[best])})

    def _centre(self, origins: Indices) -> Float[ndarray, "example 1 target"]:
        return (self._values if self.by_series else self.mean)[origins, None]

    def _rows(self, origins: Indices, places: Int64[ndarray, "example step"]) -> Float64[ndarray, "row step"]:
        """A row for each example and target, so that all targets share the weights."""
        scaled = (self._values[places].astype(np.float64) - self._centre(origins)) / self.unit[origins, None]
        return np.nan_to_num(scaled, copy=False).transpose(0, 2, 1).reshape(-1, places.shape[1])

    def _past(self, lags: int, origins: Indices) -> Float64[ndarray, "row lag+1"]:
        rows = self._rows(origins, np.maximum(origins[:, None] - np.arange(lags), self.steps.first[origins, None]))
        return np.column_stack([rows, np.ones(len(rows))])

    def _least_squares(self) -> tuple[int, Float64[ndarray, "lag+1 lead"]]:
        origins, size = self.steps.origins["train"], self._values.shape[1]
        learnable = min(int(np.median(self._depths)), len(origins) * size // _ROWS_A_LAG)
        lags = max(1, min(self.steps.settings.window, _MOST_LAGS, learnable))
        whole = origins[self._depths >= lags]
        whole = whole[some_of(len(whole), max(1, min(MOST_EXAMPLES, _MOST_ROWS // size)))]
        gram, moments = np.zeros((lags + 1, lags + 1)), np.zeros((lags + 1, len(self.steps.leads)))
        for part in np.array_split(whole, min(len(whole), 1 + len(whole) * size // 4096)):
            past = self._past(lags, part)
            gram += past.T @ past
            moments += past.T @ self._rows(part, part[:, None] + self.steps.leads)
        return lags, np.linalg.lstsq(gram, moments, rcond=1e-12)[0]

    def _linear(self, lags: int, weights: Float64[ndarray, "lag+1 lead"], origins: Indices) -> Forecasts:
        outputs = (self._past(lags, origins) @ weights).reshape(len(origins), -1, weights.shape[1]).transpose(0, 2, 1)
        return self._centre(origins) + self.unit[origins, None] * outputs
