"""Each deliberately faulty layer fails the right checks and no others, and honest layers pass them all."""

import json

import pytest
import torch
from support import EXAMPLE_LAYER, IMAGE_MODELS, cli, cli_json
from torch import nn
from torch.nn import functional

import seqarena
from seqarena.core.registry import MODELS
from seqarena.models.resolve import find_architecture
from seqarena.nn import SGConv

WIDTH, LENGTH = 8, 40


def layer(forward, step=None, **parts):
    """A factory for a module with `parts`, each made from the width. `forward` takes the module, x and perhaps more."""

    class Made(nn.Module):
        def __init__(self, width, causal):
            super().__init__()
            self.causal = causal
            for name, make in parts.items():
                setattr(self, name, make(width))

    Made.forward = forward
    if step:
        Made.step = step
    return Made


def check(model, fields=None, **options):
    return seqarena.check(model, **{"set": {"model.width": WIDTH} | (fields or {}), "length": LENGTH} | options)


def failures(document):
    return {name for name, finding in document["checks"].items() if finding["passed"] is False}


def linear(width):
    return nn.Linear(width, width)


def kernel(width):
    return nn.Parameter(torch.randn(LENGTH, width) / 4)


def zeros(width):
    return nn.Parameter(torch.zeros(width))


def ahead(x):
    return functional.pad(x, (0, 0, -1, 1))


def behind(x, by=1):
    return functional.pad(x, (0, 0, by, 0))[:, : x.shape[1]]


def by_fft(x, taps, size=None):
    """In float32, whatever it is given."""
    size, taps = size or 2 * x.shape[1], taps[: x.shape[1]]
    product = torch.fft.rfft(x.float(), size, dim=1) * torch.fft.rfft(taps.to(torch.float32), size, dim=0)
    return torch.fft.irfft(product, size, dim=1)[:, : x.shape[1]].to(x.dtype)


def only_float32(x):
    assert x.dtype == torch.float32
    return x


def real(x, lengths):
    return (torch.arange(x.shape[1]) < lengths[:, None])[..., None]


def across_a_border(module, x):
    return x + ahead(x) * (torch.arange(x.shape[1]) == 22)[:, None]


def remembering(module, x):
    y, module.last = x + getattr(module, "last", 0), x.detach().mean()
    return y


def measuring_once(module, x):
    module.scale = getattr(module, "scale", None) or 1 + abs(x.detach()[0, 0, 0].item())
    return x / module.scale


def keeping_a_graph(module, x):
    module.kept = module.linear(x)
    return module.kept


def through_experts(module, x):
    y, chosen = torch.zeros_like(x), x[..., 0] > 0
    y[chosen], y[~chosen] = module.first(x[chosen]).to(x.dtype), module.second(x[~chosen]).to(x.dtype)
    return y


def with_one_maximum(module, x):
    weights = (x - x.amax(dim=1, keepdim=True)).exp()  # it cancels
    return (weights * x).cumsum(1) / weights.cumsum(1)


def step_sum(module, x, state):
    y = x.cumsum(1) + (0 if state is None else state)
    return y, y[:, -1:]


