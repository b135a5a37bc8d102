"""The LSTM, the GRU and the RNN as layers."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import seqarena.nn


@pytest.mark.parametrize("name", ["LSTM", "GRU", "RNN"])
def test_the_recurrent_layers_equal_pytorchs(name):
    ours, theirs, x = getattr(seqarena.nn, name)(6), getattr(nn, name)(6, 6, batch_first=True), torch.randn(2, 9, 6)
    theirs.load_state_dict({f"{key}_l0": value for key, value in ours.forwards.state_dict().items()})
    assert_close(ours(x), theirs(x)[0])


def test_chrono_spreads_the_time_constants_evenly_up_to_the_span():
    torch.manual_seed(0)
    cell = seqarena.nn.LSTM(500, chrono=200).forwards
    write, keep = (cell.bias_ih + cell.bias_hh).detach().split(500)[:2]
    assert np.quantile(keep.exp(), [0, 0.5, 1]) == pytest.approx([1, 100, 200], abs=12)
    assert_close(write, -keep)


def test_the_rnns_recurrence_starts_orthogonal():
    weight = seqarena.nn.RNN(7).forwards.weight_hh
    assert_close(weight @ weight.T, torch.eye(7))


@pytest.mark.parametrize("name", ["LSTM", "GRU", "RNN"])
def test_two_directions_equal_pytorchs_on_each_row_without_its_padding(name):
    ours, x = getattr(seqarena.nn, name)(6, causal=False), torch.randn(2, 7, 6)
    theirs = getattr(nn, name)(6, 6, batch_first=True, bidirectional=True)
    cells = {"": ours.forwards, "_reverse": ours.backwards}
    theirs.load_state_dict({f"{k}_l0{end}": v for end, cell in cells.items() for k, v in cell.state_dict().items()})
    assert_close(ours(x), ours.outward(theirs(x)[0]))
    assert_close(ours(x, torch.tensor([7, 4]))[1:, :4], ours.outward(theirs(x[1:, :4])[0]))
