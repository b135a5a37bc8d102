"""The definitions that runs share with `score`, given batches. test_values.py gives them files."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics as oracle

from seqarena.core.batch import Batch, Scored
from seqarena.metrics.accumulator import MetricAccumulator
from seqarena.metrics.catalog import METRICS
from seqarena.metrics.ranks import average_ranks
from seqarena.metrics.ratios import wilson_interval

RNG = np.random.default_rng(0)


def over_batches(metrics, y_true, y_pred, loss, outputs=None, **facts):
    accumulator = MetricAccumulator(metrics)
    for rows in np.array_split(np.arange(len(y_true)), 3):
        batch = Batch(np.zeros((len(rows), 1)), y_true[rows], facts={key: fact[rows] for key, fact in facts.items()})
        accumulator.add(Scored(batch, loss[rows], y_pred[rows], None if outputs is None else outputs[rows]))
    return accumulator.values()


def test_metrics_of_labels():
    y_true = RNG.integers(7, size=90)
    outputs = special.softmax(RNG.normal(size=(90, 7)) + 1.5 * np.eye(7)[y_true], axis=1)
    y_pred, loss = outputs.argmax(axis=1), -np.log(outputs[np.arange(90), y_true])
    expected = {
        "macro_f1": oracle.f1_score(y_true, y_pred, average="macro"),
        "matthews": oracle.matthews_corrcoef(y_true, y_pred),
        "accuracy": oracle.accuracy_score(y_true, y_pred),
        "top5_accuracy": oracle.top_k_accuracy_score(y_true, outputs, k=5),
        "perplexity": math.exp(oracle.log_loss(y_true, outputs)),
    }
    metrics = [METRICS[name] for name in expected]
    metrics[:2] = [replace(metric, classes=7) for metric in metrics[:2]]
    assert over_batches(metrics, y_true, y_pred, loss, outputs) == pytest.approx(expected, rel=1e-12)


def test_metrics_of_values():
    y_true = RNG.normal(size=(90, 1)).round(1)
    y_pred = (y_true + RNG.normal(size=(90, 1))).round(1)
    expected = {
        "mse": oracle.mean_squared_error(y_true, y_pred),
        "rmse": math.sqrt(oracle.mean_squared_error(y_true, y_pred)),
        "mae": oracle.mean_absolute_error(y_true, y_pred),
        "pearson": stats.pearsonr(y_true[:, 0], y_pred[:, 0]).statistic,
        "spearman": stats.spearmanr(y_true, y_pred).statistic,
    }
    found = over_batches([METRICS[name] for name in expected], y_true, y_pred, np.zeros(90), given=y_true)
    assert found == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("name", ["pearson", "spearman"])
def test_correlations_with_constants_and_with_a_diverged_model(name):
    def value(y_true, y_pred):
        return over_batches([METRICS[name]], np.array(y_true), np.array(y_pred), np.zeros(3)).get(name)

    assert value([1.0, 2.0, 3.0], [0.1, 0.1, 0.1]) == 0
    assert value([0.1, 0.1, 0.1], [1.0, 2.0, 3.0]) is None
    assert math.isnan(value([1.0, 2.0, 3.0], [1.0, 2.0, math.nan]))


@pytest.mark.filterwarnings("error")
def test_a_perplexity_may_overflow():
    labels = np.zeros(3, int)
    assert over_batches([METRICS["perplexity"]], labels, labels, np.full(3, 1e4)) == {"perplexity": math.inf}


@given(st.lists(st.sampled_from([-math.inf, -1.5, 0.0, 2.0, 3.0, math.nan]), min_size=1, max_size=9))
def test_ranks_are_scipys(values):
    np.testing.assert_array_equal(average_ranks(np.array(values)), stats.rankdata(values))


@pytest.mark.parametrize(("hits", "count"), [(0, 1), (0, 20), (7, 20), (20, 20), (9_999, 10_000)])
def test_wilsons_interval_is_scipys(hits, count):
    expected = stats.binomtest(hits, count).proportion_ci(method="wilson")
    assert wilson_interval(hits, count) == pytest.approx(expected, rel=1e-12)
