"""What a layer's forward and step are given, and what becomes of their answers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import CPU, SHORT_ADDING, record_of
from torch import nn
from torch.testing import assert_close

import seqarena
from seqarena.core.batch import Batch
from seqarena.core.signature import Signature, Vectors
from seqarena.core.train_config import TrainConfig
from seqarena.examine.checks.harness.warmed_model import users_layers
from seqarena.examine.checks.stepping import check_stepping
from seqarena.examine.direction import direction_and_padding
from seqarena.models.blueprint import Blueprint
from seqarena.models.resolve import find_architecture
from seqarena.study.driver import plan_all
from seqarena.study.options import RunOptions
from seqarena.study.request import parse_request
from seqarena.training.gradients import Gradients
from seqarena.training.optimizer import build_optimizer
from seqarena.training.state import TrainingState

CAUSAL, BOTH_WAYS = (Signature(Vectors(2), Vectors(1), 12, causal) for causal in (True, False))


def model_of(factory, signature=CAUSAL, **fields):
    torch.manual_seed(0)
    architecture = find_architecture(factory)
    return architecture.build(architecture.fields(signature)(**{"width": 8} | fields), signature)


def bare(factory, signature=CAUSAL, **fields):
    return users_layers(model_of(factory, signature, **fields), CPU)[0]


@pytest.mark.parametrize("factory", [nn.LSTM, nn.GRU, lambda width: nn.GRU(width, width)])
def test_a_recurrent_layer_of_torch_runs_along_each_row(factory):
    mixer, x = bare(factory).module, torch.randn(3, 5, 8)
    assert_close(mixer(x, None), torch.stack([mixer.layer(row)[0] for row in x]))


@pytest.mark.parametrize("signature", [CAUSAL, BOTH_WAYS])
@pytest.mark.parametrize(
    ("factory", "fields"),
    [(nn.TransformerEncoderLayer, {"nhead": 2, "dim_feedforward": 8}), (nn.MultiheadAttention, {"num_heads": 2})],
)
def test_attention_of_torch_looks_ahead_only_where_it_may(factory, fields, signature):
    layer, x = bare(factory, signature, **fields), torch.randn(2, 6, 8)
    assert torch.allclose(layer(x)[:, :3], layer(x[:, :3]), atol=1e-5) == signature.causal


class Pooling(nn.Module):
    def __init__(self, width):
        super().__init__()

    def pooled(self, x, real):
        return x + x.sum(1, keepdim=True) / (x.shape[1] if real is None else real.sum(1)[:, None, None])


class MarksReal(Pooling):
    def forward(self, x, attention_mask=None):
        return self.pooled(x, attention_mask)


class MarksPadding(Pooling):
    def forward(self, x, mask=None):
        return self.pooled(x, None if mask is None else ~mask)


class NeedsMask(Pooling):
    def forward(self, x, key_padding_mask):
        return self.pooled(x, ~key_padding_mask)


class SquareMask(Pooling):
    def forward(self, x, mask=None):
        return self.pooled(x if mask is None else mask.float() @ x, None)


@pytest.mark.parametrize(
    ("factory", "expected"),
    [
        (MarksReal, {"mask_marks": "real"}),
        (MarksPadding, {"mask_marks": "padding"}),
        (NeedsMask, {"mask_marks": "padding"}),
        (SquareMask, {"unpadded": True}),
    ],
)
def test_a_mask_is_given_in_the_sense_that_keeps_the_padding_out(factory, expected):
    architecture = find_architecture(factory)
    settings = architecture.fields(BOTH_WAYS)(width=8)
    assert direction_and_padding(Blueprint(architecture, settings, BOTH_WAYS), (), False, CPU) == (expected, False)
    layer, x = bare(factory, BOTH_WAYS, **expected), torch.randn(2, 6, 8)
    assert_close(layer(x, [6, 4], training=True)[1, :4], x[1, :4] + x[1, :4].mean(0))


@pytest.mark.parametrize("next_step", [False, True])
def test_a_required_mask_is_never_given_in_the_sense_that_hides_everything(next_step):
    class Misnamed(Pooling):
        def forward(self, x, padding_mask):
            return x + (x * padding_mask[..., None]).cumsum(1)

    architecture, signature = find_architecture(Misnamed), replace(BOTH_WAYS, causal=True, next_step=next_step)
    settings = architecture.fields(signature)(width=8)
    assert direction_and_padding(Blueprint(architecture, settings, signature), (), False, CPU) == (
        {"mask_marks": "real"},
        False,
    )


class Summing(Pooling):
    def forward(self, x):
        return x.cumsum(1)


class GivenCache(Summing):
    def step(self, x, cache):
        return x + cache[0], (x + cache[0],)


class TwoStates(Summing):
    def step(self, x, sum_state=None, conv_state=None):
        return x, {}


class OneAtATime(Summing):
    def step(self, x, state=None):
        y = x.view(len(x), 1, 8) + (0 if state is None else state)
        return y, y


class OursByAnotherName(Summing):
    def step(self, x, memory=None):
        y = x.cumsum(1) + (0 if memory is None else memory)
        return y, y[:, -1:]


@pytest.mark.parametrize("factory", [GivenCache, TwoStates, OneAtATime])
def test_a_step_for_another_caller_is_no_fault(factory):
    finding = check_stepping(bare(factory), 12)
    assert (finding.passed, "step(x, state=None)" in finding.detail) == (None, True)


def test_our_step_is_checked_under_any_name_of_its_state():
    assert check_stepping(bare(OursByAnotherName), 12).passed


class Routed(nn.Module):
    """Only the auxiliary loss reaches `router`, whose gradient is the mean of the first inputs."""

    def __init__(self, width, offset=0.0):
        super().__init__()
        self.router, self.offset = nn.Parameter(torch.zeros(width)), offset

    def forward(self, x):
        return x.cumsum(1), None, (x[:, 0].detach() @ self.router).mean() + self.offset

    def step(self, x, state=None):
        y = x.cumsum(1) + (0 if state is None else state)
        return y, y[:, -1:]


@pytest.mark.parametrize("recipe", [{}, {"accumulate": 3}, {"recompute": True}])
@pytest.mark.parametrize("unpadded", [False, True])
def test_an_auxiliary_loss_counts_once_however_the_batch_is_split(recipe, unpadded):
    model = model_of(Routed, blocks=1, prenorm=False, unpadded=unpadded)
    draws = np.random.default_rng(0)
    inputs, targets = draws.random((7, 5, 2), np.float32), draws.random((7, 1), np.float32)
    recipe = TrainConfig(**recipe)
    batch = Batch(inputs, targets, None, np.array([5, 2, 5, 3, 3, 5, 4]))
    Gradients(TrainingState(model, build_optimizer(model, recipe), recipe, CPU), recipe, CPU).add_up([batch])
    stack = model.backbone.stack
    assert_close(stack.mixers[0].layer.router.grad, stack.projection(torch.tensor(inputs[:, 0])).mean(0))


@pytest.mark.slow
def test_an_auxiliary_loss_enters_no_reported_figure(here):
    def figures(offset):
        fields = SHORT_ADDING | {"model.width": 8, "model.offset": offset}
        record = record_of(seqarena.run("adding", Routed, preset="quick", steps=2, set=fields))
        return record.history, record.results

    assert figures(1000.0) == figures(0.0)


def test_a_step_that_would_lose_the_auxiliary_loss_carries_no_state(tiny_data):
    fields = {"model.width": 8, "task.history": "carried", "task.window": 8}
    with pytest.raises(seqarena.InputError, match="does not return the auxiliary loss"):
        plan_all(parse_request(RunOptions("ptb-char", Routed, preset="quick", set=fields, data_dir=tiny_data)), CPU)
