"""Each series' own level and size, so that a small one counts as much as a large one."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Float64, Int64
from numpy import ndarray

Values = Float[ndarray, "step feature"]
Figures = Float64[ndarray, "step feature"]

_FEWEST = 3  # training steps


@dataclass(frozen=True)
class SeriesScales:
    """For each step: figures of its series' training steps. A series that starts later has those of its past."""

    mean: Figures
    deviation: Figures
    change: Figures
    """The root mean square of the change from one step to the next."""
    error_unit: Figures
    """The same, but of the whole series where training gives none. Only metrics read it."""

    @classmethod
    def of(
        cls, values: Values, lengths: Int64[ndarray, " series"], trained: Int64[ndarray, " series"]
    ) -> "SeriesScales":
        """`trained` counts the steps with which each series opens in the training split."""
        figures = np.empty((4, *values.shape))
        for end, length, count in zip(np.cumsum(lengths).tolist(), lengths.tolist(), trained.tolist(), strict=True):
            running = _running(values[end - length : end].astype(np.float64))
            own = running[:, [count - 1]] if count >= _FEWEST else running
            figures[:3, end - length : end] = own
            figures[3, end - length : end] = np.where(own[2, -1] > 0, own[2, -1], running[2, -1])
        fitted = (np.cumsum(lengths) - lengths)[trained >= _FEWEST]
        for column in (column for sizes in figures[1:3] for column in sizes.T):
            usual = column[fitted][column[fitted] > 0]
            column[column == 0] = np.median(usual) if len(usual) else 1.0  # for what has not changed yet
        figures[3] = np.where(figures[3] > 0, figures[3], figures[2])
        return cls(*figures)


def _running(values: Values) -> Float64[ndarray, "3 step feature"]:
    """The mean, deviation and change up to each step."""
    known = ~np.isnan(values)
    origin = np.nan_to_num(values[known.argmax(axis=0), np.arange(values.shape[1])])
    shifted, counts = np.nan_to_num(values - origin), np.maximum(known.cumsum(axis=0), 1)
    mean, squares = (each.cumsum(axis=0) / counts for each in (shifted, shifted**2))
    changes = np.square(np.diff(shifted, axis=0, prepend=0)).cumsum(axis=0) / np.maximum(counts - 1, 1)
    return np.stack([origin + mean, np.sqrt(np.maximum(squares - mean**2, 0)), np.sqrt(changes)])
