"""What a result keeps of its set's units."""

from dataclasses import dataclass

import numpy as np
import pytest
from own_files import days, noise, opened, write
from scipy import stats
from sklearn import metrics as reference
from support import SHORT_ADDING, Lookup, make_model, make_task, record_of, score

import seqarena
from seqarena.core import units
from seqarena.core.batch import Batch, Scored
from seqarena.core.metric import Metric
from seqarena.metrics.classification import F1, FULLY_CORRECT, MATTHEWS
from seqarena.metrics.correlation import PEARSON, SPEARMAN
from seqarena.metrics.jackknife import Jackknife
from seqarena.metrics.language import PERPLEXITY
from seqarena.metrics.ratios import Ratio
from seqarena.runs.result import Sampling


@dataclass(frozen=True)
class WorstLoss(Metric):
    """As a user might write one."""

    def totals(self, scored):
        return scored.loss.max(keepdims=True)

    def merge(self, parts):
        return np.max(parts, axis=0)

    def value(self, totals):
        return float(totals[0])


@pytest.mark.parametrize(
    ("metric", "plain"),
    [
        (F1, lambda true, said, loss: reference.f1_score(true.ravel(), said.ravel())),
        (MATTHEWS, lambda true, said, loss: reference.matthews_corrcoef(true.ravel(), said.ravel())),
        (PEARSON, lambda true, said, loss: stats.pearsonr(true.ravel(), said.ravel()).statistic),
        (SPEARMAN, lambda true, said, loss: stats.spearmanr(true.ravel(), said.ravel()).statistic),
        (PERPLEXITY, lambda true, said, loss: np.exp(loss.mean())),
        (FULLY_CORRECT, lambda true, said, loss: (true == said).all(axis=1).mean()),
        (WorstLoss("worst", False, 0.0), lambda true, said, loss: loss.max()),
        (Ratio("per_row", False, 0, lambda s: s.loss.sum(), lambda s: len(s.batch.inputs)),
         lambda true, said, loss: loss.sum(1).mean()),
    ],
)  # fmt: skip
def test_deviations_are_those_of_leaving_each_unit_out(metric, plain):
    random, labels = np.random.default_rng(0), 9 if metric in (PEARSON, SPEARMAN) else 2
    true, loss, groups = random.integers(labels, size=(60, 3)), random.random((60, 3)), random.integers(7, size=60)
    said = np.where(random.random((60, 3)) < 0.7, true, random.integers(labels, size=(60, 3)))
    jackknife = Jackknife([metric], units.grouped(groups))
    for rows in np.array_split(np.arange(60), 25):
        batch = Batch(true[rows], true[rows].ravel(), np.ones((len(rows), 3), bool))
        jackknife.add(Scored(batch, loss[rows].ravel(), said[rows].ravel()), np.repeat(rows, 3))
    without = np.array([plain(*(each[groups != group] for each in (true, said, loss))) for group in range(7)])
    stored = Sampling.of(jackknife.units, jackknife.deviations()).model_dump_json()
    found, expected = Sampling.model_validate_json(stored).deviations(metric.name), 6 * (without.mean() - without)
    assert sorted(found) == pytest.approx(sorted(expected), abs=1e-4 * np.abs(expected).max())


def test_a_texts_units_do_not_depend_on_windows_lanes_or_batches(tiny_data):
    ways = [({"window": 5, "stride": 2}, 3), ({"window": 16}, 64), ({"stateful": True, "window": 7, "lanes": 3}, 4)]
    found = []
    for fields, batch_size in ways:
        task = make_task("ptb-char", tiny_data, **fields)
        table = np.random.default_rng(0).dirichlet(np.ones(task.lexicon.size), task.lexicon.size)
        found.append(score(task, Lookup(table), batch_size=batch_size, limit=216).sampling.deviations("nll"))
    ids = task.stream("test").ids[:216]
    losses = -np.log(table[np.r_[task.lexicon.start, ids[:-1]] % len(table), ids]).reshape(6, 36).mean(axis=1)
    assert np.array(found) == pytest.approx(np.tile(losses - losses.mean(), (3, 1)), abs=1e-4)


@pytest.mark.parametrize("name", ["jsb", "lra-retrieval", "bit-copy", "lambada"])
def test_the_units_of_examples_do_not_depend_on_batches(name, tiny_data):
    task = make_task(name, tiny_data, **{"length": 20} if name == "lra-retrieval" else {})
    model, metric = make_model("gru", task.signature), task.metrics[-1 if name == "bit-copy" else 0].name
    one, many = (score(task, model, batch_size=size).sampling.deviations(metric) for size in (1, 7))
    assert len(one) == task.size("test")
    assert one == pytest.approx(many, abs=1e-3 * np.abs(one).max())


def test_saved_predictions_get_the_runs_own_units_and_validation_keeps_none(here):
    fields = SHORT_ADDING | {"task.eval_size": 450}
    run = record_of(seqarena.run("adding", "gru", preset="quick", steps=2, set=fields, save_predictions="saved.npz"))
    task = {name: value for name, value in fields.items() if name.startswith("task.")}
    outside = record_of(seqarena.score("saved.npz", task="adding", preset="quick", set=task))
    ours, theirs = (record.result.sampling.deviations("mse") for record in (run, outside))
    assert (len(ours), len(run.result.sampling.model_dump_json()) < 700) == (200, True)
    assert ours == pytest.approx(theirs, abs=1e-3 * np.abs(ours).max())
    assert all(entry.result.sampling is None for entry in run.history)
    on_valid = record_of(seqarena.run("adding", "gru", preset="quick", steps=2, set=fields, split="valid"))
    assert len(on_valid.result.sampling.deviations("mse")) == 200


def units_of(task):
    found = task.units("test", None)
    return found.kind, found.of(np.arange(task.size("test")))


def test_a_users_series_and_groups_stay_whole(here):
    kind, found = units_of(opened(write("one.csv", date=days(2000), value=noise(2000))))
    assert (kind, sorted(found) == found.tolist(), 5 <= len(set(found)) <= 8) == ("stretches", True, True)

    panel = {"shop": np.repeat([f"s{n}" for n in range(12)], 50), "date": np.tile(days(50), 12), "value": noise(600)}
    kind, found = units_of(opened(write("panel.csv", **panel), sequence="shop"))
    by_shop = found.reshape(12, -1)
    assert (kind, np.ptp(by_shop, axis=1).max(), len(set(found))) == ("groups", 0, 12)

    rows = {f"x{step}": noise(300, seed=step) for step in range(6)} | {"label": np.tile(["no", "yes"], 150)}
    visits = write("visits.csv", patient=np.repeat([f"p{n}" for n in range(60)], 5), **rows)
    task = opened(visits, group="patient", rows="sequences")
    kind, found = units_of(task)
    assert (kind, set(np.bincount(found))) == ("groups", {5})


def test_stretches_outlast_a_series_memory():
    """With neighbours correlated at 0.9, an interval from single steps would cover the mean a third of the time."""
    random, series = np.random.default_rng(0), np.zeros((2000, 1100))
    for step in range(1, 1100):
        series[:, step] = 0.9 * series[:, step - 1] + random.standard_normal(2000)
    stretch = units.stretches(1000).of(np.arange(1000))
    means = np.stack([series[:, 100:][:, stretch == each].mean(axis=1) for each in np.unique(stretch)], axis=1)
    assert np.mean(stats.ttest_1samp(means, 0, axis=1).pvalue <= 0.05) <= 0.07
