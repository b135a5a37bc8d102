"""RWKV-7 and the sLSTM against their authors' whole layers: outputs, every gradient, and how they start."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from seqarena import nn

VECTORS = Path(__file__).parents[1] / "vectors"


def rwkv7(theirs):
    """Our parameters from theirs, which may be weights, their gradients or their first values."""
    vectors = {"w_bias": "w0", "a_bias": "a0", "k_k": "k_k", "k_a": "k_a", "r_k": "r_k", "gain": "ln_x.weight"}
    vectors |= {"shift": "ln_x.bias"} | {f"mixes.{at}": f"x_{name}" for at, name in enumerate("rwkvag")}
    ours = {name: theirs[source].flatten() for name, source in vectors.items() if source in theirs}
    if "w1" in theirs:
        full = {"r": "receptance", "k": "key", "v": "value", "out": "output"}
        ours |= {f"{name}_proj.weight": theirs[f"{source}.weight"] for name, source in full.items()}
        ours |= {f"{name}_proj.{2 * at}.weight": theirs[f"{name}{at + 1}"].T for name in "wag" for at in (0, 1)}
    return ours


def slstm(theirs):
    ours = {
        "recurrent": theirs["slstm_cell._recurrent_kernel_"].mT,
        "bias": theirs["slstm_cell._bias_"].view(4, 2, 4).transpose(0, 1).flatten(),
        "gain": theirs["group_norm.weight"],
    }
    if "igate.weight" in theirs:  # their map called fgate feeds the input gate, and the reverse
        ours["if_weight"] = torch.cat([theirs["fgate.weight"], theirs["igate.weight"]], dim=1).mT
        ours["zo_weight"] = torch.cat([theirs["zgate.weight"], theirs["ogate.weight"]], dim=1).mT
        ours |= {f"conv1d.{name}": theirs[f"conv1d.conv.{name}"] for name in ("weight", "bias")}
    return ours


LAYERS = {"rwkv7": (nn.RWKV7, rwkv7), "slstm": (nn.SLSTM, slstm)}


def stored(name, prefix=""):
    arrays = np.load(VECTORS / f"{name}.npz").items()
    return {key.removeprefix(prefix): torch.tensor(value) for key, value in arrays if key.startswith(prefix)}


def as_weights(name, values):
    """The authors' sLSTM keeps its gain less 1."""
    return values | {"gain": values["gain"] + 1} if name == "slstm" else values


@pytest.mark.filterwarnings("error:scan runs", "ignore:scan runs .* float64")
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 5e-5), (torch.float64, 1e-10)])
@pytest.mark.parametrize("name", LAYERS)
def test_with_their_weights_it_has_their_outputs_and_gradients(name, dtype, tolerance):
    (kind, ours), theirs = LAYERS[name], stored(name)
    layer, x = kind(8, heads=2).to(dtype), theirs["x"].to(dtype).requires_grad_()
    layer.load_state_dict(as_weights(name, ours(theirs)))
    y = layer(x)
    y.backward(theirs["dy"].to(dtype))
    found = {"y": y, "x": x.grad} | {key: weight.grad for key, weight in layer.named_parameters()}
    wanted = {"y": theirs["y"], "x": theirs["grad_x"]} | ours(stored(name, "grad_"))
    for key, got in found.items():
        assert (got - wanted[key]).abs().max() <= tolerance * wanted[key].abs().max(), key


@pytest.mark.parametrize("name", LAYERS)
def test_the_second_of_three_blocks_starts_as_theirs(name):
    kind, ours = LAYERS[name]
    weights = kind(8, heads=2, layer_idx=1, n_layers=3).state_dict()
    wanted = as_weights(name, ours(stored(name, "start_")))
    assert_close({key: weights[key].double() for key in wanted}, wanted, atol=1e-6, rtol=0)


def test_their_random_weights_have_their_scales():
    torch.manual_seed(0)
    rwkv, lstm = nn.RWKV7(256, layer_idx=1, n_layers=4), nn.SLSTM(256)
    gains = {"r_proj": 1, "k_proj": 0.1, "v_proj": 1, "out_proj": 0, "w_proj.0": 0, "w_proj.2": 0.1, "g_proj.2": 0.1}
    for name, gain in gains.items():
        values = torch.linalg.svdvals(rwkv.get_submodule(name).weight)
        assert_close(values, torch.full_like(values, gain))
    assert (rwkv.w_proj[0].out_features, rwkv.g_proj[0].out_features) == (32, 64)
    assert_close(rwkv.gain, torch.full((256,), 0.5**0.7))
    assert [each.std().item() for each in (lstm.if_weight, lstm.zo_weight)] == pytest.approx([640**-0.5] * 2, rel=0.02)


def test_rwkv7_decays_only_its_full_matrices_and_trains_its_decay_twice_as_fast():
    layer = nn.RWKV7(16)
    names = {weight: name for name, weight in layer.named_parameters()}
    groups = {(each.get("lr"), each.get("weight_decay")): each["params"] for each in nn.parameter_groups(layer, 0.1)}
    assert {names[each] for each in groups[None, None]} == {f"{name}_proj.weight" for name in ("r", "k", "v", "out")}
    assert [names[each] for each in groups[0.2, 0.0]] == ["w_bias"]


def test_the_slstm_stays_finite_under_huge_gates():
    x = (1e3 * torch.randn(2, 50, 8, generator=torch.Generator().manual_seed(0))).requires_grad_()
    y = nn.SLSTM(8, heads=1)(x)
    y.square().sum().backward()
    assert y.isfinite().all()
    assert x.grad.isfinite().all()
