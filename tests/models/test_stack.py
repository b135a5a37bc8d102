"""The one stack: hybrids, the short convolution, and a plug-in's step."""

import time

import pytest
import torch
from support import make_model, record_of
from torch import nn

import seqarena
from seqarena import InputError
from seqarena.core.signature import Signature, Vectors
from seqarena.models.user_layers.plugin_adapters import PluginLayer
from seqarena.utils.watchdog import WATCHDOG

SERIES = Signature(Vectors(3), Vectors(1), 16)
TEXT = {"task.window": 12, "task.context_probes": 0, "model.width": 8, "model.embedding": 8, "train.validations": 1}


def test_a_hybrids_pattern_says_which_layer_each_block_has():
    def kinds(**fields):
        return [type(layer).__name__ for layer in make_model("gru+s4d", SERIES, **fields).backbone.stack.mixers]

    assert kinds() == ["S4D", "GRU"]
    assert kinds(pattern="amm", blocks=4) == ["GRU", "S4D", "S4D", "GRU"]


def test_each_layer_of_a_hybrid_has_its_own_fields():
    first, second = make_model("tcn+tcn", SERIES, pattern="am", levels=1, mixer_levels=3).backbone.stack.mixers
    assert second.receptive_field - 1 == 7 * (first.receptive_field - 1)


@pytest.mark.parametrize(("name", "message"), [("gru+s4d+tcn", "has two layers"), ("gru+dngpu", "layer")])
def test_a_hybrid_takes_two_layers(name, message):
    with pytest.raises(InputError, match=message):
        make_model(name, SERIES)


def test_a_keywords_annotation_bounds_and_describes_its_field():
    assert make_model("gru+mamba", SERIES, mixer_state=3).backbone.stack.mixers[0].A_log.shape[1] == 3
    assert seqarena.info("mamba")["fields"]["model.state"]["about"]
    with pytest.raises(ValueError, match="state"):
        make_model("mamba", SERIES, state=257)


def test_the_short_convolution_lets_the_control_see_its_taps_and_no_further():
    model, x = make_model("identity", SERIES, short_conv=3).backbone.double(), torch.randn(1, 16, 3).double()
    x.requires_grad_()
    model(x, lengths=None, state=None, keep=16).hidden[0, 10, 0].backward()
    assert x.grad[0].any(dim=1).nonzero()[:, 0].tolist() == [6, 7, 8, 9, 10]
    assert model.receptive_field == 5


class Stepping(nn.Module):
    """Its state has its rows on the second axis, inside a dictionary."""

    def __init__(self, width):
        super().__init__()
        self.gru = nn.GRU(width, width, batch_first=True)

    def forward(self, x):
        return self.gru(x)[0]

    def step(self, x, state=None):
        y, hidden = self.gru(x, state and state["hidden"])
        return y, {"hidden": hidden}


class Forgetful(Stepping):
    def step(self, x, state=None):
        return super().step(x, None)


@pytest.mark.slow
def test_a_plug_ins_step_carries_its_state_as_our_gru_does(here, tiny_data):
    options = {"preset": "quick", "steps": 6, "seeds": 1, "trials": 0, "set": TEXT | {"models.gru.forget_bias": 0}}
    ours, theirs = seqarena.compare("ptb-char", ["gru", Stepping], data_dir=tiny_data, **options)["runs"]
    assert [run["context"]["history"] for run in (ours, theirs)] == ["carried", "carried"]
    assert ours["results"]["test"]["loss"] == pytest.approx(theirs["results"]["test"]["loss"], rel=1e-4)


@pytest.mark.slow
def test_lanes_can_be_set_for_a_layer_just_if_it_comes_to_carry_its_state(here, tiny_data):
    options = {"preset": "quick", "steps": 1, "data_dir": tiny_data, "set": {"task.lanes": 1, "model.width": 16}}
    assert seqarena.run("ptb-char", "mamba2", **options)["context"] == {"history": "carried", "lanes": 1}
    with pytest.raises(InputError, match=r"task\.lanes would have no effect"):
        seqarena.run("ptb-char", Forgetful, **options)


@pytest.mark.slow
def test_nobody_carries_state_if_one_entrant_cannot(here, tiny_data):
    options = {"preset": "quick", "steps": 1, "seeds": 1, "trials": 0, "data_dir": tiny_data}
    runs = seqarena.compare("ptb-char", ["gru", Forgetful], set=TEXT, **options)["runs"]
    assert {record_of(run).spec.task.settings["history"] for run in runs} <= {"auto", "windows"}
    assert "carried" not in {run["context"].get("history") for run in runs}
    with pytest.raises(InputError, match="Forgetful cannot carry its state"):
        seqarena.compare("ptb-char", ["gru", Forgetful], set=TEXT | {"task.history": "carried"}, **options)


class Stuck(Stepping):
    def step(self, x, state=None):
        WATCHDOG._restart(0.01)  # as if the timeout had all but passed; it fails where nothing is watching
        time.sleep(5)


@pytest.mark.slow
def test_a_hang_in_step_is_shown_as_one_and_is_no_reason_to_read_in_windows(here, tiny_data):
    with pytest.raises(InputError, match="Stuck hung"):
        seqarena.run("ptb-char", Stuck, preset="quick", steps=1, set=TEXT, data_dir=tiny_data)


@pytest.mark.slow
def test_a_hang_while_the_state_is_measured_is_shown_as_one(here):
    run = seqarena.run("mqar", Stuck, preset="quick", steps=1, limit=8, set={"train.validations": 1})
    assert record_of(run).hung


@pytest.mark.slow
def test_predict_goes_through_a_plug_ins_step(here, tiny_data, monkeypatch):
    run = seqarena.run("ptb-char", Stepping, preset="quick", steps=1, set=TEXT, data_dir=tiny_data)
    calls, step = [], PluginLayer.step
    monkeypatch.setattr(PluginLayer, "step", lambda *arguments: calls.append(1) or step(*arguments))

    def steps(count):
        calls.clear()
        seqarena.predict(run["path"], "the", continue_=count, model=Stepping)
        return len(calls)

    assert steps(25) - steps(5) == 20 * record_of(run).layers
