"""What a dry run measures, and how it adds that up."""

import json
from itertools import count
from types import SimpleNamespace

import pytest
from support import SHORT_ADDING, SHORT_ALGORITHM, cli
from torch.nn import functional

import seqarena
from seqarena.nn import SelfAttention
from seqarena.study.dry_run import step_time
from seqarena.tasks.base import IndexedTask
from seqarena.training.gradients import Gradients

SMALL = {"preset": "quick", "params": 500, "set": SHORT_ADDING}


def test_a_curriculum_is_timed_at_its_last_stage(here, monkeypatch):
    lengths, add_up = [], Gradients.add_up

    def watched(self, batches):
        lengths.append(max(batch.inputs.shape[1] for batch in batches))
        add_up(self, batches)

    monkeypatch.setattr(Gradients, "add_up", watched)
    fields = SHORT_ALGORITHM | {"train.curriculum": 0.1, "task.length": 20, "task.test_lengths": [20]}
    seqarena.compare("bit-copy", "dngpu", preset="quick", set=fields, dry_run=True)
    timed, lengths[:] = lengths[:5], []
    seqarena.run("bit-copy", "dngpu", preset="quick", set=fields, steps=5)
    assert sum(timed) > 1.5 * sum(lengths[-5:])


def test_drawing_the_validation_split_is_not_charged_to_each_of_its_examples(here, monkeypatch):
    clock, eval_batches = count(), IndexedTask.eval_batches  # each reading of the clock takes a second

    def drawn_in_an_hour(*arguments):
        nonlocal clock
        clock = count(next(clock) + 3600)
        yield from eval_batches(*arguments)

    monkeypatch.setattr(step_time, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    usual = seqarena.run("adding", "gru", steps=10, dry_run=True, **SMALL)["seconds"]
    monkeypatch.setattr(IndexedTask, "eval_batches", drawn_in_an_hour)
    assert seqarena.run("adding", "gru", steps=10, dry_run=True, **SMALL)["seconds"] == usual > 0


@pytest.mark.slow
def test_a_dry_run_adds_up_the_measured_steps_and_writes_nothing(here, monkeypatch):
    arguments = ["compare", "adding", "--models", "gru", "--preset", "quick", "--trials", 2, "--dry-run"]
    monkeypatch.setattr("seqarena.study.dry_run.estimate._SECONDS_OF_MEASURING", 0.01)
    assert "5 runs, about" in cli(*arguments).stdout
    monkeypatch.setattr(
        "seqarena.study.dry_run.estimate.measure_step_time", lambda *_: step_time.StepTime(0.5, 0.01, 7)
    )
    document = seqarena.compare("adding", "tcn,gru", trials=2, steps=10, dry_run=True, **SMALL)
    each_run = 10 * 0.5 + (2 + 1) * 20 * 0.01
    assert (document["run_count"], document["seconds"]) == (10, pytest.approx(10 * each_run))
    assert json.dumps(document)
    assert not list(here.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("model", ["transformer", lambda width: SelfAttention(width)], ids=["ours", "plug-in"])
def test_a_dry_run_projects_a_step_that_would_take_hours_from_short_rows(here, monkeypatch, model):
    lengths, attend = [], functional.scaled_dot_product_attention

    def watched(query, *rest, **options):
        lengths.append(query.shape[-2])
        assert lengths[-1] < 30_000
        return attend(query, *rest, **options)

    monkeypatch.setattr(functional, "scaled_dot_product_attention", watched)
    fields = {"task.length": 60_000, "train.batch_size": 1024}
    (row,) = seqarena.run("adding", model, preset="quick", steps=1, set=fields, dry_run=True)["plan"]
    assert (row["projected"], row["memory_bytes"], row["seconds"] > row["step_seconds"] > 10) == (True, None, True)
    assert len(set(lengths)) > 1
