"""How today's layers start, step, and keep to their authors' recipes."""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import CPU, IN_STACK, make_model, opened
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import seqarena
from seqarena import nn
from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput
from seqarena.core.registry import LAYERS, load
from seqarena.core.signature import Classes, Images, Signature, Tokens
from seqarena.core.train_config import TrainConfig
from seqarena.examine.measures.work import count_work
from seqarena.nn.kernels.fused.dispatch import unfused
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.training.optimizer import build_optimizer

MODERN = ["attention", *(name for name, location in LAYERS.items() if issubclass(load(location), OneWayLayer))]
VARIANTS = [(name, {}) for name in MODERN] + [
    ("attention", {"window": 5, "heads": 4, "kv_heads": 2}),
    ("deltaproduct", {"householders": 3, "forget_gate": True}),
    *((name, {"negative_eigenvalues": True}) for name in ("mamba", "gated-deltanet")),
]
NEXT_STEP = Signature(Tokens(11), Tokens(11), 40, next_step=True)


def build(name, width=32, **options):
    torch.manual_seed(0)
    return opened(load(LAYERS[name])(width, **options))


def stepped(layer, x, sizes):
    state, pieces = None, []
    for piece in x.split(sizes, dim=1):
        y, state = layer.step(piece, state)
        pieces.append(y)
    return torch.cat(pieces, dim=1)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_whole_chunked_and_stepped_agree_with_their_gradients(name, options):
    layer, x, weights = build(name, **options), torch.randn(2, 75, 32, requires_grad=True), torch.randn(2, 75, 32)

    def results(y):
        return [y, *torch.autograd.grad(y, [x, *layer.parameters()], weights)]

    with unfused():
        chunked = results(layer(x))
    for other in (results(layer(x)), results(stepped(layer, x, [1, 1, 2, 40, 1, 30]))):
        for got, wanted in zip(other, chunked, strict=True):
            assert (got - wanted).abs().max() <= 1e-3 * wanted.abs().max()


@pytest.mark.parametrize("name", MODERN)
def test_it_runs_in_bfloat16_by_autocast_and_by_casting(name):
    layer, x = build(name), torch.randn(2, 40, 32)
    wanted = layer(x)
    with torch.autocast("cpu", torch.bfloat16):
        under_autocast = layer(x)
    under_autocast.float().sum().backward()
    cast = layer.bfloat16()(x.bfloat16())
    for y in (under_autocast, cast):
        assert y.dtype == torch.bfloat16
        assert (y - wanted).norm() < 0.05 * wanted.norm()


@pytest.mark.parametrize("name", MODERN)
def test_all_its_arithmetic_can_be_counted(name):
    layer, x = build(name), torch.randn(1, 64, 32)
    work = count_work(lambda: layer(x))
    assert work.unknown == set()
    assert work.flops > 64 * sum(weight.numel() for weight in layer.parameters())


@pytest.mark.parametrize("name", MODERN)
def test_a_wider_layer_is_never_smaller(name):
    sizes = [sum(each.numel() for each in build(name, width).parameters()) for width in (4, 5, 31, 32, 33, 191, 192)]
    assert sizes == sorted(sizes)


