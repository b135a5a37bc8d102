"""The compiled loops of the GRU, the RNN and the narrow TCN against PyTorch's own, gradients included."""

import time
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from seqarena.nn import GRU, RNN, TCN
from seqarena.nn.kernels import operation
from seqarena.nn.kernels.convolution import centred_convolution, rectified_convolution
from seqarena.nn.kernels.fused import convolution
from seqarena.nn.kernels.fused.dispatch import at_any_size, unfused
from seqarena.nn.kernels.fused.runtime import Kernel
from seqarena.nn.kernels.recurrence import gru, rnn
from seqarena.training.runtime.devices import using_threads
from seqarena.utils.clock import working_seconds

pytestmark = pytest.mark.slow  # whichever comes first compiles
CORES = {nn.GRU: gru, nn.RNN: rnn}


def with_gradients(y, inputs):
    weights = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
    return [y, *torch.autograd.grad(y, inputs, weights.to(y.dtype))]


def assert_twins(ours, plain, inputs):
    for found, wanted in zip(with_gradients(ours, inputs), with_gradients(plain, inputs), strict=True):
        assert found.shape == wanted.shape
        assert (found - wanted).abs().max() <= 2e-5 * max(1, wanted.abs().max())


def normals(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def eighths(*shapes):
    """Their sums are exact, so that no ReLU is switched by rounding."""
    return [(each.detach() * 8).round().div(8).requires_grad_() for each in normals(*shapes)]


@pytest.mark.parametrize("kind", [nn.GRU, nn.RNN])
@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (9, 13, 2, 37), (40, 70, 260, 90)])
def test_recurrences_equal_pytorchs(kind, sizes):
    length, size, inputs, width = sizes
    x, start = normals((length, size, inputs), (size, width))
    plain = kind(inputs, width)
    ours = CORES[kind](x, start, *plain.parameters())
    assert_twins(ours, plain(x, start[None])[0], [x, start, *plain.parameters()])


@pytest.mark.parametrize("kind", [nn.GRU, nn.RNN])
def test_saturated_gates_stay_finite_and_a_nan_stays_in_its_row(kind):
    torch.manual_seed(0)
    plain, x, start = kind(3, 7), 1e4 * torch.randn(9, 2, 3), torch.zeros(2, 7)
    x[4, 1, 0] = torch.nan
    ours = CORES[kind](x, start, *plain.parameters())
    torch.testing.assert_close(ours, plain(x, start[None])[0], equal_nan=True)
    assert ours[4:, 1].isnan().all()


@given(
    st.sampled_from([1, 2, 15, 64, 65, 200, 1100]), st.integers(1, 12), st.integers(1, 16), st.integers(1, 8),
    st.sampled_from([1, 2, 7, 64, 256]), st.booleans(), st.data(),
)  # fmt: skip
def test_convolutions_equal_pytorchs(length, inputs, channels, taps, dilation, centred, data):
    x, weight, bias = given = eighths((2, length, inputs), (channels, inputs, taps), (channels,))
    ahead, outputs = (
        (data.draw(st.integers(0, taps - 1)), length) if centred else (0, data.draw(st.integers(1, length)))
    )
    padded = functional.pad(x.mT, ((taps - 1 - ahead) * dilation, ahead * dilation))
    plain = functional.conv1d(padded, weight, bias, dilation=dilation).relu().mT[:, -outputs:]
    with at_any_size(), patch.object(convolution, "_forward", wraps=convolution._forward) as kernel:
        if centred:
            ours = centred_convolution(x, weight, bias, dilation=dilation, ahead=ahead)
        else:
            ours = rectified_convolution(x, weight, bias, outputs=outputs, dilation=dilation)
    assert kernel.called
    assert_twins(ours, plain, given)


MODELS = {
    "gru": lambda: GRU(10),
    "gru both ways": lambda: GRU(10, causal=False, recurrent_dropout=0.2),
    "rnn": lambda: RNN(10),
    "tcn": lambda: TCN(10, [9, 9, 6], 4, dropout=0.2),
    "tcn both ways": lambda: TCN(10, [5, 5], 4, causal=False),
}


def forward_of(name):
    (x,), model = normals((9, 256, 10)), MODELS[name]()

    def forward():
        torch.manual_seed(2)
        return model(x, torch.arange(248, 257))

    return forward, [x, *model.parameters()]


@pytest.mark.parametrize("name", MODELS)
def test_a_layer_takes_the_fused_path_and_equals_its_plain_form(name):
    forward, inputs = forward_of(name)
    passes = convolution if "tcn" in name else gru.passes
    with patch.object(passes, "forward", wraps=passes.forward) as kernels:
        plain = unfused()(forward)()
        assert not kernels.called
        ours = forward()
        assert kernels.called
    assert_twins(ours, plain, inputs)


@pytest.mark.parametrize("name", ["gru", "rnn", "tcn"])
def test_the_way_in_which_threads_share_the_work_changes_no_bit(name):
    forward, inputs = forward_of(name)
    results = []
    for count in (1, 3):
        with using_threads(1), patch("torch.get_num_threads", return_value=count):  # PyTorch's own sums stay on one
            results.append(with_gradients(forward(), inputs))
    assert all(map(torch.equal, *results))


def test_compiling_is_not_charged_to_a_budget_of_time():
    @Kernel
    def nothing(first, last, x): ...

    with patch.object(nothing, "_dispatcher") as slow:
        slow.compile.side_effect = lambda _: time.sleep(0.3) or (lambda *_: None)
        started = working_seconds()
        nothing(1, torch.zeros(1))
    assert slow.compile.called
    assert working_seconds() - started < 0.25


def test_nor_is_importing_numba(monkeypatch):
    monkeypatch.setattr(operation, "import_module", lambda _: time.sleep(0.3) or "loops")
    monkeypatch.setattr(operation, "OPERATIONS", {})
    started = working_seconds()
    assert operation.Operation("nothing", lambda: None, "nowhere").passes == "loops"
    assert working_seconds() - started < 0.25
