from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from seqarena.analysis.verdicts.decision import Sample, compare_pairs
from seqarena.metrics.holm import holm
from seqarena.metrics.sampling_error import difference, estimate
from seqarena.reporting.figures import expected_best

STUDIES = 1500  # a rate of 5% is then measured to within about 0.6%


def by_seed(values):
    return dict(enumerate(map(float, values)))


def covers(found, truth):
    return abs(found.mean - truth) <= found.half_width


def finds_a_difference(samples):
    return any(test_result.verdict in ("better", "worse") for test_result in compare_pairs(samples).values())


def test_the_interval_is_students():
    values = [0.3, 1.1, 0.7, 2.0]
    assert estimate(values).interval == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert estimate([1.0]).interval is None


def test_differences_are_paired_on_the_same_seeds_and_welchs_on_others():
    a, b = [0.3, 1.1, 0.7, 2.0], [0.1, 1.0, 0.2, 1.1]
    for found, expected in (
        (difference(by_seed(a), dict(reversed(by_seed(b).items()))), stats.ttest_rel(a, b)),
        (difference(by_seed(a), by_seed(b[:3])), stats.ttest_ind(a, b[:3], equal_var=False)),
    ):
        assert (found.p_value, *found.interval) == pytest.approx((expected.pvalue, *expected.confidence_interval()))


def test_neither_rounding_nor_huge_scores_upset_a_difference():
    assert difference(by_seed([0.9, 0.8, 0.7]), by_seed([0.8, 0.7, 0.6])).half_width == 0
    assert difference(by_seed([0.1 + 0.2] * 3), by_seed([0.3] * 3)).p_value == 1
    assert 0.05 < difference(by_seed([1e200, 2, 3]), by_seed([1, 2, 3])).p_value < 1


def holm_shaffer(p_values, entrants):
    return list(holm(dict(enumerate(p_values)), entrants).values())


def test_without_entrants_the_multipliers_are_holms():
    assert holm({"a": 0.04, "b": 0.01, "c": 0.03}) == pytest.approx({"a": 0.06, "b": 0.03, "c": 0.06})


def test_the_multipliers_are_shaffers():
    p_values = [2.0**power * 1e-5 for power in range(10)]
    multipliers = [corrected / p for corrected, p in zip(holm_shaffer(p_values, 5), p_values, strict=True)]
    assert multipliers == pytest.approx([10, 6, 6, 6, 6, 4, 4, 3, 2, 1])
    assert holm_shaffer([0.04, 0.01, 0.02], 3) == pytest.approx([0.04, 0.03, 0.03])
    assert holm_shaffer([1e-6, 2e-6], 1000) == pytest.approx([0.4995, 0.998998])


@given(st.lists(st.integers(0, 5).map(float), min_size=1, max_size=7), st.booleans())
def test_the_expected_best_agrees_with_plain_counting(scores, higher):
    best = max if higher else min
    plain = [fmean(map(best, combinations(scores, trials))) for trials in range(1, len(scores) + 1)]
    assert expected_best(scores, higher) == pytest.approx(plain)


@pytest.mark.parametrize(("seeds", "other_seeds"), [(3, 3), (5, 5), (10, 10), (5, 4)])
def test_intervals_cover_93_to_97_percent(seeds, other_seeds):
    random, means, differences = np.random.default_rng(seeds), [], []
    for _ in range(STUDIES):
        shared = random.normal(0, 0.3, seeds)  # what a seed does to both models
        a = 2 + shared + random.normal(0, 1, seeds)
        b = 1 + shared[:other_seeds] + random.normal(0, 2, other_seeds)
        means.append(covers(estimate(a.tolist()), 2))
        differences.append(covers(difference(by_seed(a), by_seed(b)), 1))
    print(f"coverage: means {fmean(means):.3f}, differences {fmean(differences):.3f}")
    assert 0.93 <= fmean(means) <= 0.97
    assert 0.93 <= fmean(differences) <= 0.97


def identical_model(random, kind, seeds):
    if kind == "unequal seeds":
        seeds += random.integers(3)
    scores = -random.lognormal(0, 1, seeds) if kind == "skewed" else random.normal(10, 0.1, seeds)
    if kind == "coarse":
        scores = random.binomial(64, 0.99, seeds) / 64
    failing = random.random(seeds) < {"all or nothing": 0.5, "some diverge": 0.15}.get(kind, 0)
    return Sample(by_seed(np.where(failing, 0, scores)), frozenset(np.flatnonzero(failing).tolist()))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normal", "skewed", "coarse", "all or nothing", "some diverge", "unequal seeds"])
@pytest.mark.parametrize(("models", "seeds"), [(2, 3), (3, 3), (5, 5)])
def test_identical_models_are_seldom_declared_different(kind, models, seeds):
    random = np.random.default_rng(0)
    studies = ([identical_model(random, kind, seeds) for _ in range(models)] for _ in range(STUDIES))
    rate = fmean(map(finds_a_difference, studies))
    print(f"studies with any false verdict: {rate:.3f}")
    assert rate <= 0.062


def test_a_real_difference_is_found():
    random = np.random.default_rng(0)
    studies = ([Sample(by_seed(random.normal(mean, 1, 5))) for mean in (0, 3)] for _ in range(300))
    assert fmean(map(finds_a_difference, studies)) > 0.85