# At width 64: two heads, and three positions of each convolution's input.
@pytest.mark.parametrize(
    ("name", "options", "numbers"),
    [
        ("attention", {"window": 8}, 2 * 7 * 64),
        ("mamba", {}, 128 * 16 + 3 * 128),
        ("mamba2", {}, 128 * 32 + 3 * (128 + 2 * 32)),
        ("gla", {}, 64**2 // 4),
        ("deltanet", {}, 64**2 // 2 + 3 * 192),
        ("gated-deltanet", {}, 2 * 24 * 48 + 3 * 192),
        ("mlstm", {}, 64**2 // 4 + 32),
        ("deltaproduct", {}, 64**2 // 2 + 3 * 320),
        ("rwkv7", {}, 64**2 // 2 + 64),
        ("slstm", {}, 4 * 64 + 3 * 64),
        ("mingru", {}, 96),
        ("lru", {}, 64),
    ],
)
def test_the_state_has_its_published_size_at_any_length(name, options, numbers):
    for length in (20, 50):
        _, state = build(name, 64, **options).step(torch.randn(1, length, 64))
        assert sum(leaf.numel() for leaf in tree_leaves(state)) == numbers


@pytest.mark.parametrize(
    ("name", "exempt"),
    [
        ("mamba", {"A_log", "dt_proj.bias", "D"}),
        ("mamba2", {"A_log", "dt_bias", "D"}),
        ("mamba3", {"dt_bias", "D"}),
        ("gated-deltanet", {"A_log", "dt_bias"}),
        ("kda", {"A_log", "dt_bias"}),
        ("mlstm", {"gate_proj.bias", "gain"}),
        ("lru", {"nu_log", "theta_log", "gamma_log", "B.weight"}),
        ("slstm", {"conv1d.bias", "bias", "gain"}),  # and its recurrent weights, which start at zero
        ("mingru", set()),
    ],
)
def test_weight_decay_spares_what_the_authors_spare_in_both_directions(name, exempt):
    layer = build(name, causal=False)
    before = {key: each.detach().clone() for key, each in layer.named_parameters()}
    for each in layer.parameters():
        each.grad = torch.zeros_like(each)
    build_optimizer(layer, TrainConfig(lr=0.1, weight_decay=0.5)).step()
    kept = {key for key, each in layer.named_parameters() if torch.equal(each, before[key]) and each.any()}
    assert kept == exempt | {f"backwards.{key}" for key in exempt}


@pytest.mark.parametrize(
    ("name", "parameter", "rate"), [("lru", "nu_log", 0.01), ("hyena", "filter.frequencies", 1e-3)]
)
def test_some_parameters_have_their_own_rate(name, parameter, rate):
    layer = build(name)
    rates = {
        each: group["lr"]
        for group in build_optimizer(layer, TrainConfig(lr=0.02)).param_groups
        for each in group["params"]
    }
    assert (rates[layer.get_parameter(parameter)], rates[layer.D]) == (rate, 0.02)


@pytest.mark.parametrize("model", ["mamba2" + IN_STACK, "bert+mamba2", "transformer-xl+mamba2", "attention+mamba2"])
def test_no_stack_or_host_overwrites_the_initialisation(model):
    signature = Signature(Tokens(11), Classes(3), 40, causal=False) if "bert" in model else NEXT_STEP
    layers = [each for each in make_model(model, signature).modules() if isinstance(each, nn.Mamba2)]
    assert layers
    for layer in layers:
        assert ((functional.softplus(layer.dt_bias).log10() + 2).abs() <= 1).all()
        assert ((layer.A_log.exp() - 8.5).abs() <= 7.5).all()
        assert layer.D.tolist() == [1, 1]
        assert layer.out_proj.weight.abs().max() <= 1 / math.sqrt(24 * 4)  # two blocks, with feed-forward layers


@pytest.mark.parametrize("name", ["mamba", "mamba2", "mamba3"])
@pytest.mark.parametrize(("feedforward", "branches"), [(0, 3), (2, 6)])
def test_a_mamba_starts_smaller_by_the_root_of_the_residual_branches(name, feedforward, branches):
    model = make_model(name, NEXT_STEP, width=32, blocks=3, feedforward=feedforward)
    weights = [weight for key, weight in model.named_parameters() if key.endswith("mixer.out_proj.weight")]
    # PyTorch draws them uniformly within 1/√inputs.
    assert torch.stack(weights).abs().max().item() == pytest.approx(1 / math.sqrt(64 * branches), rel=0.01)


@pytest.mark.parametrize("name", ["gla", "deltanet", "gated-deltanet", "kda"])
def test_a_head_s_norm_has_the_epsilon_that_goes_with_its_small_weights(name):
    (norm,) = (module for key, module in build(name).named_modules() if key.endswith("norm"))
    assert_close(norm(torch.full_like(norm.weight, 1e-3)), torch.full_like(norm.weight, 0.5**0.5))


@pytest.mark.parametrize("name", MODERN)
def test_it_trains_in_every_host_and_beside_another_layer(name):
    tokens, pixels = np.arange(18).reshape(2, 9) % 11, np.random.default_rng(0).random((2, 32, 32, 3), np.float32)
    places = [
        (f"bert+{name}", Signature(Tokens(11), Classes(3), 40, causal=False), tokens),
        (f"convnext+{name}", Signature(Images(32), Classes(3), 1, causal=False, pooled=True), pixels),
        (f"transformer-xl+{name}", NEXT_STEP, tokens),
        (f"{name}+gru", NEXT_STEP, tokens),
    ]
    for reference, signature, inputs in places:
        model = make_model(reference, signature)
        model(ModelInput.of(Batch(inputs, np.empty(0)), CPU)).hidden.sin().sum().backward()
        layer = next(each for each in model.modules() if isinstance(each, load(LAYERS[name])))
        assert all(each.grad.isfinite().all() for each in layer.parameters())
        assert (layer.gain if name == "slstm" else layer.out_proj.weight).grad.any()


def test_hyenas_weights_are_the_same_function_in_a_layer_built_for_another_length():
    short, long, x = build("hyena", max_length=32), build("hyena", max_length=128), torch.randn(1, 32, 32)
    long.load_state_dict(short.state_dict())
    assert torch.equal(long(x), short(x))


def test_step_sizes_start_log_uniform_and_the_lru_on_its_ring():
    exponents = functional.softplus(build("mamba", 512).dt_proj.bias).log10()
    assert_close(
        exponents.quantile(torch.tensor([0, 0.25, 0.5, 1])), torch.tensor([-3, -2.5, -2, -1]), atol=0.08, rtol=0
    )
    layer = build("lru", 512, r_min=0.6, r_max=0.8)
    squared = (-2 * layer.nu_log.exp()).exp()
    assert_close(squared.quantile(torch.tensor([0, 0.5, 1])), torch.tensor([0.36, 0.5, 0.64]), atol=0.02, rtol=0)
    assert_close((2 * layer.gamma_log).exp(), 1 - squared)


@pytest.mark.parametrize(("negative", "sign"), [(False, 0), (True, -1)])
def test_with_negative_eigenvalues_a_full_write_flips_the_state(negative, sign):
    layer, x = build("deltanet", 4, heads=4, negative_eigenvalues=negative), torch.ones(1, 1, 4)
    with torch.no_grad():
        layer.rule.beta_proj.weight.fill_(10)
        layer.rule.conv1d.weight.fill_(1)
        layer.rule.qkv_proj.weight.fill_(1)[8:] = 0  # no value
    _, (_, after) = layer.step(x, (None, torch.ones(1, 4, 1, 1)))
    assert_close(after, torch.full_like(after, sign))


def test_swiglu_and_rms_norm_are_llamas():
    llama = pytest.importorskip("transformers.models.llama.modeling_llama")
    model = make_model("identity", NEXT_STEP, norm="rms", swiglu=True, feedforward=4)
    block, x = model.backbone.stack.blocks[0], torch.randn(2, 5, 12)
    mlp, norm = (
        llama.LlamaMLP(llama.LlamaConfig(hidden_size=12, intermediate_size=32, num_attention_heads=1)),
        llama.LlamaRMSNorm(12, 1e-5),
    )
    block.feedforward[1].weight.data = torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight])
    block.feedforward[3].load_state_dict(mlp.down_proj.state_dict())
    assert_close(block(x, None), (y := x + norm(x)) + mlp(norm(y)))


def test_more_heads_than_channels_are_refused_by_name(here):
    with pytest.raises(seqarena.InputError, match="9 heads cannot share 8 channels"):
        seqarena.run("adding", "deltanet", preset="quick", set={"model.width": 8, "model.heads": 9})


@pytest.mark.slow
def test_kernels_compile_once_even_where_the_package_cannot_be_written_to(tmp_path):
    package = shutil.copytree(
        Path(seqarena.__file__).parent, tmp_path / "seqarena", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "nn" / "kernels" / "fused" / "__pycache__").touch()  # stops even root, whom permissions would not
    (tmp_path / "no-home").touch()
    script = (
        "import torch; from seqarena.nn.kernels.linear_scan import linear_scan\n"
        "from seqarena.nn.kernels.fused.linear_scan import _forward\n"
        "h = linear_scan(torch.tensor(0.5 + 0j), torch.ones(1, 3, 1) + 0j, None)\n"
        "print(h[0, -1].real.item(), len(_forward._dispatcher.stats.cache_misses))"
    )

    def run(home):
        clean = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
        environment = clean | {"HOME": str(tmp_path / home), "PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()

    assert [run("home"), run("home"), run("no-home")] == [["1.75", "1"], ["1.75", "0"], ["1.75", "1"]]
