"""Operations that do the work of several modules give what those would, and give way to whoever could tell."""

import copy
import random
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from seqarena.models.user_layers.plugin_convolutions import ConvolutionLayout, route_convolutions
from seqarena.nn import Attention, GatedDeltaNet, Mamba2
from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.fused.dispatch import unfused
from seqarena.nn.kernels.normalisation import LayerNorm, RMSNorm
from seqarena.nn.kernels.operation import Operation
from seqarena.nn.stack.residual import ResidualStack
from seqarena.nn.stack.short_convolution import ShortConvolution
from seqarena.training.runtime.devices import using_threads

pytestmark = pytest.mark.slow
LAYERS = {"attention": Attention, "mamba2": Mamba2, "gated_deltanet": partial(GatedDeltaNet, negative_eigenvalues=True)}


@contextmanager
def operations_that_run():
    names, run = set(), Operation._run
    with patch.object(Operation, "_run", lambda self, *given: names.add(self.shapes.name) or run(self, *given)):
        yield names


def stack(name, width=22, norm=LayerNorm, swiglu=False, dropout=0.0):
    torch.manual_seed(0)
    convolution = partial(ShortConvolution, width, 3, True)
    model = ResidualStack(
        5, width, lambda _: LAYERS[name](width), 1, 2, Dropout(dropout), norm, True, convolution, swiglu
    )
    for each in model.parameters():
        each.data += 0.2 * torch.randn_like(each)
    return model


def results(model, *inputs):
    torch.manual_seed(1)
    y = model(*inputs)
    return [y, *torch.autograd.grad((y * torch.randn_like(y)).sum(), list(model.parameters()), materialize_grads=True)]


def assert_as_unfused(model, *inputs):
    with operations_that_run() as names:
        found = results(model, *inputs)
    for ours, plain in zip(found, unfused()(results)(model, *inputs), strict=True):
        assert_close(ours, plain, rtol=0, atol=2e-4 * max(1, plain.abs().max().item()))
    return names


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("width", "norm", "swiglu"), [(22, LayerNorm, False), (32, RMSNorm, True)])
def test_a_block_of_three_operations_is_its_modules(name, width, norm, swiglu):
    model, x = stack(name, width, norm, swiglu), torch.randn(9, 45, 5)
    for lengths, keep in [(None, None), (torch.arange(9) * 5 + 5, None), (None, 2)]:
        assert {"norm_convolution", name, "residual_feedforward"} <= assert_as_unfused(model, x, lengths, keep)


@pytest.mark.parametrize("name", LAYERS)
def test_the_number_of_threads_changes_no_bit(name):
    block, x, found = stack(name).blocks[0], torch.randn(19, 45, 22), []
    for count in (1, 3):
        with using_threads(1), patch("torch.get_num_threads", return_value=count):  # PyTorch's own sums stay on one
            found.append(results(block, x, None))
    assert all(map(torch.equal, *found))


@pytest.mark.parametrize("name", LAYERS)
def test_no_hook_and_no_replaced_forward_is_passed_over(name):
    model, x = stack(name), torch.randn(2, 6, 5)
    for place, module in model.named_modules():
        calls = []
        with module.register_forward_hook(lambda *_, calls=calls: calls.append(1)):
            unfused()(model)(x)
            wanted = len(calls)
            model(x)
        with patch.object(module, "forward", wraps=module.forward) as forward:
            model(x)
        assert len(calls) == 2 * wanted == 2 * forward.call_count, place


