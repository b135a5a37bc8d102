"""The wide search of --trials."""

import pytest
from support import SHORT_ADDING, record_of

import seqarena
from seqarena.runs.folder import find_runs
from seqarena.study.tuning.search_space import Choice, Range
from seqarena.tasks.adding import Adding
from seqarena.training.trainer import Trainer

SMALL = {"preset": "quick", "params": 500, "set": SHORT_ADDING}


def results(document):
    return [(run["id"], run["results"], run["tuning"]) for run in document["runs"]]


@pytest.mark.slow
def test_every_model_gets_the_same_trials_and_the_best_is_run_on_fresh_seeds(here):
    document = seqarena.compare("adding", "tcn,gru", trials=3, seeds=2, steps=4, **SMALL)
    trials = {run.record.id: run.record for run in find_runs(here / "runs/trials")}
    assert len(trials) == 6
    assert {(r.spec.train["steps"], r.spec.split, "test" in r.spec.data) for r in trials.values()} == {
        (4, "valid", False)
    }
    assert not {record.spec.seed for record in trials.values()} & {run["seed"] for run in document["runs"]}
    for run in document["runs"]:
        tried, spec = run["tuning"]["trials"], record_of(run).spec
        assert [trial["values"] for trial in tried] == [t["values"] for t in document["runs"][0]["tuning"]["trials"]]
        best = min((trials[trial["run"]] for trial in tried), key=lambda record: record.result.metrics["mse"])
        assert (spec.train, spec.model) == (best.spec.train, best.spec.model)
    assert len(seqarena.report("runs")["runs"]) == 4


def test_tuning_never_reads_the_test_split(here, monkeypatch):
    before, batch = seqarena.run("adding", "gru", trials=3, steps=4, **SMALL), Adding.batch

    def other_test_labels(self, split, indices):
        found = batch(self, split, indices)
        found.targets[:] += 5 * (split == "test")
        return found

    monkeypatch.setattr(Adding, "batch", other_test_labels)
    after = seqarena.run("adding", "gru", trials=3, steps=4, out="other", **SMALL)
    assert after["tuning"] == before["tuning"]
    assert after["results"]["test"] != before["results"]["test"]


@pytest.mark.slow
def test_an_interrupted_search_ends_as_an_undisturbed_one(here, monkeypatch):
    options = {"trials": 10, "seeds": 1, "steps": 2, **SMALL}  # past the trials that are placed blindly
    expected, step, calls = seqarena.compare("adding", "rnn", out="whole", **options), Trainer.step, []

    def stopping(self):
        calls.append(self)
        if len(calls) in (6, 19):
            raise KeyboardInterrupt
        step(self)

    monkeypatch.setattr(Trainer, "step", stopping)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            seqarena.compare("adding", "rnn", **options)
    assert results(seqarena.compare("adding", "rnn", **options)) == results(expected)
    assert len(calls) <= 11 * 2 + 2 * 2  # only the two runs that were cut short began again


def test_a_trial_that_diverges_is_counted_and_never_chosen(here):
    fields = SHORT_ADDING | {"train.optimizer": "sgd", "train.clip": "none"}
    search = {"train.lr": [1e20, 1e-3], "model.dropout": None}
    run = seqarena.run("adding", "tcn", preset="quick", params=300, trials=4, steps=10, search=search, set=fields)
    assert {trial["values"]["train.lr"]: trial["score"] is None for trial in run["tuning"]["trials"]} == {
        1e20: True,
        1e-3: False,
    }
    assert (run["status"], record_of(run).spec.train["lr"]) == ("done", 1e-3)


def test_a_best_value_at_the_edge_is_flagged(here):
    search = {"train.lr": [1e-6, 1e-5, 1e-2], "model.dropout": None, "train.weight_decay": None}
    run = seqarena.run("adding", "gru", trials=6, steps=20, search=search, **SMALL)
    assert any("train.lr, 0.01, lies at the edge" in warning for warning in run["warnings"])
    rates, dropouts = Range(1e-4, 1e-2, log=True), Range(0.0, 0.5)
    assert [rates.at_edge(value) for value in (1.1e-4, 2e-4, 9e-3)] == [True, False, True]
    assert [dropouts.at_edge(0.001), dropouts.at_edge(0.49), Choice(["a", "b", "c"]).at_edge("a")] == [
        False,
        True,
        False,
    ]
