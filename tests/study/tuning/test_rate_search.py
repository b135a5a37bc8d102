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
from seqarena.study.tuning.rate_search import AGAIN, Reading, bracket, rate_at
from seqarena.tasks.adding import Adding
from seqarena.training.trainer import Trainer

SMALL = {"preset": "quick", "params": "1k", "steps": 8, "seeds": 1, "set": SHORT_ADDING}


def searched(reading):
    """The chosen rung, and those that were tried."""
    search, tried = bracket(reading), []
    try:
        while True:
            tried += next(search)
    except StopIteration as end:
        return end.value, tried


def learning(score):
    return Reading(False, score, score, trivial=10.0)


def test_the_rates():
    assert [rate_at(rung, 0.01) for rung in range(-2, 3)] == [0.001, 0.003, 0.01, 0.03, 0.1]


@given(st.integers(-5, 5))
def test_it_goes_past_the_edge_to_a_best_rate_whose_neighbours_were_tried(best):
    chosen, tried = searched(lambda rung: learning(abs(rung - best)))
    assert (chosen, sorted(tried)) == (best, list(range(min(best, 0) - 1, max(best, 0) + 2)))


def test_a_lead_that_is_slight_or_at_chance_is_taken_but_not_followed():
    assert searched(lambda rung: learning(1 - rung / 100)) == (1, [-1, 0, 1])
    assert searched(lambda rung: Reading(True, 10.0 - rung, 1.0, 10.0)) == (1, [-1, 0, 1])


def test_an_accuracy_takes_a_rate_above_the_presets_only_for_a_real_lead():
    def chosen(*accuracies):
        return searched(lambda rung: Reading(False, -accuracies[(rung + 1) % AGAIN], -rung, -0.1, saturates=True))[0]

    assert (chosen(0.996, 1.0, 1.0), chosen(0.9, 0.96, 0.965), chosen(0.965, 0.96, 0.9)) == (0, 0, -1)
    assert (chosen(0.8, 0.9, 1.0, 0.1), chosen(0.8, 0.9, 1.0, 1.0)) == (1, 1)


@pytest.mark.parametrize(
    ("second_seeds", "chosen"), [({2: 0.99}, 2), ({2: 0.06, 1: 0.9}, 1), ({2: None, 1: 0.9}, 1), ({2: 0.06, 1: 0.8}, 0)]
)
def test_a_rate_above_the_presets_must_keep_its_lead_with_a_second_seed(second_seeds, chosen):
    accuracies = {-1: 0.67, 0: 0.86, 1: 0.88, 2: 1.0, 3: 0.07} | {AGAIN + k: v for k, v in second_seeds.items()}
    found, tried = searched(lambda n: accuracies[n] and Reading(False, -accuracies[n], 1.0, -0.06, saturates=True))
    assert (found, tried) == (chosen, list(accuracies))


def test_a_rate_that_learns_beats_a_lucky_one_at_chance():
    assert searched(lambda rung: learning(9.0) if rung == 0 else Reading(True, 8.0, 1.0, 10.0))[0] == 0


def test_where_rates_diverge_it_goes_down_until_one_does_not():
    assert searched(lambda rung: learning(-rung) if rung <= -3 else None)[0] == -3
    assert searched(lambda rung: None)[0] is None


def outcome(document):
    return [(run["id"], run["results"], run["tuning"]) for run in document["runs"]]


@pytest.mark.slow
def test_every_entrant_is_searched_on_validation_alone_and_repeatably(here, monkeypatch):
    document, batch = seqarena.compare("adding", "tcn,gru", **SMALL), Adding.batch
    for run in document["runs"]:
        tuning = run["tuning"]
        assert {0.003, 0.01, 0.03} <= {trial["values"]["train.lr"] for trial in tuning["trials"]}
        assert record_of(run).spec.train["lr"] == tuning["trials"][tuning["best"]]["values"]["train.lr"]
    # None is cut short, which would favour a fast start.
    assert {(run.record.spec.split, run.record.steps) for run in find_runs(here / "runs/trials")} == {("valid", 8)}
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
    tuned, plain = (seqarena.compare("adding", "gru", trials=trials, **options) for trials in (None, 0))
    assert (tuned["run_count"], math.isclose(tuned["seconds"], 2 * plain["seconds"])) == (6, True)


def test_the_wide_search_has_room_around_the_rates_that_the_arenas_baselines_often_choose(here):
    run = seqarena.run("adding", "gru", preset="quick", params=300, steps=1, trials=1, set=SHORT_ADDING)
    low, high = map(float, run["tuning"]["space"]["train.lr"].partition(",")[0].split(" to "))
    chosen = [record.spec.train["lr"] for task in ARENA_TASKS for record in shipped_records(task)]
    assert statistics.quantiles(chosen, n=10)[-1] < high / 2
    assert statistics.quantiles(chosen, n=10)[0] > low * 2


def test_a_trial_on_text_is_scored_on_a_sample_of_the_whole_validation_split(here):
    for split, text in {"train": "abcd " * 400, "valid": "zzzz " * 20 + "abcd " * 180, "test": "dcba " * 40}.items():
        (here / f"{split}.txt").write_text(text)
    fields = {"task.tokenizer": "bytes", "task.window": 8, "task.copies": "keep", "train.valid_limit": 100}
    fields |= {"train.validations": 1, "train.tokens_per_parameter": None, "model.width": 8}
    seqarena.compare(".", "gru", preset="quick", steps=20, seeds=1, set=fields, out=here / ".runs")
    trials = [run.record for run in find_runs(here / ".runs/trials")]
    assert len(trials) >= 3
    for trial in trials:
        assert trial.result.metrics == pytest.approx(trial.history[0].result.metrics)
