"""Attention on padded heads."""

import pytest
import torch
from support import make_model
from torch.nn import functional
from torch.testing import assert_close

from seqarena.core.model import ModelInput
from seqarena.core.signature import Classes, Signature, Tokens
from seqarena.examine.measures.work import count_flops
from seqarena.nn.kernels.attention import fused_attention


@pytest.mark.parametrize(("size", "value_size"), [(1, 1), (5, 5), (8, 8), (9, 3)])
def test_it_equals_the_formula_and_its_padding_costs_no_flops(size, value_size):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, 7, each, requires_grad=True) for each in (size, size, value_size)]
    query, key, value = inputs
    scores = (query @ key.mT / size**0.5).masked_fill(torch.ones(7, 7).triu(1).bool(), -torch.inf)
    expected, found = scores.softmax(-1) @ value, fused_attention(*inputs, causal=True)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(y.square().sum(), inputs) for y in (found, expected)), atol=1e-4, rtol=1e-4)
    assert count_flops(lambda: fused_attention(*inputs)) == 2 * (2 * 3 * 7 * 7) * (size + value_size)


@pytest.mark.parametrize("model", ["transformer", "bert", "transformer-xl"])
def test_every_head_that_reaches_the_kernel_is_a_multiple_of_8(model, monkeypatch):
    sizes, attend = set(), functional.scaled_dot_product_attention

    def watched(*tensors, **options):
        sizes.update(each.shape[-1] for each in tensors[:3])
        return attend(*tensors, **options)

    monkeypatch.setattr(functional, "scaled_dot_product_attention", watched)
    predictor = make_model(model, Signature(Tokens(5), Classes(5), 6, causal=False), width=22, heads=2)
    predictor(ModelInput(torch.zeros(2, 6, dtype=torch.int64), None, None, 6, None))
    assert sizes == {16}
