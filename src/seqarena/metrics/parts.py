"""A batch's totals for each series, and for each step of a forecast."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64, Int64
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric
from seqarena.metrics.classification import correct
from seqarena.metrics.regression import errors


def totals_by_part(
    scored: Scored, metrics: Sequence[Metric], names: Sequence[str], series: Int64[ndarray, " target"], leads: int
) -> dict[str, Float64[ndarray, " total"]]:
    """As `Task.part_totals`. Of labels it has the accuracy alone."""
    if scored.batch.targets.ndim == 1:
        summands = [np.ones(len(series)), correct(scored)]
    else:
        summands = [~np.isnan(scored.batch.targets), *(errors(scored, metric.name) for metric in metrics)]
    totals = np.stack([each.reshape(len(series), leads, -1).mean(axis=2) for each in summands], axis=2)
    found = {f"step={lead}": own for lead, own in enumerate(totals.sum(axis=0), 1) if leads > 1}
    for place in np.unique(series).tolist() if names else ():
        found[f"series={names[place]}"] = totals[series == place].mean(axis=1).sum(axis=0)
    return found
