"""The ranking with ties."""

import numpy as np
import pytest
from made_up_runs import around, runs

from seqarena.analysis.analysis import analyse


def ranked(*entrants):
    (ranking,) = analyse([record for records in entrants for record in records]).rankings
    return {standing.row.label: standing for standing in ranking.standings}


def ranks(found):
    return {label: standing.rank for label, standing in found.items()}


def on_top(found):
    return [label for label, standing in found.items() if standing.top]


def test_clear_gaps_give_single_ranks_whichever_way_the_metric_points():
    means = {"b": 0.2, "c": 0.3, "a": 0.1}
    found = ranked(*(runs(name, around(means[name], turn=i), metric="mse") for i, name in enumerate(means)))
    assert (ranks(found), on_top(found)) == ({"a": "1", "b": "2", "c": "3"}, ["a"])
    assert (found["b"].better_than, found["b"].worse_than, found["b"].tied_with) == (["c"], ["a"], [])


def test_a_tie_with_the_best_is_not_on_top_if_a_third_beats_it():
    found = ranked(runs("noisy", around(0.82, 0.05)), runs("b", around(0.81, turn=1)), runs("c", around(0.78, turn=2)))
    assert found["noisy"].tied_with == ["b", "c"]
    assert (ranks(found), on_top(found)) == ({"noisy": "1–3", "b": "1–2", "c": "2–3"}, ["noisy", "b"])


def test_a_lead_on_unequal_terms_is_neither_a_win_nor_a_tie():
    found = ranked(runs("large", around(0.9), parameters=40_000), runs("small", around(0.7, turn=1)))
    assert (found["large"].not_comparable_with, found["large"].tied_with) == (["small"], [])
    assert (ranks(found), on_top(found)) == ({"large": "1–2", "small": "1–2"}, [])


@pytest.mark.parametrize("leader", [[*around(0.9, seeds=4), "failed"], [0.9]])
def test_nobody_wins_by_default_behind_a_leader_that_cannot(leader):
    assert on_top(ranked(runs("a", leader), runs("b", around(0.7, turn=1)), runs("c", around(0.6, turn=2)))) == []


def test_failures_and_models_at_chance_are_never_on_top():
    found = ranked(
        runs("good", around(0.9, seeds=3)),
        runs("crashed", [*around(0.899, seeds=3, turn=1), "out_of_memory"]),
        runs("chance", [0.5] * 3),
        runs("diverged", ["diverged"] * 3),
        runs("failed", ["failed"] * 3),
    )
    assert found["good"].tied_with == ["crashed", "chance", "diverged"]  # three seeds could be luck among six pairs
    assert (on_top(found), found["failed"].ranks) == (["good"], None)


@pytest.mark.slow
def test_the_ranges_hold_the_true_ranks_of_all_models_at_once():
    generator, means, missed, narrowed = np.random.default_rng(0), [0.8, 0.799, 0.77, 0.769, 0.7], 0, 0
    for _ in range(40):
        found = ranked(*(runs(str(i), generator.normal(mean, 0.01, 5).tolist()) for i, mean in enumerate(means, 1)))
        missed += not all(each.ranks[0] <= int(label) <= each.ranks[1] for label, each in found.items())
        narrowed += found["5"].rank == "5"
    assert missed <= 2
    assert narrowed >= 30
