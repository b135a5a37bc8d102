"""Layers that run only in bf16 or round coarsely, and what every model is computed in."""

from contextlib import nullcontext

import pytest
import stand_ins
import torch
from stand_ins import Coarse, HalfOnly, HalfWeights, Opaque
from support import CPU, SHORT_ADDING, record_of, weights_of
from torch import nn

import seqarena
from seqarena.api.checks import CHECKS
from seqarena.core.signature import Signature, Vectors
from seqarena.examine import profile
from seqarena.examine.direction import direction_and_padding
from seqarena.examine.measures import cost
from seqarena.examine.precision import autocast_fields
from seqarena.models.backbone import BuildContext
from seqarena.models.blueprint import Blueprint
from seqarena.models.resolve import find_architecture
from seqarena.nn.kernels.precision import set_tf32
from seqarena.study.driver import plan_all
from seqarena.study.options import CompareOptions
from seqarena.study.request import parse_request
from seqarena.training.runtime.devices import computing_on

SMALL = SHORT_ADDING | {"model.width": 8, "model.blocks": 1}
OTHER_CHECKS = [name for name in CHECKS if name not in ("causality", "padding", "batch_independence")]


@pytest.fixture
def profiled_here(monkeypatch):
    """Without the fresh processes, which take seconds, and their limits."""
    monkeypatch.setattr(profile, "fresh_processes", lambda imports: nullcontext(lambda work, seconds: work()))
    monkeypatch.setattr(profile, "keep_large_blocks", lambda: None)
    monkeypatch.setattr(cost, "limit_growth", lambda memory: None)
    monkeypatch.setattr(cost, "_SECONDS", 0)

    def measured(model, **fields):
        conditions = profile.ProfileConfig(1, "cpu", None, 60)
        return profile.profile_all([(None, model)], [8], {"model.width": 8} | fields, True, conditions)

    return measured


@pytest.mark.slow
def test_a_layer_that_runs_only_in_bf16_is_trained_scored_and_asked(here, tiny_data):
    layer, fields = f"{stand_ins.__file__}:HalfOnly", {"model.blocks": 1, "task.window": 8, "model.embedding": 8}
    options = {"preset": "quick", "steps": 2, "params": 2000, "data_dir": tiny_data}
    run = seqarena.run("ptb-char", layer, set=fields | {"train.precision": "bf16"}, **options)
    assert record_of(run).spec.model.settings["autocast"]
    assert seqarena.eval(run["path"], data_dir=tiny_data)["results"]["test"] == run["results"]["test"]
    assert seqarena.predict(run["path"], "a")["input"] == "a"


@pytest.mark.parametrize("fields", [{}, {"train.precision": "bf16"}])
def test_it_is_checked_and_profiled_in_bf16(fields, profiled_here):
    assert seqarena.check(HalfOnly, set={"model.width": 8} | fields, length=8)["passed"]
    found = profiled_here(HalfOnly, **fields)
    assert (found.models[0].points[0].status, found.environment["precision"]) == ("done", "bf16")


@pytest.mark.parametrize(("beyond", "expected"), [(64, {"autocast": True}), (999, {})])
def test_a_kernel_that_only_longer_inputs_take_is_found(beyond, expected):
    architecture, signature = find_architecture(HalfOnly), Signature(Vectors(1), Vectors(1), 200)
    settings = architecture.fields(signature)(width=8, beyond=beyond)
    assert autocast_fields(Blueprint(architecture, settings, signature), CPU, ()) == expected


def test_its_rivals_train_in_bf16_too_and_float32_is_refused():
    def plans(**fields):
        options = CompareOptions("adding", {"a": HalfOnly, "b": "gru"}, preset="quick", set=SMALL | fields)
        return plan_all(parse_request(options), CPU)

    assert [plan.recipe.precision for plan in plans()] == ["bf16", "bf16"]
    with pytest.raises(seqarena.InputError, match="a runs only in bf16"):
        plans(**{"train.precision": "fp32"})


def test_weights_made_in_bf16_keep_updates_that_bf16_would_round_away(here):
    run = seqarena.run("adding", HalfWeights, preset="quick", steps=2, set=SMALL | {"train.lr": 1e-4})
    (gain,) = (weight for name, weight in weights_of(run).items() if name.endswith("gain"))
    assert 0 < (gain - 1).abs().max() < 2**-9


