"""The influence of earlier positions, against models whose influence is known."""

import pytest
import torch
from support import CPU, make_model, make_task

from seqarena import InputError
from seqarena.core.model import ModelOutput, Predictor
from seqarena.examine.measures.influence import measure_influence
from seqarena.models.heads import RegressionHead


class Filter(Predictor):
    """The sum over distances d of taps[d] × the first channel."""

    def __init__(self, taps):
        super().__init__()
        self.taps, self.head = torch.tensor(taps), RegressionHead.without_weights()

    def forward(self, query, state=None):
        return ModelOutput(query.inputs[..., 0].flip(1)[:, : len(self.taps)] @ self.taps[:, None])


def test_a_linear_filters_influence_is_its_taps():
    influence = measure_influence(Filter([1.0, -4.0, 0.0, 2.0]), make_task("adding", length=6), "test", CPU)
    assert (influence.distances, influence.shares, influence.examples) == ([*range(6)], [0.25, 1, 0, 0.5, 0, 0], 16)


def test_a_long_sequence_is_thinned_without_losing_a_single_peak():
    influence = measure_influence(Filter([0.0] * 4001 + [1.0]), make_task("adding", length=5000), "valid", CPU)
    assert len(influence.distances) <= 2048
    assert [d for d, share in zip(influence.distances, influence.shares, strict=True) if share] == [3999]


@pytest.mark.parametrize(
    ("name", "fields"), [("ptb-char", {"window": 12}), ("jsb", {}), ("copy-memory", {"length": 3})]
)
def test_a_tcns_influence_ends_with_its_receptive_field(tiny_data, name, fields):
    task = make_task(name, tiny_data, **fields)
    shares = measure_influence(make_model("tcn", task.signature, levels=1), task, "test", CPU).shares
    assert min(shares[:5]) > 0
    assert set(shares[5:]) == {0}


def test_lanes_are_joined_into_a_whole_window(tiny_data):
    task = make_task("ptb-char", tiny_data, stateful=True, window=12, stride=5, lanes=2)
    model = make_model("lstm", task.signature)
    influence = measure_influence(model, task, "test", CPU)
    assert (influence.distances, influence.examples) == ([*range(12)], 2)
    assert influence.shares[0] > influence.shares[-1] > 0
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_task_that_is_read_whole_has_no_earlier_positions():
    with pytest.raises(InputError, match="no position comes before"):
        measure_influence(Filter([1.0]), make_task("bit-copy"), "test", CPU)
