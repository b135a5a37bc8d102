"""The default search of the learning rate."""

import math
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SHORT_ADDING, record_of

import seqarena
from seqarena.arena.shipped_records import shipped_records
from seqarena.arena.tasks import ARENA_TASKS
from seqarena.runs.folder import find_runs
from seqarena.study.dry_run import step_time
from seqarena.study.tuning.rate_ladder import BUDGET, Reading, climb, rate_at
from seqarena.tasks.adding import Adding
from seqarena.training.trainer import Trainer

SMALL = {"preset": "quick", "params": "1k", "steps": 8, "seeds": 1, "set": SHORT_ADDING}


def climbed(reading):
    """The chosen rung, and how many quarters each rung was trained for."""
    search, spent = climb(1.0, lambda rung, share: reading(rung, round(4 * share))), {}
    try:
        while True:
            rungs, share = next(search)
            spent |= dict.fromkeys(rungs, round(4 * share))
    except StopIteration as end:
        return end.value, spent


def learning(score):
    return Reading(False, score, score)


def test_the_ladder():
    assert [rate_at(rung, 0.01) for rung in range(-2, 3)] == [0.001, 0.003, 0.01, 0.03, 0.1]


@given(st.integers(-5, 5))
def test_it_goes_past_the_edge_to_a_best_rate_whose_neighbours_were_tried(best):
    chosen, spent = climbed(lambda rung, quarter: learning(abs(rung - best) + 1 / quarter))
    assert (chosen, {best - 1, best + 1} <= spent.keys()) == (best, True)
    assert sum(spent.values()) <= BUDGET


def test_hopeless_rates_stop_after_a_quarter():
    _, spent = climbed(lambda rung, quarter: learning(abs(rung - 0.4)))
    assert spent == {-1: 1, 0: 4, 1: 4, 2: 1}


def test_a_rate_that_is_still_on_a_plateau_is_not_cut_off():
    def reading(rung, quarter):
        return learning(0.01) if (rung, quarter) == (-1, 4) else Reading(True, 1.0 - rung / 1000, 1.0)

    assert climbed(reading)[0] == -1


def test_a_fast_start_does_not_decide():
    def reading(rung, quarter):
        return learning({1: 0.5, 0: 1.2 - quarter / 4}.get(rung, 2.0))

    assert climbed(reading)[0] == 0


def test_where_rates_diverge_it_goes_down_until_one_does_not():
    assert climbed(lambda rung, quarter: learning(-rung) if rung <= -3 else None)[0] == -3
    assert climbed(lambda rung, quarter: None)[0] is None


def outcome(document):
    return [(run["id"], run["results"], run["tuning"]) for run in document["runs"]]


@pytest.mark.slow
def test_every_entrant_is_searched_on_validation_alone_and_repeatably(here, monkeypatch):
    document, batch = seqarena.compare("adding", "tcn,gru", **SMALL), Adding.batch
    for run in document["runs"]:
        tuning = run["tuning"]
        finalists = [trial for trial in tuning["trials"] if trial["share"] == max(t["share"] for t in tuning["trials"])]
        assert {0.003, 0.01, 0.03} <= {trial["values"]["train.lr"] for trial in tuning["trials"]}
        assert record_of(run).spec.train["lr"] in [trial["values"]["train.lr"] for trial in finalists]
    assert {run.record.spec.split for run in find_runs(here / "runs/trials")} == {"valid"}
    assert not list(here.glob("runs/trials/**/*.safetensors"))

    def other_test_labels(self, split, indices):
        found = batch(self, split, indices)
        found.targets[:] += 5 * (split == "test")
        return found

    monkeypatch.setattr(Adding, "batch", other_test_labels)
    again = seqarena.compare("adding", "tcn,gru", out="again", **SMALL)
    assert [run["tuning"] for run in again["runs"]] == [run["tuning"] for run in document["runs"]]


@pytest.mark.slow
def test_an_interrupted_search_ends_as_an_undisturbed_one(here, monkeypatch):
    expected, step, calls = seqarena.compare("adding", "gru", out="whole", **SMALL), Trainer.step, []

    def stopping(self):
        calls.append(self)
        if len(calls) in (4, 11):
            raise KeyboardInterrupt
        step(self)

    monkeypatch.setattr(Trainer, "step", stopping)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            seqarena.compare("adding", "gru", **SMALL)
    assert outcome(seqarena.compare("adding", "gru", **SMALL)) == outcome(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", [{"trials": 0}, {"preset": "paper"}, {"set": SHORT_ADDING | {"train.lr": 0.02}}], ids=str
)
def test_when_there_is_no_search(here, change):
    (run,) = seqarena.compare("adding", "gru", **SMALL | change)["runs"]
    assert (run["tuning"], (here / "runs/trials").exists()) == (None, False)


def test_a_dry_run_counts_the_search(here, monkeypatch):
    monkeypatch.setattr("seqarena.study.dry_run.estimate.measure_step_time", lambda *_: step_time.StepTime(0.5, 0.0, 7))
    options = SMALL | {"seeds": 3, "dry_run": True}
    searched, plain = (seqarena.compare("adding", "gru", trials=trials, **options) for trials in (None, 0))
    assert (searched["run_count"], math.isclose(searched["seconds"], 2 * plain["seconds"])) == (6, True)


def test_the_wide_search_has_room_around_the_rates_that_the_arenas_baselines_often_choose(here):
    run = seqarena.run("adding", "gru", preset="quick", params=300, steps=1, trials=1, set=SHORT_ADDING)
    low, high = map(float, run["tuning"]["space"]["train.lr"].partition(",")[0].split(" to "))
    chosen = [record.spec.train["lr"] for task in ARENA_TASKS for record in shipped_records(task)]
    assert statistics.quantiles(chosen, n=10)[-1] < high / 2
    assert statistics.quantiles(chosen, n=10)[0] > low * 2
