"""The FFT convolution, the state-space kernels and masked batch norm, each against its plain twin."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from seqarena.nn.kernels import fft_convolution as module
from seqarena.nn.kernels.fft_convolution import fft_convolution, fft_size
from seqarena.nn.kernels.normalisation import BatchNorm
from seqarena.nn.kernels.padding import mean_of_ends, mean_over_positions
from seqarena.nn.kernels.state_space import dense_kernel, diagonal_kernel


def by_sums(x, kernel):
    length = x.shape[1]
    lag = torch.arange(length)[:, None] - torch.arange(length)
    taps = torch.nn.functional.pad(kernel, (0, length))
    matrix = taps[0][:, lag.clamp(min=0)] * (lag >= 0)
    if len(kernel) == 2:
        matrix = matrix + taps[1][:, (-lag - 1).clamp(min=0)] * (lag < 0)
    return torch.einsum("cts,bsc->btc", matrix, x)


def assert_same_with_gradients(fast, plain, inputs):
    weights = torch.randn_like(plain)
    assert_close(fast, plain)
    found, expected = (torch.autograd.grad(y, inputs, weights, materialize_grads=True) for y in (fast, plain))
    assert_close(found, expected)


def test_convolution_is_not_circular():
    assert_close(
        fft_convolution(torch.tensor([[[1.0], [2], [3]]]), torch.ones(1, 1, 3)).ravel(), torch.tensor([1.0, 3, 6])
    )


@pytest.mark.parametrize("seed", range(24))
def test_convolution_equals_plain_sums_at_any_tiling(seed, monkeypatch):
    torch.manual_seed(seed)
    batch, length, width, taps = np.random.default_rng(seed).integers(1, [6, 30, 40, 40]).tolist()
    monkeypatch.setattr(module, "_TILE", [1, 2000, 2**18][seed % 3])
    x = torch.randn(batch, length, width, dtype=torch.float64, requires_grad=True)
    kernel = torch.randn(1 + seed % 2, width, taps, dtype=torch.float64, requires_grad=True)
    assert_same_with_gradients(fft_convolution(x, kernel), by_sums(x, kernel), (x, kernel))


def test_fft_sizes_factor_well():
    assert [fft_size(n, n) for n in (1, 784, 1999, 4096, 14_113)] == [2, 1600, 4000, 8192, 28_800]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("length", [1, 784, 14_113, 16_384])
def test_fives_pass_a_unit_impulse_in_half_precision(length, dtype):
    fives, impulse = torch.full((1, length, 2), 5.0, dtype=dtype), torch.zeros(1, 2, length, dtype=dtype)
    impulse[..., 0] = 1
    with torch.autocast("cpu", dtype):
        assert torch.equal(fft_convolution(fives, impulse), fives)


@pytest.mark.parametrize("length", [1, 2, 3, 16, 17, 100])
def test_diagonal_kernel_equals_the_vandermonde_product(length):
    torch.manual_seed(length)
    logs = torch.complex(-torch.rand(3, 4) / 9, torch.randn(3, 4)).cdouble().requires_grad_()
    weights = torch.randn(2, 3, 4, dtype=torch.cdouble, requires_grad=True)
    plain = 2 * (weights[..., None] * (logs[..., None] * torch.arange(length)).exp()).sum(dim=2).real
    assert_same_with_gradients(diagonal_kernel(logs, weights, length), plain, (logs, weights))


@pytest.mark.parametrize("length", [1, 2, 3, 16, 17, 100])
def test_dense_kernel_equals_matrix_powers(length):
    torch.manual_seed(length)
    change, inward, outward = inputs = [
        (torch.randn(shape, dtype=torch.float64) / 30).requires_grad_() for shape in ((3, 4, 4), (3, 4), (2, 3, 4))
    ]
    powers = torch.stack([torch.linalg.matrix_power(torch.eye(4) + change, lag) for lag in range(length)])
    plain = torch.einsum("dwi,lwij,wj->dwl", outward, powers, inward)
    assert_same_with_gradients(dense_kernel(*inputs, length), plain, inputs)


def test_batch_norm_equals_pytorchs_on_the_real_positions():
    torch.manual_seed(0)
    x, lengths = torch.randn(3, 9, 4, requires_grad=True), torch.tensor([9, 2, 5])
    real = torch.arange(9) < lengths[:, None]
    ours, plain = BatchNorm(4), torch.nn.BatchNorm1d(4)
    ours.weight, ours.bias = plain.weight, plain.bias = [torch.nn.Parameter(torch.randn(4)) for _ in range(2)]
    assert_same_with_gradients(ours(x, lengths)[real], plain(x[real]), (x, ours.weight, ours.bias))
    assert_close(ours.eval()(x, lengths)[real], plain.eval()(x[real]))


def test_pooling_leaves_the_padding_out():
    x, lengths = torch.tensor([[2.0, 4, 99], [1, 2, 9]])[..., None], torch.tensor([2, 3])
    assert_close(mean_over_positions(x, lengths).ravel(), torch.tensor([3.0, 4]))
    assert_close(mean_of_ends(x, lengths).ravel(), torch.tensor([3.0, 5]))
