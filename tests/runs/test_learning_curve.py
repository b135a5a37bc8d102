"""Whether a run was still improving, on curves whose answer is known."""

import numpy as np
import pytest
from made_up_runs import along, runs

from seqarena.analysis.results_table import summarise
from seqarena.runs.learning_curve import still_improving, trend

RISING = [0.55, 0.6, 0.65, 0.7, 0.74, 0.77, 0.79, 0.81]
LEVEL = [0.6, 0.75, 0.8, 0.8, 0.8, 0.8, 0.8, 0.8]
NLL = {"metric": "nll", "baseline": 4.0}
CREEPING = [4.21, 4.2, 4.19, 4.18, 4.16, 4.14]
FALLING = [0.46, 0.27, 0.22, 0.2, 0.17, 0.16, 0.14]
SLOWING = [1.3, 1.2, 1.14, 1.1, 1.08, 1.065, 1.055, 1.045]


@pytest.mark.parametrize(
    ("curve", "options", "expected"),
    [
        (RISING, {}, "improving"),
        (LEVEL, {}, "stopped"),
        ([*LEVEL[:6], 0.803, 0.806], {}, "stopped"),  # what a falling rate gives any run
        ([0.5, 0.5, 0.5, 0.5, 0.5, 0.6, 0.9, 1.0], {}, "stopped"),  # nothing is left to gain
        ([0.6, 0.8, 0.85, 0.8, 0.75, 0.7, 0.76, 0.82], {}, "stopped"),  # it only recovers
        ([0.5] * 6, {"losses": [0.7, 0.693, 0.693, 0.69, 0.68, 0.66]}, "improving"),
        ([0.5] * 6, {"losses": [0.7, 0.693, 0.693, 0.72, 0.7, 0.693]}, "stopped"),
        ([0.52] * 6, {"losses": CREEPING, "count": 2000}, "improving"),
        ([0.52] * 6, {"losses": CREEPING, "count": 100}, "stopped"),
        ([0.8] * 6, {"losses": CREEPING, "count": 2000}, "stopped"),
        ([0.7] * 6, {"losses": [1.7, 1.6, 1.58, 1.55, 1.5, 1.4]}, "improving"),
        (
            [0.9] * 10,
            {"losses": [*FALLING, 0.16, 0.18, 0.2], "train": {"schedule": "cosine"}},
            "stopped",
        ),  # it overfits
        ([0.9] * 10, {"losses": [*FALLING, 0.13, 0.18, 0.2], "train": {"schedule": "cosine"}}, "improving"),
        ([0.7, 0.7, 0.76], {"count": 100}, "stopped"),
        ([0.6, 0.65, 0.68, 0.7, 0.73, 0.76], {"count": 100}, "improving"),
        ([0.6, 0.65, 0.68, 0.7, 0.66, 0.76], {"count": 100}, "stopped"),
        ([0.7, 0.7, 0.76], {"count": 10_000}, "improving"),
        ([0.7, 0.7, 0.76], {"count": 100, "losses": [0.6, 0.6, 0.585]}, "improving"),
        ([0.6, 0.7, 0.75, 0.8, 0.8, 0.8], {"train": {"schedule": "cosine"}, "count": 10_000}, "improving"),
        ([0.6, 0.7, 0.75, 0.8, 0.8, 0.8], {"train": {"schedule": "linear", "decay_start": 0.75}}, "stopped"),
        ([3.0, 2.8, 2.6, 2.5, 2.4, 2.3], NLL, "improving"),
        ([3.0, 2.5, 2.3, 2.35, 2.4, 2.5], NLL, "stopped"),  # it overfits
        (SLOWING, NLL | {"cost": {"passes": 0.9}}, "improving"),
        (SLOWING, NLL | {"cost": {"passes": 30}}, "stopped"),
        ([200, 120, 100, 90, 85, 82], {"metric": "perplexity", "baseline": 700}, "improving"),
        ([0.1, 1e-3, 1e-5], {"metric": "mse", "baseline": 0.17}, "stopped"),
        ([0.17, 0.1699, 0.1698], {"metric": "mse", "baseline": 0.17}, "stopped"),
        ([0.8, 0.8], {}, "unknown"),
        ([1.0], {}, "stopped"),
    ],
)
def test_the_trend_of_a_curve(curve, options, expected):
    (record,) = along("a", [curve], **options)
    assert (trend(record), still_improving(record)) == (expected, expected != "stopped")


def test_a_curriculum_that_still_advances_counts():
    (record,) = along("a", [[0.5] * 4])
    for stages, expected in (([1, 2, 3, 4], "improving"), ([1, 4, 4, 4], "stopped")):
        history = [entry.updated(stage=stage) for entry, stage in zip(record.history, stages, strict=True)]
        assert trend(record.updated(history=history)) == expected


def test_scores_without_a_curve_are_not_said_to_improve_or_to_have_stopped():
    (record,) = runs("a", [0.8], external=True, history=[])
    assert (trend(record), still_improving(record)) == ("unknown", False)


@pytest.mark.parametrize(
    ("count", "rise", "least", "most"), [(128, 0, 0, 0.05), (2000, 0, 0, 0.05), (2000, 0.2, 0.9, 1)]
)
def test_noise_is_seldom_taken_for_a_gain_and_seldom_hides_one(count, rise, least, most):
    curves = np.random.default_rng(0).binomial(count, np.linspace(0.7, 0.7 + rise, 8), (200, 8)) / count
    assert least <= np.mean([still_improving(record) for record in along("a", curves, count=count)]) <= most


@pytest.mark.parametrize(("rising", "level", "expected"), [(1, 2, True), (1, 5, False), (2, 4, True), (0, 3, False)])
def test_a_row_is_still_improving_if_a_third_of_its_seeds_are(rising, level, expected):
    (table,) = summarise(along("a", [RISING] * rising + [LEVEL] * level))
    assert table.rows[0].still_improving is expected


def test_at_chance_one_seed_is_enough():
    stirring = along("a", [[0.5] * 3], losses=[0.7, 0.69, 0.6], first_seed=9)
    (table,) = summarise(along("a", [[0.5] * 3] * 5) + stirring)
    assert table.rows[0].still_improving
