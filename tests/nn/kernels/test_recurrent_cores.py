"""The recurrences of today's layers, fused and in chunks, against their authors' vectors and against plain loops."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from seqarena.nn.kernels import segments
from seqarena.nn.kernels.depthwise import depthwise_convolution
from seqarena.nn.kernels.fused.dispatch import unfused
from seqarena.nn.kernels.linear_attention import linear_attention
from seqarena.nn.kernels.linear_scan import linear_scan
from seqarena.nn.kernels.normalisation import rms_norm
from seqarena.nn.kernels.selective_scan import selective_scan
from seqarena.nn.layers.linear_rnn.deltaproduct import delta_product
from seqarena.nn.layers.linear_rnn.mamba3 import trapezoidal_scan
from seqarena.nn.layers.linear_rnn.mlstm import normalised_attention

VECTORS = Path(__file__).parents[2] / "vectors" / "modern"
FORMS = {
    "fused": (torch.float32, nullcontext, 2e-5),
    "chunked": (torch.float32, unfused, 2e-5),
    "chunked-float64": (torch.float64, nullcontext, 1e-10),
}


def fla(q, k, v, S0, g=None, beta=None):
    return linear_attention(q / 2, k, v, g[..., None] if g is not None and g.ndim == 3 else g, beta, S0)


def ssd(x, delta, A, B, C, S0):
    return linear_attention(C[:, :, None], B[:, :, None], delta[..., None] * x, (delta * A)[..., None], None, S0)


def mamba(x, z, dt, dt_bias, A, B, C, D):
    y, state = selective_scan(x, functional.softplus(dt + dt_bias), A.T, B, C)
    return (y + D * x) * functional.silu(z), state.mT


def mamba3(x, delta, g, lam, theta, B, C, B_bias, C_bias):
    y, state = trapezoidal_scan(
        x, delta, g, lam.sigmoid(), theta[:, :, None], B[:, :, None] + B_bias, C[:, :, None] + C_bias
    )
    return y, state.S


def product(q, k, v, beta, S0, g=None):
    return delta_product(q, *(each.unflatten(1, (q.shape[1], -1)) for each in (k, v, beta)), g, S0)


CORES = {"ssd": ssd, "selective_scan": mamba, "mamba3": mamba3, "mlstm": normalised_attention}
CORES |= {"delta_product": product, "gated_delta_product": product}


def assert_near(got, wanted, tolerance, name=""):
    assert (got - wanted).abs().max() <= tolerance * max(1, wanted.abs().max()), name


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", sorted(path.stem for path in VECTORS.glob("*.npz")))
def test_the_authors_vectors_are_matched(name, form):
    dtype, context, tolerance = FORMS[form]
    arrays = {key: torch.tensor(value) for key, value in np.load(VECTORS / f"{name}.npz").items()}
    inputs = {key: value.to(dtype).requires_grad_() for key, value in arrays.items() if f"grad_{key}" in arrays}
    with context():
        y, state = CORES.get(name, fla)(**inputs)
    ((y * arrays["dy"]).sum() + (state * arrays["dS"]).sum()).backward()
    for key, got in {"y": y, "S": state, **{f"grad_{key}": each.grad for key, each in inputs.items()}}.items():
        assert_near(got, arrays[key], tolerance, key)


def with_gradients(function, inputs, dtype):
    """The results, and the gradients of a fixed random sum of them."""
    inputs = [each.to(dtype.to_complex() if each.is_complex() else dtype).requires_grad_() for each in inputs]
    results, generator = function(*inputs), torch.Generator().manual_seed(1)
    parts = [torch.view_as_real(each) if each.is_complex() else each for each in results]
    loss = sum((each * torch.randn(each.shape, generator=generator)).sum() for each in parts)
    return [*results, *torch.autograd.grad(loss, inputs)]


def assert_forms_equal_the_loop(function, loop, inputs):
    wanted = with_gradients(loop, inputs, torch.float64)
    for form, (dtype, context, tolerance) in FORMS.items():
        with context():
            for got, expected in zip(with_gradients(function, inputs, dtype), wanted, strict=True):
                assert_near(got, expected, tolerance, form)


def attention_loop(q, k, v, g, state, beta=None):
    outputs = []
    for t in range(v.shape[1]):
        state, key = g[:, t, :, :, None].exp() * state, k[:, t, :, :, None]
        u = v[:, t] if beta is None else beta[:, t, :, None] * (v[:, t] - (key * state).sum(dim=2))
        state = state + key * u[:, :, None]
        outputs.append((q[:, t, :, :, None] * state).sum(dim=2))
    return torch.stack(outputs, dim=1), state


def attention_inputs(length, keys, values, by_channel, delta, batch=2, heads=3):
    q, k = functional.normalize(torch.randn(2, batch, length, heads, keys), dim=-1)
    g = -0.2 * torch.rand(batch, length, heads, keys if by_channel else 1)
    inputs = [q, k, torch.randn(batch, length, heads, values), g, torch.randn(batch, heads, keys, values)]
    return inputs + [2 * torch.rand(batch, length, heads)] * delta


def attend(q, k, v, g, state, beta=None):
    return linear_attention(q, k, v, g, beta, state)


@pytest.mark.parametrize("delta", [False, True])
@pytest.mark.parametrize("by_channel", [False, True])
@pytest.mark.parametrize(("length", "keys", "values"), [(1, 1, 1), (33, 16, 32), (64, 37, 19), (70, 20, 5)])
def test_linear_attention_of_any_size_equals_a_loop(length, keys, values, by_channel, delta):
    torch.manual_seed(length)
    assert_forms_equal_the_loop(attend, attention_loop, attention_inputs(length, keys, values, by_channel, delta))


@pytest.mark.parametrize("strength", [0, 0.2, 8, 200])
@pytest.mark.parametrize(("length", "keys", "values"), [(1, 64, 64), (71, 128, 64), (32, 6, 128), (35, 64, 5)])
def test_wide_states_with_one_decay_equal_a_loop_however_strong_it_is(length, keys, values, strength):
    """Their loops keep the decay as a factor, and take positions in pairs."""
    torch.manual_seed(length)
    q, k, v, g, state = attention_inputs(length, keys, values, by_channel=False, delta=False)
    g = -strength * torch.rand_like(g) ** 3
    assert_forms_equal_the_loop(attend, attention_loop, [q, k, v, g, state])


def scan_inputs(length, channels, states, batch=2):
    x, delta = torch.randn(batch, length, channels), torch.rand(batch, length, channels)
    B, C = torch.randn(2, batch, length, states)
    return [x, delta, -3 * torch.rand(states, channels), B, C, torch.randn(batch, states, channels)]


@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize(("length", "channels", "states"), [(1, 1, 1), (32, 64, 16), (45, 83, 22)])
def test_the_selective_scan_of_any_size_equals_a_loop(length, channels, states, negative):
    def loop(x, delta, A, B, C, h):
        outputs = []
        for t in range(length):
            decay = (delta[:, t, None] * A).exp()
            h = (2 * decay - 1 if negative else decay) * h + B[:, t, :, None] * (delta * x)[:, t, None]
            outputs.append((C[:, t, :, None] * h).sum(dim=1))
        return torch.stack(outputs, dim=1), h

    torch.manual_seed(length)
    assert_forms_equal_the_loop(
        lambda *each: selective_scan(*each, negative), loop, scan_inputs(length, channels, states)
    )


@pytest.mark.parametrize("length", [1, 2, 16, 37])
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_the_linear_scan_equals_a_loop(dtype, length):
    def loop(a, w, h):
        return [torch.stack([h := a[:, t] * h + w[:, t] for t in range(length)], dim=1)]

    torch.manual_seed(length)
    a, w = torch.randn(2, 3, length, 5, dtype=dtype)
    inputs = [a / a.abs().clamp(min=1), w, torch.randn(3, 5, dtype=dtype)]
    assert_forms_equal_the_loop(lambda *each: [linear_scan(*each)], loop, inputs)


@pytest.mark.parametrize("silu", [False, True])
@pytest.mark.parametrize(("width", "taps"), [(1, 1), (32, 4), (21, 3)])
def test_the_depthwise_convolution_equals_a_sum_of_shifts(width, taps, silu):
    def shifts(x, weight, bias):
        y = bias + sum(weight[:, 0, j] * x[:, j : j + 9] for j in range(taps))
        return [y * y.sigmoid() if silu else y]

    torch.manual_seed(width)
    inputs = [torch.randn(2, 8 + taps, width), torch.randn(width, 1, taps), torch.randn(width)]
    assert_forms_equal_the_loop(lambda *each: [depthwise_convolution(*each, silu)], shifts, inputs)


@pytest.mark.parametrize("shape", [(5,), (3, 32), (2, 70, 3, 21)])
def test_rms_norm_equals_its_definition(shape):
    def defined(x, gain):
        return [gain * x / (x.square().mean(dim=-1, keepdim=True) + 0.1).sqrt()]

    torch.manual_seed(0)
    inputs = [torch.randn(shape), torch.randn(shape[-1])]
    assert_forms_equal_the_loop(lambda *each: [rms_norm(*each, 0.1)], defined, inputs)


def test_running_in_segments_changes_nothing(monkeypatch):
    torch.manual_seed(0)
    for function, inputs in (
        (attend, attention_inputs(150, 4, 3, True, False)),
        (selective_scan, scan_inputs(150, 3, 2)),
    ):
        whole = with_gradients(function, inputs, torch.float64)
        with monkeypatch.context() as patch:
            patch.setattr(segments, "_SEGMENT_VALUES", 1)
            assert_close(with_gradients(function, inputs, torch.float64), whole)


def test_the_decays_gradient_does_not_drift_on_a_long_sequence():
    torch.manual_seed(0)
    inputs = attention_inputs(8192, 8, 8, False, True, batch=1, heads=1)
    fused, wanted = (with_gradients(attend, inputs, dtype)[5] for dtype in (torch.float32, torch.float64))
    assert_near(fused, wanted, 1e-5)
    assert_close(fused.sum(), wanted.sum().float(), rtol=1e-4, atol=0)


def test_no_gradient_reaches_a_later_position_even_by_rounding():
    torch.manual_seed(0)
    inputs = [each.requires_grad_() for each in attention_inputs(70, 8, 8, True, True)]
    gradients = torch.autograd.grad(attend(*inputs)[0][:, :45].sum(), [*inputs[:4], inputs[5]])
    assert [bool(each[:, 44].any()) and not each[:, 45:].any() for each in gradients] == [True] * 5


@pytest.mark.parametrize("function", [attend, selective_scan])
def test_the_number_of_threads_changes_no_bit(function):
    torch.manual_seed(0)
    inputs = attention_inputs(128, 32, 32, True, True) if function is attend else scan_inputs(128, 130, 8, batch=3)
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(with_gradients(function, inputs, torch.float32))
    finally:
        torch.set_num_threads(before)
    assert_close(*results, rtol=0, atol=0)


def test_a_nan_is_not_hidden_by_the_fused_exponential():
    inputs = scan_inputs(3, 4, 4)
    inputs[2][1, 2] = torch.nan
    assert selective_scan(*inputs)[0].isnan().any(dim=(0, 1)).tolist() == [False, False, True, False]
