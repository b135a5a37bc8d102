"""A plan with tuned values is the one that a user who had set them would get, and costs no new look at the layer."""

import pytest
from support import CPU, SHORT_ADDING
from torch import nn

from seqarena.study.driver import plan_all
from seqarena.study.options import RunOptions
from seqarena.study.request import parse_request


class Linear(nn.Module):
    builds = 0

    def __init__(self, width):
        super().__init__()
        Linear.builds += 1
        self.linear = nn.Linear(width, width)

    def forward(self, x):
        return self.linear(x)


def plan_of(model, fields=None, **options):
    given = RunOptions("adding", model, preset="quick", params=1000, set=SHORT_ADDING | (fields or {}), **options)
    return plan_all(parse_request(given), CPU)[0]


@pytest.mark.parametrize("budget", [{}, {"flops": 1e9}])
@pytest.mark.parametrize("values", [{"train.lr": 0.123, "train.beta2": 0.9}, {"model.dropout": 0.25, "train.lr": 0.5}])
def test_a_varied_plan_equals_one_that_is_planned_with_those_values(values, budget):
    varied, planned = plan_of("gru", **budget).varied(values, CPU), plan_of("gru", values, **budget)
    for name in ("recipe", "parameters", "beyond_preset", "declared", "warnings", "receptive_field"):
        assert getattr(varied, name) == getattr(planned, name), name
    assert varied.settings.model_dump() == planned.settings.model_dump()


def test_a_trial_sees_only_validation_and_builds_no_layer():
    plan, builds = plan_of(Linear), Linear.builds
    trial = plan.as_trial({"train.lr": 0.5, "model.dropout": 0.25}, CPU)
    assert (trial.recipe.lr, trial.settings.dropout) == (0.5, 0.25)
    assert (trial.scope.split, trial.setup.is_trial) == ("valid", True)
    assert Linear.builds == builds > 0