class Closing(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = linear(width)
        self.apply_it = lambda x: self.linear(x)

    def forward(self, x):
        return self.apply_it(x)


class CachedSpectrum(nn.Module):
    """Its constants are rounded to float32, which leaks a little even in float64."""

    def __init__(self, width, max_length):
        super().__init__()
        self.size = 2 * max_length
        self.register_buffer("spectrum", torch.fft.rfft(torch.randn(max_length, width), self.size, dim=0))

    def forward(self, x):
        return torch.fft.irfft(torch.fft.rfft(x, self.size, dim=1) * self.spectrum, dim=1)[:, : x.shape[1]]


def only_causal(width, causal):
    if not causal:
        raise NotImplementedError
    return linear(width)


def batch_norm(module, x):
    return module.norm(x.transpose(1, 2)).transpose(1, 2)


LEAKS = {
    "next position": (layer(lambda m, x: ahead(x)), "left only", {"length": 2, "inputs": [1, 1], "output": 0}),
    "faint": (layer(lambda m, x: x + 1e-6 * ahead(x)), "faint", {"length": 2}),
    "faint, beside an fft": (layer(lambda m, x: by_fft(x, m.taps) + 1e-6 * ahead(x), taps=kernel), "faint", {}),
    "faint, in float32 only": (layer(lambda m, x: only_float32(x) + 1e-6 * ahead(x)), "faint", {}),
    "training only": (layer(lambda m, x: ahead(x) if m.training else x), "Evaluation mode", {"training": True}),
    "batch norm": (layer(batch_norm, norm=nn.BatchNorm1d), "batch normalisation", {"training": True}),
    "detached": (layer(lambda m, x: x + ahead(x).detach()), "No gradient", {}),
    "argmax": (layer(lambda m, x: x + 1e-3 * ahead(x).argmax(2, keepdim=True)), "No gradient", {}),
    "circular": (layer(lambda m, x: by_fft(x, m.taps, 64), taps=kernel), "wraps round", {"length": 33}),
    "one border": (layer(across_a_border), "borders", {"length": 24, "inputs": [23, 23], "output": 22}),
    "gate at zero": (layer(lambda m, x: x + m.gate * ahead(x), gate=zeros), "starts at zero", {}),
    "float32 kernel": (layer(lambda m, x: ahead(x) if x.dtype == torch.float32 else x), "", {}),
}
ALSO_PADDING = {
    "mean over time": layer(lambda m, x: x - x.mean(1, keepdim=True)),
    "last position": layer(lambda m, x: x + x[:, -1:] * (torch.arange(x.shape[1]) == x.shape[1] - 2)[:, None]),
}
FAULTS = {
    "padding": [
        layer(lambda m, x: x / x.shape[1]),
        layer(lambda m, x, lengths: x if m.causal else x.mean(1, keepdim=True) + x),
        layer(lambda m, x, lengths: x if m.causal else x + x.sum(1, keepdim=True) / lengths.max()),
    ],
    "batch_independence": [
        layer(lambda m, x: m.rnn(x)[0], rnn=lambda width: nn.RNN(width, width)),
        layer(lambda m, x: x + 1e-6 * x.mean(0)),
        layer(lambda m, x: x / len(x)),
        layer(remembering),
    ],
    "stepping": [
        layer(lambda m, x: x.cumsum(1), step=lambda m, x, state: (x.cumsum(1), None)),
        layer(lambda m, x: x.cumsum(1), step=lambda m, x, state: x),
    ],
    "odd_lengths": [
        layer(lambda m, x: x.unflatten(1, (-1, 4)).cumsum(2).flatten(1, 2)),
        layer(lambda m, x: x.squeeze(0).transpose(1, 2).transpose(1, 2)),
    ],
    "unused_parameters": [
        layer(lambda m, x: x, spare=linear),
        layer(lambda m, x: x * m.weight.detach().exp(), weight=zeros),
        layer(lambda m, x: x + m.listed[0], listed=lambda width: [zeros(width)]),
    ],
    "mixed_precision": [layer(lambda m, x: torch.complex(m.linear(x), x).abs(), linear=linear)],
    "copying": [layer(keeping_a_graph, linear=linear), Closing],
    "save_load": [layer(lambda m, x: x * m.drawn, drawn=torch.randn), layer(measuring_once)],
}
HONEST = {
    "fft": layer(lambda m, x: m.drop(by_fft(x, m.taps)), taps=kernel, drop=lambda width: nn.Dropout()),
    "fft in float32 only": layer(lambda m, x: by_fft(only_float32(x), m.taps), taps=kernel),
    "fft that skips the present": layer(lambda m, x: by_fft(x, behind(m.taps[None])[0]), taps=kernel),
    "cached spectrum": CachedSpectrum,
    "dropout in evaluation too": layer(lambda m, x: functional.dropout(x)),
    "spectral norm": lambda width: nn.utils.parametrizations.spectral_norm(linear(width)),
    "experts": layer(through_experts, first=linear, second=linear),
    "one maximum": layer(with_one_maximum),
    "gate at zero": layer(lambda m, x: m.gate * m.linear(behind(x)), gate=zeros, linear=linear),
    "masked mean": layer(
        lambda m, x, lengths: x if m.causal else x + (x * real(x, lengths)).sum(1, True) / lengths[:, None, None]
    ),
    "backwards without lengths": layer(lambda m, x: x if m.causal else x.flip(1).cumsum(1).flip(1)),
    "only causal": only_causal,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_fails_causality_alone_with_its_evidence_and_cause(name):
    factory, cause, evidence = LEAKS[name]
    document = check(factory)
    finding = document["checks"]["causality"]
    assert failures(document) == {"causality"}
    assert cause in finding["cause"]
    assert finding["evidence"].items() >= evidence.items()


@pytest.mark.parametrize("name", ALSO_PADDING)
def test_a_leak_from_the_end_also_reads_the_padding(name):
    assert failures(check(ALSO_PADDING[name])) == {"causality", "padding"}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "index"), [(name, i) for name, layers in FAULTS.items() for i in range(len(layers))])