@pytest.mark.parametrize("kind", ["fft", "attention"])
@pytest.mark.parametrize("leak", [0.0, 0.03])
def test_honest_rounding_passes_and_a_leak_in_bf16_does_not(kind, leak):
    fields = {"model.width": 16, "model.blocks": 1, "model.kind": kind, "model.leak": leak}
    checks = seqarena.check(Coarse, set=fields, length=48, skip=OTHER_CHECKS)["checks"]
    assert checks["causality"]["passed"] == (not leak)
    assert leak or (checks["padding"]["passed"] and checks["batch_independence"]["passed"])


def test_a_fault_of_padding_in_bf16_still_shows():
    class ByLength(Coarse):
        def forward(self, x, lengths):
            return super().forward(x) * x.shape[1] ** -0.1

    checks = seqarena.check(ByLength, set={"model.width": 16}, length=48, skip=[*OTHER_CHECKS, "causality"])["checks"]
    assert checks["padding"]["passed"] is False


@pytest.mark.parametrize("kind", ["fft", "attention"])
def test_rounding_is_not_taken_for_looking_ahead_or_reading_padding(kind):
    architecture, signature = find_architecture(Coarse), Signature(Vectors(1), Vectors(1), 64, causal=False)
    settings = architecture.fields(signature)(width=16, kind=kind)
    assert direction_and_padding(Blueprint(architecture, settings, signature), (), False, CPU) == (
        {"both_ways": True},
        False,
    )


@pytest.mark.parametrize("model", ["lstm", nn.LSTM, nn.GRU])
def test_a_fused_recurrent_layer_stays_in_float32_under_autocast(model):
    architecture, x = find_architecture(model, as_layer=True), torch.randn(2, 5, 8).bfloat16()
    settings = architecture.fields(Signature(Vectors(1), Vectors(1), 5))()
    layer = architecture.layers[0].build(settings, 8, BuildContext(8, True, 5))
    seen = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function in (torch.lstm, torch.gru):
                seen.append((args[0].dtype, torch.is_autocast_enabled("cpu")))
            return function(*args, **(kwargs or {}))

    with torch.autocast("cpu", torch.bfloat16), Watch():
        layer(x, None)
        assert torch.is_autocast_enabled("cpu")
    assert seen == [(torch.float32, False)]


def tf32_switches():
    backends = torch.backends
    return [each.fp32_precision == "tf32" for each in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)]


def test_tf32_is_one_setting_and_the_callers_own_comes_back():
    before = tf32_switches()
    with computing_on(CPU):
        assert tf32_switches() == [False] * 3
        set_tf32(True)
        assert tf32_switches() == [True] * 3
    assert tf32_switches() == before == [False, True, True]


def test_a_layer_that_switches_tf32_on_trains_without_it(here):
    seen = []

    class Switching(nn.Linear):
        def __init__(self, width):
            super().__init__(width, width)
            torch.backends.cuda.matmul.fp32_precision = torch.backends.cudnn.conv.fp32_precision = "tf32"

        def forward(self, x):
            seen.append(tf32_switches())
            return super().forward(x)

    record = record_of(seqarena.run("adding", Switching, preset="quick", steps=2, set=SMALL))
    assert (seen[-1], record.environment["tf32"]) == ([False] * 3, "off")
    assert record.receptive_field == 1  # which is measured without cuDNN


def test_tf32_is_refused_where_it_would_do_nothing(here):
    with pytest.raises(seqarena.InputError, match="needs a CUDA GPU"):
        seqarena.run("adding", "gru", preset="quick", device="cpu", set={"train.precision": "tf32"})


def test_the_flops_of_a_kernel_that_torch_cannot_see_are_unknown(profiled_here):
    (hidden,), (plain,) = (profiled_here(layer).models[0].points for layer in (Opaque, nn.Linear))
    assert (hidden.status, hidden.forward_flops, "unknown" in hidden.message) == ("done", None, True)
    assert plain.forward_flops == 2 * 8 * (32 * 8 + 2 * (8 * 8 + 2 * 8 * 16) + 8 * 13)
