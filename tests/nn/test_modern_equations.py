"""Today's layers against transformers' with the same weights, and against their equations written as loops."""

import math

import pytest
import torch
from torch.nn.functional import gelu, logsigmoid, normalize, silu, softplus
from torch.testing import assert_close

from seqarena import nn
from seqarena.nn.kernels.windowed_attention import windowed_attention

WIDTH = 32


def shaken(layer):
    """Far from the initialisation, whose ones and zeros would hide a parameter in the wrong place."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return layer


def assert_same_function(ours, theirs, length=70):
    x, weights = torch.randn(2, length, WIDTH, requires_grad=True), torch.randn(2, length, WIDTH)
    for got, wanted in zip(*((y := f(x), *torch.autograd.grad(y, x, weights)) for f in (ours, theirs)), strict=True):
        assert (got - wanted).abs().max() < 1e-4 * wanted.abs().max()


def peer(model):
    return pytest.importorskip(f"transformers.models.{model}.modeling_{model}")


def renamed(theirs, names):
    """Our parameter is their one, or several of theirs stacked."""
    weights = theirs.state_dict()
    return {ours: torch.cat([weights[name] for name in parts.split()]) for ours, parts in names.items()}


def test_mamba_equals_transformers():
    module = peer("mamba")
    theirs, ours = shaken(module.MambaMixer(module.MambaConfig(hidden_size=WIDTH), 0)), nn.Mamba(WIDTH)
    ours.load_state_dict(theirs.state_dict())
    assert_same_function(ours, theirs)


def test_mamba2_equals_transformers():
    module = peer("mamba2")
    config = module.Mamba2Config(hidden_size=WIDTH, num_heads=2, head_dim=32, state_size=16, n_groups=1, chunk_size=32)
    theirs, ours = shaken(module.Mamba2Mixer(config, 0)), nn.Mamba2(WIDTH)
    ours.load_state_dict(theirs.state_dict())
    assert_same_function(ours, theirs)


def test_gated_deltanet_equals_qwens():
    module = peer("qwen3_5")
    config = module.Qwen3_5TextConfig(
        hidden_size=WIDTH, linear_num_key_heads=2, linear_num_value_heads=2, linear_key_head_dim=12,
        linear_value_head_dim=24, rms_norm_eps=1e-6,
    )  # fmt: skip
    theirs, ours = shaken(module.Qwen3_5GatedDeltaNet(config, 0)), nn.GatedDeltaNet(WIDTH)
    matrices = {
        "rule.qkv_proj": "in_proj_qkv", "rule.beta_proj": "in_proj_b", "rule.conv1d": "conv1d", "rule.norm": "norm",
        "dt_proj": "in_proj_a", "gate_proj": "in_proj_z", "out_proj": "out_proj",
    }  # fmt: skip
    names = {f"{a}.weight": f"{b}.weight" for a, b in matrices.items()} | {"A_log": "A_log", "dt_bias": "dt_bias"}
    ours.load_state_dict(renamed(theirs, names))
    assert_same_function(ours, theirs)


def test_kda_equals_kimis():
    module = peer("kimi_linear")
    config = module.KimiLinearConfig(
        hidden_size=WIDTH, linear_head_dim=16, linear_num_heads=2, num_attention_heads=2, rms_norm_eps=1e-6
    )
    theirs, ours = module.KimiLinearDeltaAttention(config, 0), nn.KDA(WIDTH)
    for parameter in theirs.forget_gate.dt_bias, theirs.forget_gate.A_log:
        torch.nn.init.constant_(parameter, -1)
    matrices = {
        "rule.beta_proj": "b_proj", "rule.conv1d": "conv1d", "rule.norm": "o_norm", "out_proj": "o_proj",
        "dt_proj.0": "forget_gate.f_a_proj", "dt_proj.1": "forget_gate.f_b_proj", "gate_proj.0": "g_a_proj",
        "gate_proj.1": "g_b_proj",
    }  # fmt: skip
    names = {f"{a}.weight": f"{b}.weight" for a, b in matrices.items()} | {"dt_bias": "forget_gate.dt_bias"}
    weights = renamed(shaken(theirs), names | {"rule.qkv_proj.weight": "q_proj.weight k_proj.weight v_proj.weight"})
    ours.load_state_dict(
        weights | {"A_log": theirs.forget_gate.A_log.flatten(), "gate_proj.1.bias": torch.zeros(WIDTH)}
    )
    assert_same_function(ours, theirs)


def test_mlstm_equals_transformers():
    module = peer("xlstm")
    config = module.xLSTMConfig(hidden_size=WIDTH, num_heads=2, mode="train", eps=0.0, autocast_kernel_dtype="float32")
    theirs, ours = shaken(module.xLSTMLayer(config)), nn.MLSTM(WIDTH)
    names = {
        "in_proj.weight": "q.weight k.weight v.weight ogate_preact.weight", "gain": "multihead_norm.weight",
        "gate_proj.weight": "igate_preact.weight fgate_preact.weight", "out_proj.weight": "out_proj.weight",
        "gate_proj.bias": "igate_preact.bias fgate_preact.bias",
    }  # fmt: skip
    ours.load_state_dict(renamed(theirs, names))
    assert_same_function(ours, lambda x: theirs(x)[0], length=128)


@pytest.mark.parametrize("window", [None, 9])
def test_attention_with_grouped_keys_equals_llamas(window):
    module = peer("llama")
    config = module.LlamaConfig(
        hidden_size=WIDTH, num_attention_heads=4, num_key_value_heads=2, attn_implementation="eager"
    )
    theirs, ours = shaken(module.LlamaAttention(config, 0)), nn.Attention(WIDTH, heads=4, kv_heads=2, window=window)
    ours.load_state_dict(
        renamed(
            theirs, {"in_proj.weight": "q_proj.weight k_proj.weight v_proj.weight", "out_proj.weight": "o_proj.weight"}
        )
    )
    distance = torch.arange(70)[:, None] - torch.arange(70)
    mask = torch.where((distance >= 0) & (distance < (window or 70)), 0.0, -math.inf)[None, None]
    angles = module.LlamaRotaryEmbedding(config)(mask, torch.arange(70)[None])
    assert_same_function(ours, lambda x: theirs(x, position_embeddings=angles, attention_mask=mask)[0])


@pytest.mark.parametrize("window", [None, 1, 5, 40, 200])
@pytest.mark.parametrize(
    ("queries", "keys", "causal"), [(1, 7, True), (20, 20, False), (99, 99, False), (90, 133, True), (70, 72, True)]
)
def test_a_window_equals_a_mask_over_all_pairs(queries, keys, causal, window):
    torch.manual_seed(0)
    q, (k, v) = torch.randn(2, 2, queries, 4), torch.randn(2, 2, 2, keys, 4)
    lengths = None if causal else torch.tensor([keys, 11])
    distance = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    seen = (distance.abs() < (window or keys)) & (
        distance >= 0 if causal else torch.arange(keys) < lengths[:, None, None, None]
    )
    wanted = (q @ k.mT / 2).masked_fill(~seen, -math.inf).softmax(dim=3) @ v
    got = windowed_attention(q, k, v, window, causal, lengths)
    assert got.isfinite().all()
    assert_close(got[0], wanted[0])
    assert_close(got[1, :, :11], wanted[1, :, :11])


def rms(x, gain, eps=1e-5):
    return gain * x / (x.square().mean(dim=-1, keepdim=True) + eps).sqrt()


def looking_back(x, convolution):
    weight, taps = convolution.weight[:, 0], convolution.weight.shape[2]
    y = sum(weight[:, taps - 1 - lag] * torch.nn.functional.pad(x, (0, 0, lag, -lag)) for lag in range(taps))
    return y if convolution.bias is None else y + convolution.bias


def gla(layer, x):
    q, k, v, r, low = layer.in_proj(x).split([16, 16, 32, 32, 16], dim=2)
    decay, S, outputs = (logsigmoid(layer.decay_proj(low)) / 16).exp(), 0, []
    for t in range(x.shape[1]):
        S = decay[:, t].view(2, 2, 8, 1) * S + k[:, t].view(2, 2, 8, 1) * v[:, t].view(2, 2, 1, 16)
        outputs.append(
            rms((q[:, t].view(2, 2, 8, 1) * S).sum(dim=2) / math.sqrt(8), layer.norm.weight, 1e-6).flatten(1)
        )
    return layer.out_proj(torch.stack(outputs, dim=1) * silu(r))


def negative_deltanet(layer, x):
    rule, S, outputs = layer.rule, torch.zeros(2, 2, 16, 16), []
    q, k, v = silu(looking_back(rule.qkv_proj(x), rule.conv1d)).view(2, -1, 3, 2, 16, 1).unbind(2)
    q, k, beta = normalize(q, dim=3), normalize(k, dim=3), 2 * rule.beta_proj(x).sigmoid()[..., None, None]
    for t in range(x.shape[1]):
        S = (torch.eye(16) - beta[:, t] * k[:, t] @ k[:, t].mT) @ S + beta[:, t] * k[:, t] @ v[:, t].mT
        outputs.append(rms((S.mT @ q[:, t])[..., 0] / 4, rule.norm.weight, 1e-6).flatten(1))
    return layer.out_proj(torch.stack(outputs, dim=1))


def gated_deltaproduct(layer, x):
    q, *written = silu(looking_back(layer.qkv_proj(x), layer.conv1d)).view(2, -1, 7, 2, 16, 1).unbind(2)
    beta, S, outputs = 2 * layer.beta_proj(x).sigmoid().view(2, -1, 3, 2, 1, 1), torch.zeros(2, 2, 16, 16), []
    decay = (-layer.A_log.exp() * softplus(layer.dt_proj(x) + layer.dt_bias)).exp()[..., None, None]
    for t in range(x.shape[1]):
        S = decay[:, t] * S
        for j in range(3):
            k, v = normalize(written[j][:, t], dim=2), written[3 + j][:, t]
            S = (torch.eye(16) - beta[:, t, j] * k @ k.mT) @ S + beta[:, t, j] * k @ v.mT
        outputs.append(rms((S.mT @ normalize(q[:, t], dim=2))[..., 0] / 4, layer.norm.weight, 1e-6).flatten(1))
    return layer.out_proj(torch.stack(outputs, dim=1))


def mamba3(layer, u):
    z, x, B, C, step, rate, share, theta = layer.in_proj(u).split([64, 64, 16, 16, 2, 2, 2, 4], dim=2)
    delta, x = softplus(step + layer.dt_bias)[..., None], x.view(2, -1, 2, 32)
    A, share = -torch.where(rate >= 0, 1 + rate, 1 / (1 + rate.abs()))[..., None], share.sigmoid()[..., None]
    phase = torch.nn.functional.pad((math.pi * delta * theta[:, :, None].tanh()).cumsum(dim=1), (0, 4))

    def turned(vectors, norm, bias):
        pairs = torch.view_as_complex((rms(vectors, norm.weight)[:, :, None] + bias).unflatten(3, (8, 2)))
        return torch.view_as_real(pairs * (1j * phase).exp()).flatten(3)

    k, q = turned(B, layer.B_norm, layer.B_bias), turned(C, layer.C_norm, layer.C_bias)
    S, before, outputs = 0, 0, []
    for t in range(u.shape[1]):
        alpha, size, weight = (each[:, t, :, :, None] for each in ((delta * A).exp(), delta, share))
        now = k[:, t, :, :, None] * x[:, t, :, None]
        S, before = alpha * S + size * ((1 - weight) * alpha * before + weight * now), now
        outputs.append(((q[:, t, :, :, None] * S).sum(dim=2) + layer.D[:, None] * x[:, t]).flatten(1))
    return layer.out_proj(torch.stack(outputs, dim=1) * silu(z))


def mingru(layer, x):
    r, gate = layer.in_proj(x).chunk(2, dim=2)
    z, candidate, h = gate.sigmoid(), torch.where(r >= 0, r + 0.5, r.sigmoid()), 0
    return layer.out_proj(torch.stack([h := (1 - z[:, t]) * h + z[:, t] * candidate[:, t] for t in range(70)], dim=1))


def lru(layer, x):
    a, h = (-layer.nu_log.exp() + 1j * layer.theta_log.exp()).exp(), 0
    B, C = layer.B.weight[::2] + 1j * layer.B.weight[1::2], layer.C.weight[:, ::2] - 1j * layer.C.weight[:, 1::2]
    states = [h := a * h + layer.gamma_log.exp() * ((x[:, t] + 0j) @ B.T) for t in range(70)]
    value, gate = layer.out_proj(gelu((torch.stack(states, dim=1) @ C.T).real + layer.D * x)).chunk(2, dim=2)
    return value * gate.sigmoid()


def hyena(layer, x):
    x0, x1, v = looking_back(layer.in_proj(x), layer.conv1d).chunk(3, dim=2)
    p, u = torch.arange(70.0), x1 * v
    z = torch.stack([p / 49, (math.tau * 1e-4 * p / 50).cos(), -(math.tau * 1e-4 * p / 50).sin()], dim=1)
    for linear in layer.filter.hidden:
        z = (layer.filter.frequencies * linear(z)).sin()
    h = (
        layer.filter.out_proj(z)
        * (-p[:, None] / 49 * torch.linspace(math.log(100) / 1.5, math.log(100) / 0.3, WIDTH)).exp()
    )
    convolved = torch.stack([(u[:, : t + 1] * h[: t + 1].flip(0)).sum(dim=1) for t in range(70)], dim=1)
    return layer.out_proj(x0 * (convolved + layer.D * u))


@pytest.mark.parametrize(
    ("name", "options", "equations"),
    [
        ("GLA", {}, gla),
        ("DeltaNet", {"negative_eigenvalues": True}, negative_deltanet),
        ("DeltaProduct", {"householders": 3, "forget_gate": True}, gated_deltaproduct),
        ("Mamba3", {}, mamba3),
        ("MinGRU", {}, mingru),
        ("LRU", {}, lru),
        ("Hyena", {"max_length": 50}, hyena),
    ],
)
def test_a_layer_equals_its_equations(name, options, equations):
    layer = shaken(getattr(nn, name)(WIDTH, **options))
    assert_same_function(layer, lambda x: equations(layer, x))
