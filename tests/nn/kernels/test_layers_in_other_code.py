"""Our layers as other people's code uses them: with wrong sizes, gradient penalties and changes in place."""

from contextlib import nullcontext

import pytest
import torch
from support import opened
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

from seqarena import nn
from seqarena.core.registry import LAYERS, load
from seqarena.nn.kernels.fused.dispatch import at_any_size

MIXERS = sorted(set(LAYERS) - {"identity"})
STEPPING = [name for name in MIXERS if hasattr(load(LAYERS[name]), "step")]


def build(name, width=32):
    torch.manual_seed(0)
    return opened(load(LAYERS[name])(width, **({"max_length": 16} if name == "sgconv" else {})))


@pytest.mark.parametrize("name", MIXERS)
def test_an_input_of_another_width_is_refused(name):
    layer = build(name)
    for shape in [(2, 9, 1), (2, 9, 8), (2, 9, 100), (2, 9, 4000), (9, 32)]:
        for call in [layer, *([layer.step] if name in STEPPING else [])]:
            with pytest.raises(RuntimeError, match=r"\(batch, length, 32\)"):
                call(torch.zeros(shape))


@pytest.mark.parametrize("context", [nullcontext, nn.unfused])
@pytest.mark.parametrize("name", STEPPING)
def test_the_state_of_another_batch_is_refused(name, context):
    layer = build(name)
    for before, now in [(64, 3), (1, 3), (3, 1)]:
        with nn.unfused(), torch.no_grad():
            _, state = layer.step(torch.zeros(before, 2, 32))
        with context(), pytest.raises(RuntimeError, match=f"batch of {before} .* batch of {now}"):
            layer.step(torch.zeros(now, 9, 32), state)


@pytest.mark.parametrize("name", STEPPING)
def test_the_state_of_a_wider_layer_is_refused(name):
    with nn.unfused():
        _, state = build(name, 64).step(torch.zeros(3, 2, 64))
    with pytest.raises(RuntimeError):
        build(name).step(torch.zeros(3, 9, 32), state)


@pytest.mark.slow
@pytest.mark.parametrize("name", STEPPING)
def test_a_state_shares_no_memory_with_the_input_or_the_output(name):
    x = torch.randn(2, 9, 32)
    with torch.no_grad():
        y, state = build(name).step(x)
        wanted = [each.clone() for each in tree_leaves(state)]
        x.zero_(), y.zero_()
    assert_close(tree_leaves(state), wanted)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*sorted(set(MIXERS) - {"attention", "transformer"}), "dngpu"])
def test_a_gradient_penalty_has_the_gradients_of_plain_pytorch(name):
    torch.manual_seed(0)
    layer, x = nn.DNGPU(12) if name == "dngpu" else build(name, 12), torch.randn(2, 9, 12, requires_grad=True)

    def gradients():
        (slope,) = torch.autograd.grad(layer(x).sin().sum(), x, create_graph=True)
        found = torch.autograd.grad(slope.square().sum(), [x, *layer.parameters()], materialize_grads=True)
        return torch.cat([each.flatten() for each in found])

    with at_any_size():
        ours, plain = gradients(), nn.unfused()(gradients)()
    assert (ours - plain).norm() < 1e-3 * plain.norm()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gru", "rnn"])
def test_the_outputs_of_a_recurrence_may_be_changed_in_place(name):
    layer, x = build(name), torch.randn(2, 9, 32, requires_grad=True)
    assert_close(*(torch.autograd.grad(relu(layer(x)).sum(), x) for relu in (torch.relu_, torch.relu)))