def test_another_fault_fails_its_own_check_alone(name, index):
    assert failures(check(FAULTS[name][index])) == {name}


@pytest.mark.slow
@pytest.mark.parametrize("name", HONEST)
def test_an_honest_layer_passes(name):
    assert check(HONEST[name], strict=True)["checks"]["causality"]["passed"]


@pytest.mark.parametrize("factory", [layer(lambda m, x: x.cumsum(1), step=step_sum), SGConv])
def test_a_layers_own_step_is_checked(factory):
    assert check(factory, strict=True)["checks"]["stepping"]["passed"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*MODELS, f"transformer-xl+{EXAMPLE_LAYER}", f"bert+{EXAMPLE_LAYER}"], ids=str.lower)
def test_every_built_in_passes(name):
    small = {"model.layers": 1, "model.state": 4} if name in ("s4", "s4d") else {}
    checks = check(name, {"model.width": 12} | small, strict=True, length=None if name in IMAGE_MODELS else 9)["checks"]
    assert checks["causality"]["passed"] is (find_architecture(name).has_causal_form or None)
    assert checks["batch_independence"]["passed"]


def field(model, fields=None):
    others = ["causality", "padding", "batch_independence", "stepping", "odd_lengths", "mixed_precision"]
    others += ["unused_parameters", "copying", "save_load"]
    return check(model, {"model.width": 32} | (fields or {}), skip=others)["checks"]["receptive_field"]["evidence"]


def test_the_receptive_field_is_measured():
    assert field("tcn")["measured"] == 61
    assert field("tcn", {"model.kernel_size": 2})["measured"] == 31
    assert field("rnn")["measured"] is None
    short_fft = layer(lambda m, x: m.gate * by_fft(x, m.taps[:5]), taps=kernel, gate=zeros)
    assert field(short_fft) == {"measured": 9, "declared": None, "layer": 5}
    assert field(layer(lambda m, x: x + x.cumsum(1).detach()))["measured"] is None


def test_a_built_ins_settings_decide_whether_it_is_causal():
    assert failures(check("transformer", {"model.bidirectional": True}, length=8)) == {"causality"}
    assert (
        check("sgconv", {"model.norm": "batch", "model.layers": 1}, length=8, strict=True)["checks"]["causality"][
            "passed"
        ]
        is None
    )


def test_strict_raises_what_failed_and_the_callers_state_is_left_alone():
    state = torch.get_rng_state()
    with torch.no_grad(), pytest.raises(seqarena.CheckFailed, match="causality: Made sees the future: at length 2"):
        check(LEAKS["next position"][0], strict=True)
    assert check(LEAKS["next position"][0], skip="causality")["passed"]
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_default_dtype() == torch.float32


def test_the_command_prints_findings_and_exits_by_them(here):
    small = ("--length", 16, "--set", "model.width=8")
    assert cli_json("check", EXAMPLE_LAYER, *small, "--set", "model.taps=4")["receptive_field"] == 7
    (here / "mine.py").write_text("from torch import nn\nbuild = lambda width: nn.Softmax(1)\n")
    plain, as_json = cli("check", "mine.py:build", *small), cli("check", "mine.py:build", *small, "--json")
    assert (plain.exit_code, as_json.exit_code) == (1, 1)
    assert "mine.py:build failed: causality, padding." in plain.stdout
    assert json.loads(as_json.stdout)["checks"]["causality"]["passed"] is False


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tnc"], "Did you mean 'tcn'"),
        (["tcn", "--set", "task.length=3"], "no task"),
        (["tcn", "--set", "model.level=3"], "model.levels"),
        (["tcn", "--set", "model.width=16384"], "the limit is"),
        (["tcn", "--length", 1], "from 8 to 16,384"),
        (["tcn", "--skip", "copy"], "Did you mean 'copying'"),
        (["hf:gpt2"], "no pretrained weights"),
        (["mine.py:build"], "ZeroDivisionError"),
    ],
)
def test_bad_input_gets_one_message(here, arguments, message):
    (here / "mine.py").write_text("build = lambda width: 1 / 0\n")
    result = cli("check", *arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
