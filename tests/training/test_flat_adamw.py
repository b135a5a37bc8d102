"""The flat AdamW and clipping, against PyTorch's own."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from seqarena.training.flat_adamw import FlatAdamW, clip_gradients


def weights():
    torch.manual_seed(0)
    return [nn.Parameter(each) for each in (torch.randn(3, 5), torch.randn(4, 2).T, torch.randn(()), torch.randn(7))]


def built(kind, own):
    return kind([{"params": own[:3]}, {"params": own[3:], "weight_decay": 0.0, "lr": 0.3}], 0.1, weight_decay=0.2)


def test_it_is_adamw_through_missing_gradients_replaced_weights_and_each_others_checkpoints():
    ours, theirs = weights(), weights()
    optimizers = built(FlatAdamW, ours), built(torch.optim.AdamW, theirs)
    for step, missing in enumerate([{0, 3}, {0}, (), (), {1}, (), (), ()]):
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            grad = torch.randn_like(pair[0])
            for each in pair:
                each.grad = None if place in missing else grad.clone()
                each.data = each.data.clamp(-1, 1) if step == 3 else each.data
        for optimizer in optimizers:
            optimizer.step()
        states = [copy.deepcopy(optimizer.state_dict()) for optimizer in optimizers]
        assert_close(ours, theirs)
        assert_close(states[0]["state"], states[1]["state"])
        if step == 5:
            for optimizer, state in zip(optimizers, reversed(states), strict=True):
                optimizer.load_state_dict(state)


@pytest.mark.parametrize("scale", [0.01, 10, math.inf, math.nan])
def test_clipping_is_pytorchs(scale):
    ours, theirs = weights(), weights()
    for place, each in enumerate([*ours[1:], *theirs[1:]]):
        each.grad = each.detach() * (scale if place % 3 else 0.01)
    clip_gradients(ours, 0.5)
    nn.utils.clip_grad_norm_(theirs, 0.5)
    assert_close([each.grad for each in ours], [each.grad for each in theirs], equal_nan=True)
