"""SGConv, S4D and S4 against their authors' numbers and their own definitions."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import SHORT_ADDING, make_model, weights_of
from torch.testing import assert_close

import seqarena
from seqarena.core.signature import Signature, Vectors
from seqarena.nn import S4, S4D, TCN, SGConv, parameter_groups

LAYERS = {
    "sgconv": lambda **options: SGConv(4, 32, sub_kernel=4, **options),
    "s4": lambda **options: S4(4, state=8, **options),
    "s4d": lambda **options: S4D(4, state=8, **options),
}


def vectors(name):
    with np.load(Path(__file__).parents[1] / "vectors" / f"{name}.npz") as file:
        return {key: torch.tensor(value) for key, value in file.items()}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("form", ["causal", "bidirectional"])
def test_sgconv_matches_the_authors(form):
    given = vectors(f"sgconv_{form}")
    low, *_, high = given["decay"].tolist()
    layer = SGConv(3, int(given["max_length"]), causal=form == "causal", sub_kernel=4, decay=low, decay_max=high)
    layer.double().load_state_dict({name: given[name] for name in ("sub_kernels", "skip")}, strict=False)
    layer.freeze_norm()
    x = given["input"].requires_grad_()
    y = layer.convolve(x)
    y.backward(given["output_grad"])
    # The authors make the first piece μ^(N−1) times as strong, and Z with it.
    found = [y, x.grad, layer.sub_kernels.grad, layer.norm * given["decay"] ** 4]
    expected = [given[name] for name in ("output", "input_grad", "sub_kernels_grad", "norm")]
    assert_close(found, expected, rtol=0, atol=1e-11)


def test_sgconv_starts_at_unit_norm_and_never_measures_it_again():
    layer = SGConv(5, 100, causal=False)
    assert_close(layer.kernel(layer.taps).norm(dim=2), torch.ones(2, 5))
    layer.sub_kernels.data *= 3
    layer(torch.randn(1, 100, 5))
    loaded = SGConv(5, 100, causal=False)
    loaded.load_state_dict(layer.state_dict())
    assert_close(loaded.kernel(layer.taps).norm(dim=2), torch.full((2, 5), 3.0))


@pytest.mark.parametrize(
    ("options", "taps"),
    [
        ({}, [1, 1 / 2, 1 / 4, 1 / 4, 1 / 8, 1 / 8, 1 / 8, 1 / 8]),
        ({"init_scale": 1}, [1, 1, 1 / 2, 1 / 2, 1 / 4, 1 / 4, 1 / 4, 1 / 4]),
        ({"shape": "power", "power": 2}, [1 / n**2 for n in range(1, 9)]),
    ],
)
def test_sgconv_shapes_worked_on_paper(options, taps):
    layer, taps = SGConv(1, 7, sub_kernel=1, **options), torch.tensor(taps)
    layer.sub_kernels.data.fill_(1)
    layer.freeze_norm()
    assert_close(layer.kernel(20).ravel(), taps / taps.norm())


def test_cosine_start_gives_each_channel_another_number_of_periods_at_each_scale():
    pieces = SGConv(6, 200, sub_kernel=65, init="cosine").sub_kernels.detach()[:, 0, :, :64]
    periods = torch.fft.rfft(pieces).abs().argmax(dim=2).tolist()
    assert [sorted(scale) for scale in periods] == [list(range(6))] * 3
    assert periods[0] != periods[1]


def test_s4d_matches_the_authors():
    given, layer = vectors("s4d"), S4D(3, state=8).double()
    weights = {name: given[name] for name in ("log_step", "log_negative_real", "imaginary")}
    layer.load_state_dict(weights | {"readout": torch.view_as_real(given["readout"])[None]}, strict=False)
    assert_close(layer.kernel(40)[0], given["kernel"], rtol=0, atol=1e-13)


def dense_system(layer, channel):
    """A, B and C in complex numbers, with the conjugate modes written out."""

    def whole(half):
        return np.concatenate([half, half.conj()], axis=-1)

    p = {name: value.detach().double().numpy() for name, value in layer.named_parameters()}
    low_rank, inward, readout = (
        whole(p[name][..., channel, :, :] @ [1, 1j]) for name in ("low_rank", "inward", "readout")
    )
    diagonal = whole(-np.exp(p["log_negative_real"][channel]) + 1j * p["imaginary"][channel])
    return np.diag(diagonal) - np.outer(low_rank, low_rank.conj()), inward, readout


def test_s4_matches_its_dense_recurrence():
    layer, x = S4(3, state=8, causal=False).double(), torch.randn(1, 70, 3, dtype=torch.float64)
    for parameter in layer.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    for channel, found in enumerate(layer.convolve(x)[0].T.detach().numpy()):
        (a, b, (past, future)), step = dense_system(layer, channel), layer.log_step[channel].exp().item()
        u, back = x[0, :, channel].numpy(), np.linalg.inv(np.eye(8) - step / 2 * a)
        expected = layer.skip[channel].item() * u + 0j
        earlier = later = np.zeros(8)
        for t in range(70):
            expected[-1 - t] += future @ later
            earlier, later = (
                back @ (s + step / 2 * a @ s + step * b * v) for s, v in ((earlier, u[t]), (later, u[-1 - t]))
            )
            expected[t] += past @ earlier
        np.testing.assert_allclose(found, expected, atol=1e-11)


def test_s4_starts_as_hippo_legs_in_another_basis():
    a, b, _ = dense_system(S4(1, state=8), 0)
    root = np.sqrt(2 * np.arange(8) + 1)
    legs = -np.tril(np.outer(root, root), -1) - np.diag(np.arange(1, 9))

    def inner_products(matrix, vector):
        krylov = np.stack([np.linalg.matrix_power(matrix / 16, power) @ vector for power in range(8)])
        return krylov.conj() @ krylov.T

    np.testing.assert_allclose(inner_products(a, b), inner_products(legs, root), rtol=1e-4)


@pytest.mark.parametrize("kind", [S4, S4D])
def test_float32_holds_at_path_x_length_and_step(kind):
    layer = kind(4, step_min=1e-4)
    layer.log_step.data = torch.tensor([1e-4, 1e-3, 1e-2, 1e-1]).log()
    single, double = layer.kernel(16_384), layer.double().kernel(16_384)
    assert ((single - double).norm(dim=2) / double.norm(dim=2)).max() < 1e-3


@pytest.mark.parametrize(("name", "tolerance"), [("sgconv", 1e-6), ("s4d", 1e-6), ("s4", 2e-3)])
def test_half_the_rate_gives_the_response_to_each_sample_held_twice(name, tolerance):
    layer, x = LAYERS[name](**({} if name == "sgconv" else {"step_max": 2e-3})).double(), torch.randn(1, 16, 4).double()
    expected = layer(x.repeat_interleave(2, dim=1))[:, 1::2]
    assert (layer(x) - expected).abs().max() > tolerance
    layer.spacing = 2
    assert_close(layer(x), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", [*LAYERS, "tcn"])
def test_a_plain_layer_steps_as_it_runs_whole_unless_it_looks_ahead(name):
    build = LAYERS.get(name, lambda **options: TCN(4, [5, 4], **options))
    layer, x, state, pieces = build(), torch.randn(2, 80, 4), None, []
    for piece in x.split([1, 9, 1, 40, 1, 28], dim=1):
        y, state = layer.step(piece, state)
        pieces.append(y)
    assert_close(torch.cat(pieces, dim=1), layer(x))
    with pytest.raises(ValueError, match="cannot step"):
        build(causal=False).step(x)


@pytest.mark.parametrize("length", [1, 784, 14_113])
@pytest.mark.parametrize("name", LAYERS)
def test_trains_under_autocast(name, length):
    layer, x = LAYERS[name](), torch.randn(1, length, 4)
    with torch.autocast("cpu", torch.bfloat16):
        y = layer(x.bfloat16())
    y.sum().backward()
    assert_close(y.float(), layer(x), rtol=0.05, atol=0.05)
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())


def test_complex_parameters_count_twice():
    assert sum(p.numel() for p in S4D(3, state=8, glu=False).parameters()) == 3 * (1 + 8 + 8 + 1) + 3 * 3 + 3


def test_batch_norm_is_refused_in_a_causal_model():
    with pytest.raises(seqarena.InputError, match=r"model\.norm=layer"):
        make_model("s4d", Signature(Vectors(1), Vectors(1), 9), norm="batch")


def test_groups_follow_our_layers_and_the_s4_convention():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), S4D(2))
    model[0].bias._optim = {"lr": 0.5}
    found = {(g.get("lr"), g.get("weight_decay")): len(g["params"]) for g in parameter_groups(model)}
    assert found == {(None, None): 5, (0.5, None): 1, (1e-3, 0.0): 3}


@pytest.mark.parametrize(("name", "slow"), [("sgconv", "sub_kernels"), ("s4d", "log_step"), ("s4", "low_rank")])
@pytest.mark.slow
def test_the_kernel_moves_at_its_own_rate(name, slow, here):
    fields = SHORT_ADDING | {"model.width": 4, "model.kernel_lr": 0.002, "train.lr": 0.05, "train.warmup": 0}
    before, after = (weights_of(seqarena.run("adding", name, preset="quick", steps=n, set=fields)) for n in (0, 1))
    # Adam's first step moves a parameter by its rate.
    moved = {key.rpartition("blocks.0.mixer.")[2]: (after[key] - before[key]).abs().max().item() for key in before}
    assert (moved[slow], moved["skip"]) == pytest.approx((0.002, 0.05), rel=0.02)
