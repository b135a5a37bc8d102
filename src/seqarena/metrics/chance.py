"""Whether a score is worth more than the trivial baseline's."""

from seqarena.core.metric import Metric

# A run is at chance unless it goes this share of the way from the baseline to a perfect score.
CHANCE_MARGIN = 0.05


def is_at_chance(metric: Metric, value: float, baseline: float) -> bool:
    gain = value - baseline if metric.higher_is_better else baseline - value
    return gain <= CHANCE_MARGIN * abs(metric.perfect - baseline)
