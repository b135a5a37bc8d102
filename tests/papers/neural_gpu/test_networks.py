"""The Neural GPUs and their baselines against their papers' equations, written out plainly."""

import numpy as np
import pytest
import torch
from support import CPU, make_model
from torch.nn import functional
from torch.testing import assert_close

from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput
from seqarena.core.signature import Classes, Signature, Tokens, Vectors
from seqarena.nn import DNGPU, NeuralGPU

WHOLE = Signature(Vectors(5), Classes(3), 40, causal=False)


def backbone(name, signature=WHOLE, **fields):
    return make_model(name, signature, **fields).backbone.double()


def run(module, x):
    return module(x, lengths=None, state=None, keep=x.shape[1])


def sequences(length=7, scale=1.0):
    return (scale * torch.randn(2, length, 5, dtype=torch.float64)).requires_grad_()


def plain_dngpu(model, x, masks, noise=None):
    def convolve(layer, state):
        return functional.conv1d(state.transpose(1, 2), layer.weight, layer.bias, padding=1).transpose(1, 2)

    def excess(value):
        return (value.abs() - 0.9).relu().sum()

    (size, length, _), bias = x.shape, torch.tensor(0.7).item()  # as float32 rounds it
    start = model.inward(x)
    if noise is not None:  # the input is at rest, in the middle third
        start = torch.cat([0 * start, start, 0 * start], dim=2)
    state, cost = start.clamp(-1, 1), length * excess(start)
    for step, mask in enumerate(masks):
        raw_reset, raw_update = convolve(model.gates, state).chunk(2, dim=2)
        reset, update = ((raw_reset + 0.5 + 1) / 2).clamp(0, 1), ((raw_update + bias + 1) / 2).clamp(0, 1)
        raw = convolve(model.candidate, reset * state)
        a, b, c = state.chunk(3, dim=2)
        shifted = torch.cat([functional.pad(a, (0, 0, 1, -1)), b, functional.pad(c, (0, 0, -1, 1))], dim=2)
        state = update * shifted + (1 - update) * raw.clamp(-1, 1) * mask + (0 if noise is None else noise[step])
        cost = cost + excess(raw_reset + 0.5) + excess(raw_update + bias) + excess(raw)
    return state, cost / (length**2 * size)


@pytest.mark.parametrize("length", [2, 7])
@pytest.mark.parametrize("dropped", [False, True])
def test_the_fused_dngpu_is_its_equations(length, dropped, monkeypatch):
    model, x = backbone("dngpu", dropout=0.5 * dropped), sequences(length, scale=2)
    with torch.no_grad():
        model.candidate.weight *= 10
        model.gates.weight *= 5  # so that some values saturate
    masks = 2 * torch.rand(length, 2, length, 12).round().double() if dropped else torch.ones(length)
    monkeypatch.setattr("seqarena.nn.networks.dngpu.dropout_mask", lambda *_: masks)
    monkeypatch.setattr(model.dropout, "forward", lambda start: start)
    features, weights, inputs = run(model, x), torch.randn(2, length, 12).double(), [x, *model.parameters()]
    ours, plain = (features.hidden, features.penalties["saturation"]), plain_dngpu(model, x, masks)
    assert_close(ours, plain)
    ours, plain = (torch.autograd.grad((state * weights).sum() + 3 * cost, inputs) for state, cost in (ours, plain))
    assert_close(ours, plain)
    with torch.no_grad():
        assert_close(run(model.eval(), x).hidden, plain_dngpu(model, x, torch.ones(length))[0])


def test_only_a_share_of_the_dngpu_s_batches_get_extra_steps(monkeypatch):
    model, x, depths = backbone("dngpu", extra_steps=9, extra_share=0.25).train(), sequences(3), []
    monkeypatch.setattr(
        "seqarena.nn.networks.dngpu.unroll",
        lambda start, masks, noise, steps, *_: (depths.append(steps), (start, 0))[1],
    )
    torch.manual_seed(0)
    for _ in range(400):
        run(model, x)
    assert set(depths) == set(range(3, 13))
    assert depths.count(3) / 400 == pytest.approx(0.75 + 0.25 / 10, abs=0.06)


