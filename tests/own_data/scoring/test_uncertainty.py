"""Intervals, groups and paired tests, against SciPy."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as oracle
from support import cli

from seqarena import score


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("right", [0, 13, 20])
def test_a_share_gets_wilsons_interval(write, right):
    document = score(write("a.csv", prediction=np.arange(20) < right, target=[True] * 20), "accuracy")
    expected = stats.binomtest(right, 20).proportion_ci(method="wilson")
    assert document["intervals"]["accuracy"] == pytest.approx(list(expected))


@pytest.mark.parametrize("size", [400, 20_000])
def test_a_mean_gets_about_students_interval_whether_or_not_rows_are_pooled(write, size):
    errors = np.sort(np.abs(normal(size)))  # in order, which must not matter
    low, high = score(write("a.npz", prediction=errors, target=np.zeros(size)), "mae")["intervals"]["mae"]
    expected = stats.ttest_1samp(errors, 0).confidence_interval()
    assert (low, high) == pytest.approx(expected, abs=0.06 * np.ptp(expected))


def test_texts_are_resampled_whole(write):
    losses = np.abs(normal(200))
    low, high = score(write("a.npz", loss=np.repeat(losses[:, None], 50, axis=1)), "nll")["intervals"]["nll"]
    assert high - low == pytest.approx(np.ptp(stats.ttest_1samp(losses, 0).confidence_interval()), rel=0.1)


@pytest.mark.parametrize(("name", "prepare"), [("pearson", lambda v, axis: v), ("spearman", stats.rankdata)])
def test_a_high_correlation_gets_the_interval_of_a_full_bootstrap(write, name, prepare):
    x, noise = normal(2, 500)
    y, draws = x + 0.15 * noise, np.random.default_rng(5).integers(500, size=(3000, 500))
    a, b = (stats.zscore(prepare(side[draws], axis=1), axis=1) for side in (x, y))
    expected = np.quantile((a * b).mean(axis=1), [0.025, 0.975])
    interval = score(write("a.npz", prediction=y, target=x), name)["intervals"][name]
    assert np.ptp(interval) == pytest.approx(np.ptp(expected), rel=0.07)
    assert interval == pytest.approx(expected, abs=0.25 * np.ptp(expected))


def test_rows_that_are_all_alike_give_no_interval(write):
    document = score(write("a.csv", prediction=[0.3] * 7, target=[0.2] * 7), "mae")
    assert (document["metrics"], document["intervals"]) == ({"mae": pytest.approx(0.1)}, {})


def test_groups_may_come_from_the_targets_file(write):
    targets = write("t.csv", id=[4, 3, 2, 1], target=[0, 0, 0, 0], LENGTH=[100, 20, 100, 20])
    groups = score(write("p.csv", id=[1, 2, 3, 4], prediction=[1, 2, 3, 4]), "mse", targets=targets, by="length")[
        "groups"
    ]
    found = [(name, group["count"], group["metrics"]["mse"]) for name, group in groups.items()]
    assert found == [("length=20", 2, 5), ("length=100", 2, 10)]


def test_many_numbers_are_grouped_into_ten_ranges(write):
    file = write("a.npz", prediction=np.arange(1000), target=np.zeros(1000), length=np.arange(1000))
    groups = score(file, "mae", by="length")["groups"]
    assert (len(groups), sum(group["count"] for group in groups.values())) == (10, 1000)
    assert groups["length=99..198"]["metrics"]["mae"] == 148.5


def test_shares_are_compared_by_mcnemars_exact_test(write):
    ours, theirs = np.array([[1, 0]] * 9 + [[0, 1]] * 2 + [[1, 1]] * 9).T
    file = write("a.csv", id=range(20), prediction=ours, target=[1] * 20, length=[1] * 9 + [2] * 11)
    rival = write("b.jsonl", id=range(20)[::-1], prediction=theirs[::-1])
    document = score(file, "accuracy", against=rival, by="length")
    found = document["comparison"]["accuracy"]
    assert (found["other"], found["difference"]) == pytest.approx((0.55, 0.35))
    assert (found["test"], found["p_value"]) == ("McNemar", pytest.approx(stats.binomtest(9, 11).pvalue))
    assert document["groups"]["length=1"]["comparison"]["accuracy"]["p_value"] == pytest.approx(2 / 2**9)
    shown = cli("score", file, "--metric", "accuracy", "--against", rival, "--by", "length").stdout
    assert all(text in shown for text in ("0.9000", "length=2", "0.065", "McNemar"))


def test_means_are_compared_by_a_paired_permutation_test(write):
    shared, own = normal(2, 300)
    ours, theirs = 10 + shared, 10.01 + shared + 0.1 * own
    file, rival = (write(name, prediction=v, target=np.zeros(300)) for name, v in (("a.npz", ours), ("b.npz", theirs)))
    found, expected = score(file, "mae", against=rival)["comparison"]["mae"], stats.ttest_rel(ours, theirs)
    assert 0.05 < expected.pvalue < 0.9
    assert found["p_value"] == pytest.approx(expected.pvalue, abs=0.035)
    assert found["interval"] == pytest.approx(expected.confidence_interval(), abs=0.0015)
    assert score(file, "mae", against=file)["comparison"]["mae"]["p_value"] == 1


@pytest.mark.parametrize(
    ("name", "metric"),
    [("matthews", oracle.matthews_corrcoef), ("macro_f1", lambda *sides: oracle.f1_score(*sides, average="macro"))],
)
def test_a_comparison_does_not_depend_on_whether_answers_come_as_labels_or_logits(write, name, metric):
    rng = np.random.default_rng(0)
    true = np.r_[2, 0, rng.choice(3, 98, p=[0.7, 0.2, 0.1])]
    ours, theirs = (np.where(rng.random(100) < 0.7, true, rng.integers(3, size=100)) for _ in range(2))
    rival = write("b.csv", prediction=theirs)
    files = write("a.csv", prediction=ours, target=true), write("a.jsonl", logits=np.eye(3)[ours], target=true)
    labels, logits = (score(file, name, against=rival)["comparison"][name] for file in files)
    assert labels["difference"] == pytest.approx(metric(true, ours) - metric(true, theirs))
    assert logits["p_value"] == labels["p_value"]
