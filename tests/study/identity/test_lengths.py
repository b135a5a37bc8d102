"""A change that shows only at a task's own lengths starts a new run, however it got in."""

import importlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from small_layers import layer, run, write
from support import record_of
from torch import nn

import seqarena
from seqarena.core.signature import Classes, Signature, Tokens, Vectors
from seqarena.examine.measures.length_fingerprint import Span
from seqarena.models.blueprint import Blueprint
from seqarena.models.resolve import find_architecture
from seqarena.papers.tcn.networks import tcn
from seqarena.study.identity import code_of

pytestmark = pytest.mark.usefixtures("here")

LONG = {"task.length": 120}
ECHO = layer("return self.linear(x + nn.functional.pad(x, (0, 0, LAG(), 0))[:, : x.shape[1]])")
FROM_THE_ENVIRONMENT = f"import os\nLAG = lambda: int(os.environ['LAG'])\n{ECHO}"


def delayed(x, lag):
    return nn.functional.pad(x, (0, 0, lag, 0))[:, : x.shape[1]]


@dataclass(slots=True)
class Settings:
    lag: int


SETTINGS = Settings(80)


class FromSlots(nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)

    def forward(self, x):
        return super().forward(x + delayed(x, SETTINGS.lag))


class FromAHelper(FromSlots):
    def forward(self, x):
        import lags

        return nn.Linear.forward(self, x + delayed(x, lags.LAG))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mine.py:build", FromSlots, FromAHelper], ids=["variable", "slots", "helper"])
def test_a_lag_beyond_the_short_probe_starts_a_new_run(model, monkeypatch, here):
    def with_lag(lag):
        monkeypatch.setenv("LAG", str(lag))
        monkeypatch.setattr(SETTINGS, "lag", lag)
        write({"mine.py": FROM_THE_ENVIRONMENT, "lags.py": f"LAG = {lag}"})
        return run(model, LONG)

    monkeypatch.syspath_prepend(here)
    old, new = with_lag(80), with_lag(90)
    assert record_of(old).code.untrained.matches(record_of(new).code.untrained)
    assert (new["id"] != old["id"], new["results"] != old["results"]) == (True, True)
    with pytest.raises(seqarena.InputError, match="not the code"):
        seqarena.eval(old["path"], model=model)
    assert with_lag(80)["id"] == old["id"]


@pytest.mark.slow
def test_a_helper_that_the_user_has_reloaded_counts_too(monkeypatch, here):
    write({"lags.py": "LAG = 80"})
    monkeypatch.syspath_prepend(here)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    lags = importlib.import_module("lags")
    try:
        old = run(FromAHelper, LONG)
        write({"lags.py": "LAG = 90"})
        importlib.reload(lags)
        assert run(FromAHelper, LONG)["results"] != old["results"]
    finally:
        del sys.modules["lags"]


@pytest.mark.slow
@pytest.mark.parametrize("length", [8, 90, 130])
def test_the_training_length_and_every_test_length_count(length, monkeypatch):
    write({"mine.py": layer("return self.linear(x) * (2 if str(x.shape[1]) == os.environ['AT'] else 1)", "import os")})
    ids = []
    for changed in ("", length):
        monkeypatch.setenv("AT", str(changed))
        ids.append(run(fields={"task.test_lengths": [90, 130]})["id"])
    assert ids[0] != ids[1]


@pytest.mark.slow
def test_a_score_at_a_length_that_the_run_never_met_is_not_kept_for_other_code(monkeypatch):
    write({"mine.py": FROM_THE_ENVIRONMENT})
    monkeypatch.setenv("LAG", "80")
    path = run()["path"]
    old = seqarena.eval(path, set=LONG)["results"]
    monkeypatch.setenv("LAG", "90")
    assert seqarena.eval(path, set=LONG)["results"] != old