@pytest.mark.parametrize(
    "change",
    [
        lambda block: setattr(block.feedforward[2], "approximate", "tanh"),
        lambda block: block.feedforward.__setitem__(2, nn.ReLU()),
        lambda block: block.feedforward.__setitem__(0, nn.LayerNorm(22, bias=False)),
        lambda block: setattr(block.dropout, "rate", 0.5),
        lambda block: setattr(block.mixer, "in_proj", nn.Sequential(block.mixer.in_proj, nn.Tanh())),
        lambda block: nn.utils.parametrizations.weight_norm(block.mixer.out_proj),
        lambda block: setattr(block.mixer.conv1d, "silu", False),
        lambda block: setattr(block.short_conv.convolution, "bias", None),
    ],
)
def test_a_block_that_was_changed_is_run_as_it_is(change):
    change((model := stack("mamba2")).blocks[0])
    assert_as_unfused(model, torch.randn(2, 6, 5))


@pytest.mark.parametrize("name", LAYERS)
def test_the_future_has_no_effect_at_all(name):
    model, x = stack(name), torch.randn(1, 40, 5, requires_grad=True)
    for cut in (1, 17, 33):
        assert not torch.autograd.grad(model(x)[:, :cut].square().sum(), x)[0][:, cut:].any()
        assert torch.equal(model(torch.cat([x[:, :cut], 9 * x[:, cut:].flip(1)], 1))[:, :cut], model(x)[:, :cut])


@pytest.mark.parametrize(
    ("options", "is_routed"),
    [({}, True), ({"padding": 4, "bias": False}, True), ({"stride": 2}, False), ({"dilation": 2}, False),
     ({"padding": "same"}, False), ({"padding": 2, "padding_mode": "circular"}, False), ({"groups": 3}, False)],
)  # fmt: skip
def test_a_users_depthwise_convolution_is_pytorchs(options, is_routed):
    plain, x = nn.Conv1d(6, 6, 5, **{"groups": 6} | options), torch.randn(3, 20, 6).mT
    route_convolutions(routed := copy.deepcopy(plain))
    routed = copy.deepcopy(routed)
    with operations_that_run() as names:
        found = results(routed, x)
    assert names == ({"depthwise_conv1d"} if is_routed else set())
    assert_close(found, results(plain, x), check_stride=True)
    assert_close(routed(x[0]), plain(x[0]))
    with pytest.raises(RuntimeError, match="expected input"):
        routed(x[:, :5])


class Convolving(nn.Module):
    def __init__(self, then):
        super().__init__()
        self.conv, self.then, self.gain = nn.Conv1d(6, 6, 4, groups=6, padding=3), then, nn.Parameter(torch.zeros(1))

    def forward(self, x):
        return self.gain * self.then(self.conv(x.mT))[..., : x.shape[1]].mT.contiguous()


@pytest.mark.parametrize(
    ("then", "is_unnoticed"),
    [(torch.tanh, True), (lambda y: y.view(-1, 23).view_as(y), False),
     (lambda y: y.as_strided(y.shape, (138, 23, 1)), False)],
)  # fmt: skip
def test_a_users_convolution_keeps_its_channels_last_only_if_the_layer_cannot_tell(then, is_unnoticed):
    plain, x = Convolving(then), torch.randn(3, 20, 6)
    route_convolutions(routed := copy.deepcopy(plain))
    generator = torch.get_rng_state()
    ConvolutionLayout(routed).choose(routed, lambda layer, x: layer(x), x)
    assert torch.equal(generator, torch.get_rng_state())
    assert not routed.gain.any()
    for each in (plain, routed):
        nn.init.ones_(each.gain)
    with operations_that_run() as names:
        found = results(routed, x)
    assert names == {"depthwise_convolution" if is_unnoticed else "depthwise_conv1d"}
    assert_close(found, results(plain, x))


def test_trying_the_layout_keeps_no_activation_and_draws_nothing_from_the_runs_generators():
    """Checkpointing counts what is saved, and a resumed run tries the layout at another step."""
    route_convolutions(layer := Convolving(lambda y: y.tanh() + 0 * random.random() * np.random.rand()))
    saved, before = [], (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2])
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each.shape) or each, lambda each: each):
        ConvolutionLayout(layer).choose(layer, lambda layer, x: layer(x), torch.randn(3, 20, 6))
    assert layer.conv._channels_last
    assert saved == []
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2])
