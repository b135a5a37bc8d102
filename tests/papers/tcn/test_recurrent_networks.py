"""The recurrent networks against PyTorch's own."""

import pytest
import torch
from support import make_model
from torch import nn
from torch.testing import assert_close

from seqarena.core.signature import Classes, Signature, Vectors

CAUSAL, WHOLE = (Signature(Vectors(5), Classes(3), 40, causal=causal) for causal in (True, False))


def backbone(name, signature=WHOLE, **fields):
    return make_model(name, signature, **fields).backbone.double()


def run(module, x):
    return module(x, lengths=None, state=None, keep=x.shape[1])


def sequences(length=7, scale=1.0):
    return (scale * torch.randn(2, length, 5, dtype=torch.float64)).requires_grad_()


@pytest.mark.parametrize("signature", [CAUSAL, WHOLE], ids=["causal", "bidirectional"])
@pytest.mark.parametrize(("name", "kind"), [("lstm", nn.LSTM), ("gru", nn.GRU), ("rnn", nn.RNN)])
def test_recurrent_models_are_pytorchs(name, kind, signature):
    ours, x = backbone(name, signature, layers=2), sequences()
    plain = kind(5, 12, 2, batch_first=True, bidirectional=not signature.causal).double()
    plain.load_state_dict({
        f"{key}_l{depth}{suffix}": value
        for suffix, cells in (("", ours.cells), ("_reverse", ours.backward_cells))
        for depth, cell in enumerate(cells)
        for key, value in cell.state_dict().items()
    })  # fmt: skip
    assert_close(run(ours, x).hidden, plain(x)[0])


def test_recurrent_dropout_drops_the_same_weights_for_the_whole_sequence():
    lstm = backbone("lstm", CAUSAL, recurrent_dropout=0.5)
    run(lstm, sequences(20)).hidden.sum().backward()
    assert (lstm.cells[0].weight_hh.grad == 0).float().mean().item() == pytest.approx(0.5, abs=0.1)
    assert lstm.cells[0].weight_ih.grad.all()


def test_the_forget_bias_goes_to_the_forget_gate():
    plain, biased = (backbone("lstm", CAUSAL, forget_bias=bias).cells[0].bias_ih for bias in (0, 5))
    assert (biased - plain).round().tolist() == [0] * 12 + [5] * 12 + [0] * 24