def code(model, length, spans=None, signature=None, **fields):
    architecture = find_architecture(model)
    signature = signature or Signature(Vectors(1), Classes(2), length, pooled=True)
    settings = architecture.fields(signature)(width=12, **fields)
    return code_of(Blueprint(architecture, settings, signature), spans=spans or [Span(length)])


@pytest.mark.parametrize("pooling", ["mean", "last"])
def test_one_position_of_a_long_pooled_input_shows_behind_a_closed_gate(pooling):
    def doubling(position):
        class Gated(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.gate = nn.Parameter(torch.zeros(width))

            def forward(self, x):
                return self.gate * x * (1 + (torch.arange(x.shape[1]) == position))[:, None]

        return code(Gated, 16_384, pooling=pooling)

    assert doubling(9000).matches(doubling(9000))
    assert not doubling(9000).matches(doubling(9001))


@pytest.mark.slow
def test_a_change_that_only_a_long_carried_state_shows_counts(monkeypatch, tiny_data):
    source = layer("return self.step(x)[0]", "import os, torch") + (
        "    def step(self, x, seen=None):\n"
        "        places = torch.arange(x.shape[1]) + (x.new_zeros(len(x), 1) if seen is None else seen)\n"
        "        return self.linear(x) * (places < int(os.environ['UNTIL']))[..., None], places[:, -1:] + 1\n"
    )
    write({"mine.py": source})
    fields = {"task.window": 16, "task.history": "carried", "task.context_probes": 0, "model.width": 8}
    ids = []
    for until in ("200", "300"):
        monkeypatch.setenv("UNTIL", until)
        ids.append(seqarena.run("ptb-char", "mine.py:build", preset="quick", steps=1, set=fields, data_dir=tiny_data))
    assert ids[0]["id"] != ids[1]["id"]


def test_our_own_model_is_probed_at_the_task_s_length_too(monkeypatch):
    old, forward = code("tcn", 300), tcn.TcnBackbone.forward
    monkeypatch.setattr(
        tcn.TcnBackbone, "forward", lambda self, x, **rest: forward(self, x * (1 + (x.shape[1] > 299)), **rest)
    )
    new = code("tcn", 300)
    assert (old.untrained.matches(new.untrained), old.matches(new)) == (True, False)


@pytest.mark.slow
def test_the_neural_gpu_is_probed_only_as_far_as_is_cheap():
    found = code("dngpu", 4001, [Span(201), Span(4001)], Signature(Tokens(4), Classes(3), 4001, causal=False))
    shorter, longer = sorted(map(int, found.at_lengths))
    assert (shorter, 201 < longer < 4001, found.unknown) == (201, True, None)


@pytest.mark.slow
def test_runs_of_a_layer_that_could_not_be_probed_serve_one_command_only():
    fails = "if x.shape[1] == 100: raise MemoryError\n        return self.linear(x)"
    write({"mine.py": layer(fails)})
    options = {"fields": {"task.test_lengths": [100, 120]}}
    old, new = run(**options), run(**options)
    assert (old["status"], old["id"] != new["id"]) == ("done", True)
    assert [each["id"] for each in seqarena.report(formats=[])["runs"]] == [new["id"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "fields", "reused"), [("mine.py:build", LONG, False), ("mine.py:build", {}, True), ("gru", LONG, True)]
)
def test_a_record_of_format_2_is_reused_unless_that_could_hide_a_change(model, fields, reused):
    write({"mine.py": layer()})
    old = run(model, fields)
    record = json.loads((path := Path(old["path"], "record.json")).read_text())
    record["code"] = {name: record["code"][name] for name in ("files", "packages", "untrained", "trained")}
    path.write_text(json.dumps(record | {"format_version": 2}))
    assert seqarena.eval(old["path"])["results"]["test"] == old["results"]["test"]
    new = run(model, fields)
    assert (new["id"] == old["id"]) == reused
    if not reused:  # and the two are no two seeds
        assert [each["id"] for each in seqarena.report(formats=[])["runs"]] == [new["id"]]
