"""Studies of two made-up models whose true difference is known, judged by the product's own rules.

A model's merit on an example is the example's ease, plus a quirk that the model has on it under every seed (the test
set's noise), plus the seed's luck on all examples and its jitter on this one (the seeds' noise).
"""

from dataclasses import dataclass

import numpy as np

from seqarena.analysis.verdicts.decision import Sample, compare_pairs
from seqarena.metrics.sampling_error import Deviations

EXAMPLES = 200
NOISES = {
    "seeds": {"quirk": 0.0, "luck": 0.2, "jitter": 0.2},
    "test set": {"quirk": 1.0, "luck": 0.0, "jitter": 0.0},
    "both": {"quirk": 1.0, "luck": 0.2, "jitter": 0.2},
}


def totals(metric, merit, positive):
    """Each example's share of the metric's numerator and denominator."""
    right = merit > 0
    if metric == "f1":
        return 2.0 * (right & positive), 2.0 * (right & positive) + ~right
    return (merit if metric == "mean" else right.astype(float)), np.ones(merit.shape)


def scores_and_deviations(above, below):
    top, bottom = above.sum(-1, keepdims=True), below.sum(-1, keepdims=True)
    without = (top - above) / (bottom - below)
    return (top / bottom)[..., 0], (above.shape[-1] - 1) * (without.mean(-1, keepdims=True) - without)


@dataclass
class Studies:
    metric: str
    noise: str
    count: int
    key: int = 0

    def __post_init__(self):
        self.random, self.sizes = np.random.default_rng(self.key), NOISES[self.noise]
        ease = 0.5 + self.random.standard_normal((self.count, 1, 1, EXAMPLES))
        self.lasting = ease + self.sizes["quirk"] * self.random.standard_normal((self.count, 2, 1, EXAMPLES))
        self.positive = self.random.random((self.count, 1, 1, EXAMPLES)) < 0.4

    def merits(self, seeds, which=slice(None)):
        """Of new seeds on the same test sets: by study, model, seed and example."""
        lasting = self.lasting[which]
        luck = self.sizes["luck"] * self.random.standard_normal((len(lasting), 2, seeds, 1))
        return lasting + luck + self.sizes["jitter"] * self.random.standard_normal((len(lasting), 2, seeds, EXAMPLES))

    def gaps(self, merits):
        above, below = totals(self.metric, merits, self.positive)
        means = (above.sum(-1) / below.sum(-1)).mean(-1)
        return means[:, 0] - means[:, 1]

    def apart(self, merits, errors):
        """With the first model so much better that the mean gap is this many times its spread across studies."""
        shift = 0.3
        for _ in range(4):
            gaps = self.gaps(merits + np.array([shift, 0])[:, None, None])
            shift *= errors * gaps.std() / gaps.mean()
        return merits + np.array([shift, 0])[:, None, None]

    def judged(self, merits, which=slice(None), seeds_alone=False):
        for study in zip(*scores_and_deviations(*totals(self.metric, merits, self.positive[which])), strict=True):
            samples = []
            for own, by_unit in zip(*study, strict=True):
                deviations = None if seeds_alone else Deviations(0, dict(enumerate(by_unit)))
                samples.append(Sample(dict(enumerate(own.tolist())), deviations=deviations))
            yield compare_pairs(samples)[0, 1]


def share(judgements, *verdicts):
    return float(np.mean([judgement.verdict in verdicts for judgement in judgements]))
