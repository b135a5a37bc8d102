"""The split by which figures on the ETT data are published (Zhou et al. 2021)."""

import numpy as np
from jaxtyping import Float64, Int64
from numpy import ndarray

from seqarena.own_data.splits.splitting import LEFT_OUT, Ordering, Splits
from seqarena.utils.errors import InputError

_MONTHS, _MONTH = (12, 4, 4), 30 * 86_400


def ett_split(seconds: Float64[ndarray, " step"] | None, lengths: Int64[ndarray, " series"], name: str) -> Splits:
    step = float(np.median(np.diff(seconds))) if seconds is not None and len(lengths) == 1 < len(seconds) else 0.0
    if step < 60 or _MONTH % step or lengths[0] < sum(_MONTHS) * _MONTH / step:
        raise InputError(
            f"task.standard=ett needs one series with dates, of {sum(_MONTHS)} months of 30 days or more, and "
            f"{name} is not that. Leave the field out."
        )
    parts = np.full(lengths[0], LEFT_OUT, np.int8)
    made = np.repeat(np.arange(3), np.multiply(_MONTHS, int(_MONTH // step)))
    parts[: len(made)] = made
    how = "as is standard for ETT, into 12, 4 and 4 months of 30 days"
    ordering = Ordering(np.arange(len(parts)), how, "steps")
    return Splits(parts, how, ("valid_share", "test_share"), ordering, why_left_out="come later")
