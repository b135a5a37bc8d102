"""Ladders: their rows against solvers, their sets, and the commands that take them."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from support import cli, make_task, record_of

import seqarena
from seqarena.core.task import BatchRequest

LADDER = {"rungs": [4, 8], "test_rungs": [16], "eval_size": 6}
FIELDS = {f"task.{name}": value for name, value in LADDER.items()}
SMALL = {"preset": "quick", "params": "2k", "steps": 4}


# A solver gives every answer that a row determines, by position.
def recall(row):
    pairs = len(row) // 4
    values = dict(zip(row[: 2 * pairs : 2], row[1 : 2 * pairs : 2], strict=True))
    assert len(values) == pairs
    return {at: values[token] for at, token in enumerate(row) if at >= 2 * pairs and token in values}


def copy(row):
    return dict(enumerate((token for token in row if 0 < token < 15), row.index(15)))


def induction(row):
    assert row.count(0) == 2
    return {len(row) - 1: row[row.index(0) + 1]}


def parity(row):
    return {at: sum(row[: at + 1]) % 2 for at in range(len(row))}


def word_problem(row):
    elements = list(itertools.permutations(range(3)))
    products = itertools.accumulate((elements[token] for token in row[1:]), lambda p, q: tuple(q[i] for i in p))
    return {at: elements.index(product) for at, product in enumerate(products, 1)}


# The unit of a rung, the solver, and how many answers are due in a held-out row of rung 16.
PROBES = {
    "mqar": ("pairs", recall, 16),
    "selective-copy": ("tokens", copy, 16),
    "induction": ("length", induction, 1),
    "parity": ("length", parity, 4),
    "word-problem": ("length", word_problem, 4),
}


def answers(batch):
    targets = iter(batch.targets.tolist())
    return [{at: next(targets) for at in np.flatnonzero(scored).tolist()} for scored in batch.scored]


def steps(task, count, seed=0):
    return [batch for step in range(count) for batch in task.train_batches(BatchRequest(seed, step, 3, 0))]


@pytest.mark.parametrize("name", PROBES)
def test_a_solver_agrees_with_every_target_and_only_the_last_are_scored(name):
    (unit, solve, due), task = PROBES[name], make_task(name, **LADDER)
    (top,) = task.eval_batches(f"test/{unit}=16", 64, None)
    for row, found in zip(top.inputs.tolist(), answers(top), strict=True):
        assert found == dict(list(solve(row).items())[-due:])
    for batch in steps(task, 4):
        for row, found in zip(batch.inputs.tolist(), answers(batch), strict=True):
            assert found
            assert found.items() <= solve(row).items()


def test_a_held_out_trigger_lies_far_from_its_question():
    (batch,) = make_task("induction", rungs=[42], eval_size=200).eval_batches("test", 200, None)
    assert set((batch.inputs == 0).argmax(axis=1)) == set(range(10))


def test_each_turn_trains_every_rung_once_on_as_many_positions_and_no_test_rung():
    task = make_task("parity", rungs=[2, 4, 8], test_rungs=[16])
    shapes = [batch.inputs.shape for batch in steps(task, 30)]
    turns = [tuple(shapes[start : start + 3]) for start in range(0, 30, 3)]
    assert {frozenset(turn) for turn in turns} == {frozenset({(12, 2), (6, 4), (3, 8)})}
    assert len(set(turns)) > 1
    assert not np.array_equal(steps(task, 1)[0].inputs, steps(task, 1, seed=1)[0].inputs)


def test_a_split_is_its_rungs_sets_and_a_limit_takes_as_many_of_each():
    def rows(name, limit=None):
        return [tuple(row) for batch in task.eval_batches(name, 2, limit) for row in batch.inputs.tolist()]

    task = make_task("induction", **LADDER)
    assert rows("test") == [row for name in task.eval_sets("test", None)[1:] for row in rows(name)]
    assert Counter(map(len, rows("valid", 6))) == {4: 2, 8: 2, 16: 2}
    assert not {*rows("test/length=16")} & {*rows("valid/length=16")}


def test_adding_trains_on_the_sum_so_far_and_is_right_within_its_tolerance():
    task = make_task("adding", dense_targets=True, **LADDER | {"eval_size": 300})
    (batch,) = steps(task, 1)
    sums = [list(itertools.accumulate(number * mark for number, mark in row)) for row in batch.inputs.tolist()]
    assert batch.targets.ravel() == pytest.approx(np.ravel(sums))
    (held_out,) = task.eval_batches("test/length=16", 300, None)
    right = task.metrics[0].numerator(task.baseline_scores(held_out))
    assert np.array_equal(right, abs(held_out.inputs.prod(axis=2).sum(axis=1) - 1) < 0.08)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mqar", "adding"])
def test_a_runs_score_is_the_mean_of_its_rungs_and_its_saved_predictions_score_the_same(name, here):
    run = seqarena.run(name, "gru", set=FIELDS, **SMALL)
    whole, *rungs = (result["metrics"]["accuracy"] for key, result in run["results"].items() if "test" in key)
    assert (len(rungs), whole) == (3, pytest.approx(np.mean(rungs)))
    assert record_of(run).scoring.training_range == {"pairs" if name == "mqar" else "length": 8}
    seqarena.eval(run["path"], save_predictions="saved.jsonl")
    scored = seqarena.score("saved.jsonl", task=name, preset="quick", set=FIELDS)
    assert scored["metrics"]["accuracy"] == pytest.approx(whole)


@pytest.mark.slow
def test_a_run_of_one_length_can_be_scored_on_a_ladder(here):
    run = seqarena.run("parity", "gru", set={"task.length": 8, "task.shortest": None, "task.eval_size": 6}, **SMALL)
    scored = seqarena.eval(run["path"], set={"task.rungs": [4, 8], "task.test_rungs": [16]})
    assert list(scored["results"]) == ["test", "test/length=4", "test/length=8", "test/length=16"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("parity --set task.test_rungs=64", "task.rungs"),
        ("parity --set task.rungs=8,16 --set task.test_rungs=16", "above the highest of task.rungs, 16"),
        ("parity --set task.rungs=8,16 --set task.length=32", "task.rungs=none"),
        ("mqar --set task.rungs=4,64 --set task.vocabulary=64", "task.vocabulary=130"),
        ("induction --set task.rungs=2,8", "task.rungs cannot hold 2"),
    ],
)
def test_a_ladder_that_cannot_be_climbed_gets_one_message(words, message, here):
    task, *flags = words.split()
    result = cli("run", task, "gru", "--preset", "quick", *flags)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


class Overflowing(torch.nn.Linear):
    """Once it has trained, it overflows past 12 positions."""

    def forward(self, x):
        return super().forward(x) * (torch.inf if x.shape[1] > 12 and self.bias.any() else 1)


def overflowing(width):
    layer = Overflowing(width, width)
    torch.nn.init.zeros_(layer.bias)
    return layer


@pytest.mark.parametrize("name", ["adding", "parity"])
def test_an_overflow_beyond_training_costs_only_that_rung(name, here):
    run = seqarena.run(name, overflowing, set=FIELDS, **SMALL)
    assert (run["status"], list(run["failed_sets"])) == ("done", ["test/length=16"])
    scores = [run["results"][f"test/length={rung}"]["metrics"]["accuracy"] for rung in (4, 8)]
    trivial = seqarena.run(name, "gru", set=FIELDS, **SMALL)["results"]["test/length=16"]["baseline"]["accuracy"]
    assert run["results"]["test"]["metrics"]["accuracy"] == pytest.approx(np.mean([*scores, trivial]))
