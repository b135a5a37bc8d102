"""The head for tokens against PyTorch's own."""

import torch
from support import make_model
from torch import nn
from torch.testing import assert_close

from seqarena.core.signature import Signature, Tokens
from seqarena.models import softmax
from seqarena.models.softmax import TokenHead


def test_adaptive_softmax_is_pytorchs():
    torch.manual_seed(0)
    ours, plain = TokenHead(6, 30, (4, 11), None).double(), nn.AdaptiveLogSoftmaxWithLoss(6, 30, [4, 11], 1.0).double()
    plain.head = nn.Linear(6, 6).double()
    with torch.no_grad():
        plain.head.weight.copy_(torch.cat([ours.weight[:4], ours.clusters.weight]))
        plain.head.bias.copy_(torch.cat([ours.bias[:4], ours.clusters.bias]))
        for tail, rows in zip(plain.tail, (ours.weight[4:11], ours.weight[11:]), strict=True):
            tail[0].weight.copy_(torch.eye(6))
            tail[1].weight.copy_(rows)
    hidden = 5 * torch.randn(30, 6).double()
    assert_close(ours(hidden), plain.log_prob(hidden))
    assert_close(ours.answer(hidden), plain.predict(hidden))
    for targets in (torch.arange(30), torch.arange(30) % 4):  # the second leaves both clusters empty
        assert_close(ours.loss(hidden, targets), -plain(hidden, targets).output)


def test_adaptive_softmax_never_builds_the_full_logits(monkeypatch):
    shapes = []
    monkeypatch.setattr(softmax, "linear_cross_entropy", lambda x, w, *_: shapes.append((len(x), len(w))) or x[:, 0])
    TokenHead(4, 50_000, (100, 1000), None).loss(torch.randn(64, 4), torch.tensor([0] * 60 + [500] * 3 + [40_000]))
    assert sorted(shapes) == [(1, 49_000), (3, 900), (64, 102)]


def test_tied_weights_count_once_and_complex_ones_twice():
    signature = Signature(Tokens(100), Tokens(100), 8)
    tied, untied = (make_model("rnn", signature, embedding=12, tied=each) for each in (True, False))
    assert tied.count_parameters() == 100 * 12 + 100 + 2 * (12 * 12 + 12)
    assert untied.count_parameters() == tied.count_parameters() + 100 * 12
    before = tied.count_parameters()
    tied.modes = nn.Parameter(torch.zeros(5, dtype=torch.complex64))
    assert tied.count_parameters() == before + 10
