"""What a budget pays for, worked out on paper."""

import pytest

from seqarena.core.budget import Budget


@pytest.mark.parametrize(
    ("budget", "cost", "steps"),
    [
        (Budget(40), 0.3, 40),
        (Budget(60, "seconds"), 0.25, 240),
        (Budget(1, "seconds"), 9, 1),
        (Budget(1e9, "flops"), 3e7, 33),
    ],
)
def test_the_steps_that_it_pays_for(budget, cost, steps):
    assert budget.steps(cost) == steps


def test_rounding_moves_no_validation():
    budget = Budget(49)  # in floating point, 49 × (1 / 49) is less than 1
    assert [budget.parts_spent(49, step, budget.spent(step, 0)) for step in range(50)] == list(range(50))


def test_by_the_clock_the_schedule_expects_the_pace_so_far_to_hold():
    budget = Budget(60, "seconds")
    assert budget.expected_steps(100, budget.spent(100, 15)) == 400
