"""Each tuned kernel against its plain twin, gradients included."""

import subprocess
import sys
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torch.testing import assert_close

from seqarena.nn.kernels import convolution
from seqarena.nn.kernels import linear as products
from seqarena.nn.kernels.convolution import centred_convolution, rectified_convolution
from seqarena.nn.kernels.dropout import Dropout, uniform_noise


def assert_twins(ours, plain, inputs):
    assert_close(ours, plain)
    weights = torch.randn_like(ours)
    assert_close(torch.autograd.grad(ours, inputs, weights), torch.autograd.grad(plain, inputs, weights))


def doubles(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def test_convolution_is_causal_and_not_circular():
    y = rectified_convolution(torch.tensor([[[1.0], [2.0], [3.0]]]), torch.ones(1, 1, 3), None, outputs=3)
    assert y.flatten().tolist() == [1, 3, 6]


def test_centred_convolution_looks_both_ways():
    y = centred_convolution(torch.tensor([[[1.0], [2.0], [3.0]]]), torch.ones(1, 1, 3), None, dilation=1, ahead=1)
    assert y.flatten().tolist() == [3, 6, 5]


@given(st.integers(1, 30), st.integers(1, 5), st.integers(1, 16), st.integers(1, 3), st.booleans(), st.data())
def test_convolution_gives_the_wanted_outputs_of_the_plain_one(length, taps, dilation, stride, small, data):
    """Up to three of them lie before the first position."""
    outputs = data.draw(st.integers(1, -(-length // stride) + 3))
    x, weight, bias = inputs = doubles((2, length, 3), (4, 3, taps), (4,))
    padded = functional.pad(x.transpose(1, 2), ((taps - 1) * dilation, 0))
    plain = functional.pad(functional.conv1d(padded, weight, bias, dilation=dilation).relu(), (3 * stride, 0)).mT
    with patch.object(convolution, "_SMALLEST_CONVOLUTION", 2**40 * small):
        ours = rectified_convolution(x, weight, bias, outputs=outputs, dilation=dilation, stride=stride)
    assert_twins(ours, plain.flip(1)[:, ::stride][:, :outputs].flip(1), inputs)


def test_large_products_equal_plain_ones(monkeypatch):
    monkeypatch.setattr(products, "_SMALLEST_PRODUCT", 1)
    monkeypatch.setattr(products, "_HAS_AVX512", True)
    x, weight, bias = inputs = doubles((3, 5, 7), (4, 7), (4,))
    assert_twins(products.linear(x, weight, bias), x @ weight.t() + bias, inputs)
    with products.RoutedProducts():
        routed = functional.linear(x, weight, bias), torch.addmm(bias, x[0], weight.t())
    assert_close(routed, (x @ weight.t() + bias, x[0] @ weight.t() + bias))


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9])
def test_dropout_has_its_rate_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    y = Dropout(rate)(torch.ones(7, 1001, 33))
    assert (y == 0).float().mean().item() == pytest.approx(rate, abs=0.005)
    assert y.mean().item() == pytest.approx(1, abs=0.03)
    assert Dropout(rate).eval()(y) is y


def test_channel_dropout_drops_single_channels_for_all_time():
    torch.manual_seed(0)
    y = Dropout(0.5, whole_channels=True)(torch.ones(8, 20, 64))
    assert torch.equal(y, y[:, :1].expand_as(y))
    dropped = (y[:, 0] == 0).sum(dim=1)
    assert ((dropped > 0) & (dropped < 64)).all()
    assert not torch.equal(y[0], y[1])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reaching started threads needs GNU OpenMP")
def test_denormals_are_flushed_on_threads_that_already_run_and_come_back():
    script = """
import torch
from seqarena.nn.kernels.denormals import flushed_denormals
torch.set_num_threads(2)
survivors = lambda: int((torch.full((1 << 20,), 1e-30) * 1e-10).view(torch.int32).count_nonzero())
before = survivors()
with flushed_denormals():
    inside = survivors()
print(before, inside, survivors())
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.split() == [str(1 << 20), "0", str(1 << 20)]


def test_noise_has_the_deviation_asked_for():
    torch.manual_seed(0)
    noise = uniform_noise(torch.empty(0), (333, 301), 0.2)
    assert (noise.mean().item(), noise.std().item()) == pytest.approx((0, 0.2), abs=2e-3)