def test_the_dngpu_with_noise_and_its_input_at_rest_is_its_equations(monkeypatch):
    model, x, noise = (
        backbone("dngpu", input_at_rest=True, noise=0.1),
        sequences(5),
        torch.randn(5, 2, 5, 12).double() / 9,
    )
    monkeypatch.setattr("seqarena.nn.networks.dngpu.uniform_noise", lambda *_: noise)
    ours, plain = run(model, x).hidden, plain_dngpu(model, x, torch.ones(5), noise)[0]
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(y.square().sum(), [x, *model.parameters()]) for y in (ours, plain)))
    assert_close(run(model.eval(), x).hidden, plain_dngpu(model, x, torch.ones(5), 0 * noise)[0])


def test_the_plain_layers_give_the_state_and_the_penalty():
    x, layer = torch.randn(2, 5, 12).double(), DNGPU(12).double()
    assert_close(layer.with_penalty(3 * x), plain_dngpu(layer.cell, 3 * x, torch.ones(5)))
    relaxed, shared = (NeuralGPU(12, copies=copies).double() for copies in (3, 1))
    assert relaxed.with_penalty(x)[1] > shared.with_penalty(x)[1] == 0
    assert_close(relaxed(x, torch.tensor([5, 3]))[1:, :3], relaxed(x[1:, :3]))


def test_the_neural_gpu_is_its_equations():
    model, x = backbone("neural-gpu", width=4), sequences(8)
    with torch.no_grad():
        for cell in model.cells:
            cell.gate_bias.normal_(std=2)
    state = torch.zeros(2, 4, 4, 8).double()
    state[:, :, 0] = model.inward(x.tanh()).transpose(1, 2)
    for step in range(8):
        for cell in model.cells:
            raw = functional.conv2d(state, cell.gate_weight[step % 6], cell.gate_bias[step % 6], padding=1) + 1
            reset, update = (1.2 * raw.sigmoid() - 0.1).clamp(0, 1).chunk(2, dim=1)
            candidate = functional.conv2d(reset * state, cell.weight[step % 6], cell.bias[step % 6], padding=1).tanh()
            state = update * state + (1 - update) * candidate
    features = run(model, x)
    assert_close(features.hidden, state[:, :, 0].transpose(1, 2))
    assert_close(
        features.penalties["relaxation"], sum(6 * p.var(dim=0, correction=0).sum() for p in model.cells.parameters())
    )
    model.merge_copies()
    assert run(model, x).penalties["relaxation"] < 1e-20


@pytest.mark.parametrize("name", ["dngpu", "neural-gpu"])
def test_evaluation_holds_only_a_few_states_whatever_the_number_of_steps(name):
    model, x = backbone(name).eval(), sequences(150)[:1]
    with torch.no_grad(), torch.profiler.profile(profile_memory=True) as profile:
        run(model, x)
    changes = [event.nbytes() for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    one_state = 150 * 12 * 8 * (4 if name == "neural-gpu" else 1)
    assert one_state < np.cumsum(changes).max() < 30 * one_state


def test_the_stack_rnn_is_its_equations_with_full_stacks():
    model, x = backbone("stack-rnn", stacks=3), sequences(5)
    hidden, stacks, outputs = torch.zeros(2, 12).double(), -torch.ones(2, 3, 30).double(), []
    for drive in [*model.inward(x).unbind(1), *[model.answering] * 5]:
        hidden = (drive + model.recurrent(torch.cat([hidden, stacks[..., :2].flatten(1)], 1))).sigmoid()
        control = model.control(hidden).view(2, 3, 4)
        push, pop, stay = control[..., :3].softmax(2).split(1, 2)
        pushed = torch.cat([control[..., 3:].sigmoid(), stacks[..., :-1]], 2)
        stacks = push * pushed + pop * functional.pad(stacks, (-1, 1), value=-1) + stay * stacks
        outputs.append(hidden)
    assert_close(run(model, x).hidden, torch.stack(outputs[5:], 1))


def test_the_decoder_is_scored_on_its_own_outputs():
    model = make_model("lstm-attention", Signature(Tokens(5), Classes(3), 9, causal=False)).double()
    batch = Batch(np.random.default_rng(0).integers(5, size=(2, 9)), np.empty(0), np.ones((2, 9), dtype=bool))
    free = model.eval()(ModelInput.of(batch, CPU)).hidden
    own = model.head.answer(free)
    assert_close(model.train()(ModelInput.of(batch, CPU, own)).hidden, free)
    assert not torch.allclose(model(ModelInput.of(batch, CPU, (own + 1) % 3)).hidden, free)
