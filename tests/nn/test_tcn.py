from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from seqarena.nn import TCN

VECTORS = {k: torch.tensor(v) for k, v in np.load(Path(__file__).parents[1] / "vectors" / "tcn.npz").items()}


def test_matches_the_authors_layer():
    tcn = TCN(3, [5, 5, 5], 3).double()
    tcn.load_state_dict({name: VECTORS[name.replace("levels.", "level")] for name in tcn.state_dict()})
    x = VECTORS["input"].clone().requires_grad_()
    y = tcn(x)
    y.backward(VECTORS["output_grad"])
    exact = {"rtol": 0, "atol": 1e-12}
    assert_close(y, VECTORS["output"], **exact)
    assert_close(x.grad, VECTORS["input_grad"], **exact)
    assert_close(tcn(x, keep=1), VECTORS["output"][:, -1:], **exact)
    directions = {name: p for name, p in tcn.named_parameters() if name.endswith("direction")}
    assert len(directions) == 6
    for name, parameter in directions.items():
        assert_close(parameter.grad, VECTORS[name.replace("levels.", "level") + "_grad"], **exact)


@given(st.integers(1, 90), st.integers(1, 6), st.integers(2, 6), st.sampled_from([1, 1, 2, 7, 200]))
def test_computing_only_the_last_outputs_changes_no_value_or_gradient(length, levels, kernel, keep):
    torch.manual_seed(length)
    tcn = TCN(2, [4] * levels, kernel).double()
    x = torch.randn(2, length, 2, dtype=torch.float64, requires_grad=True)
    pruned, whole = tcn(x, keep=keep), tcn(x)[:, -keep:]
    assert_close(pruned, whole)
    weights, inputs = torch.randn_like(whole), [x, *tcn.parameters()]
    assert_close(torch.autograd.grad(pruned, inputs, weights), torch.autograd.grad(whole, inputs, weights))


def test_the_last_output_takes_a_fraction_of_the_arithmetic():
    tcn, x = TCN(2, [24] * 8, 8), torch.zeros(1, 600, 2)

    def operations(keep):
        with FlopCounterMode(display=False) as counter:
            tcn(x, keep=keep)
        return counter.get_total_flops()

    assert operations(1) < operations(None) / 6


@pytest.mark.parametrize(
    ("kernel", "causal", "back", "ahead"), [(3, True, 61, 1), (2, True, 31, 1), (2, False, 16, 16)]
)
def test_the_declared_receptive_field_is_the_measured_one(kernel, causal, back, ahead):
    torch.manual_seed(0)
    tcn, x = TCN(1, [16] * 4, kernel, causal=causal).double(), torch.randn(8, 200, 1).double().requires_grad_()
    tcn(x)[:, 100].sum().backward()
    reached = x.grad.abs().sum(dim=(0, 2)).nonzero()
    assert (101 - reached.min(), reached.max() - 99) == (back, ahead)
    assert tcn.receptive_field == back


def test_an_initialisation_that_was_asked_for_survives_weight_normalisation():
    tcn = TCN(32, [64], 3, init_std=0.01)
    tcn(torch.zeros(1, 5, 32))
    for weight in (tcn.levels[0].conv1.weight(), tcn.levels[0].conv2.weight(), tcn.levels[0].shortcut.weight):
        assert weight.std().item() == pytest.approx(0.01, rel=0.1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from the compiler's own imports
def test_compiling_keeps_the_zeros_that_pad_the_second_convolution():
    torch.manual_seed(0)
    tcn, x = TCN(2, [4] * 5, 2).double(), torch.randn(2, 16, 2, dtype=torch.float64)
    compiled, whole = torch.compile(tcn, backend="aot_eager", fullgraph=True)(x, keep=1), tcn(x)[:, -1:]
    assert_close(compiled, whole)
    assert_close(*(torch.autograd.grad(y.sum(), list(tcn.parameters())) for y in (compiled, whole)))
