"""Attention against its plain form."""

import pytest
import torch
from torch.testing import assert_close

from seqarena.nn.kernels.rotary import rotate
from seqarena.nn.layers.self_attention import SelfAttention


@pytest.mark.parametrize("causal", [True, False])
def test_attention_is_the_plain_softmax_form(causal):
    torch.manual_seed(0)
    layer, x = SelfAttention(11, 2, causal).double(), torch.randn(2, 6, 11).double()
    q, k, v = (part.view(2, 6, 2, 5).transpose(1, 2) for part in layer.inward(x).chunk(3, -1))
    scores = rotate(q) @ rotate(k).transpose(2, 3) / 5**0.5
    if causal:
        scores = scores.masked_fill(torch.ones(6, 6).triu(1).bool(), -torch.inf)
    assert_close(layer(x), layer.outward((scores.softmax(-1) @ v).transpose(1, 2).flatten(2)))


def test_rotary_scores_depend_on_distance_alone():
    q, k = (rotate(torch.randn(7).double().expand(9, 7)) for _ in range(2))
    scores = q @ k.t()
    assert_close(scores[1:, 1:], scores[:-1, :-1])
    assert not torch.isclose(scores[0, 0], scores[0, 3])
