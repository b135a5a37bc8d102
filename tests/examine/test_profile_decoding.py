"""The size of a real state, and the decoding that `seqarena profile` measures."""

import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from support import cli

from seqarena.examine.measures import cost
from seqarena.examine.measures.decoding import state_bytes
from seqarena.examine.profile import _decoding
from seqarena.models.blueprint import Blueprint
from seqarena.models.resolve import find_architecture

CACHE = """
import torch
class Mean(torch.nn.Module):
    def __init__(self, width): super().__init__()
    def forward(self, x): return x.cumsum(1) / torch.arange(1, x.shape[1] + 1)[:, None]
    def step(self, x, state=None):
        seen = x if state is None else torch.cat([state["seen"], x], 1)
        return self(seen)[:, -x.shape[1]:], {"seen": seen, "position": seen.shape[1]}
class Forgetful(Mean):
    def step(self, x, state=None): return self(x), None
class Broken(Mean):
    def step(self, x, state=None): raise ValueError("not written yet")
"""


@dataclass(slots=True)
class Slotted:
    keys: torch.Tensor


class Cache:
    def __init__(self, values):
        self.values, self.owner = values, self


def test_a_state_counts_for_the_elements_that_it_holds():
    base = torch.zeros(1, 1000, 4)
    assert state_bytes((base[:, -3:], 7, 0.5, None, "name")) == 3 * 4 * 4
    assert state_bytes({"a": [torch.zeros(5, dtype=torch.cfloat)], "b": deque([torch.zeros(3).half()])}) == 40 + 6
    assert state_bytes((base, base, torch.nn.Linear(9, 9))) == 16_000
    assert state_bytes([Slotted(torch.zeros(2)), Cache([np.zeros(3)])]) == 8 + 24
    assert state_bytes(None) == 0


def decoded(model, length, deadline=float("inf"), **fields):
    architecture, signature = find_architecture(model), cost.signature(length, True)
    model = Blueprint(architecture, architecture.fields(signature)(width=8, embedding=8, **fields), signature)
    return _decoding(model.build(), model, torch.device("cpu"), deadline, "fp32")


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr("seqarena.examine.measures.decoding._SECONDS", 0)


@pytest.mark.parametrize(
    ("model", "length", "fields", "floats"),
    [
        ("gru", 2, {}, 8),
        ("lstm", 300, {"layers": 3}, 3 * 2 * 8),
        ("tcn", 300, {"levels": 3, "kernel_size": 3}, 2 * 2 * (1 + 2 + 4) * 8),
        ("identity", 20, {}, 0),
        ("identity", 20, {"short_conv": 4}, 2 * 3 * 8),
        ("lstm+gru", 20, {}, 2 * 8 + 8),
        ("cache.py:Mean", 300, {}, 2 * 300 * 8),
        ("gru+cache.py:Mean", 40, {}, 8 + 40 * 8),
    ],
)
def test_the_state_has_the_size_worked_out_on_paper(model, length, fields, floats, here, quick):
    Path("cache.py").write_text(CACHE)
    found = decoded(model, length, **fields)
    assert found["state_bytes"] == 4 * floats
    assert found["token_seconds"] > 0


@pytest.mark.parametrize(
    ("model", "reason"),
    [("transformer", "no step"), ("cache.py:Forgetful", "other outputs"), ("cache.py:Broken", "not written yet")],
)
def test_a_model_without_a_sound_step_gets_a_reason_and_no_figures(model, reason, here):
    Path("cache.py").write_text(CACHE)
    ((field, found),) = decoded(model, 16).items()
    assert field == "not_decoded"
    assert reason in found


def test_decoding_gives_up_before_the_point_would():
    assert "raise --timeout" in decoded("gru", 16, deadline=time.time() - 1)["not_decoded"]


@pytest.mark.slow
def test_the_terminal_and_the_page_show_decoding(here):
    Path("cache.py").write_text(CACHE)
    result = cli("profile", "--models", "cache.py:Mean", "--lengths", 50, "--set", "model.width=8", "--batch-size", 3)
    (page,) = Path("runs").glob("profile-*.html")
    for text in (result.stdout, page.read_text()):
        assert "Decoding one sequence" in text
        assert "3,200" in text  # two blocks remember 50 × 8 floats each, of one sequence and not of three
    assert "State of one sequence" in page.read_text()
