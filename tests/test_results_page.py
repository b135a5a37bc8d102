"""The results page rests on records of today's recipes, and judges a claim by them."""

import importlib
import json
from pathlib import Path

import pytest
from made_up_runs import around, runs

from seqarena.presets.library import preset_layers
from seqarena.presets.overrides import merge

ROOT = Path(__file__).parents[1]
RECORDS = {path: json.loads(path.read_bytes()) for path in sorted(ROOT.glob("benchmarks/records/*/*/*/record.json"))}
# The page marks the others as those of an earlier version.
CURRENT = [path for path, record in RECORDS.items() if "processor" in record["environment"]]


@pytest.mark.parametrize("path", CURRENT, ids=lambda path: "/".join(path.parts[-4:-1]))
def test_a_kept_record_has_todays_recipe(path):
    record = RECORDS[path]
    spec, setup = record["spec"], record["setup"]
    shared, own = preset_layers(spec["task"]["name"], record["preset"], spec["model"]["name"])
    preset = merge(shared if setup["tuning"] else [*shared, *own])
    free = {*setup["asked"], *["train.lr"] * bool(setup["tuning"]), *["train.steps"] * bool(spec["train"]["seconds"])}
    fields = [name for name in preset if name.startswith("train.") and name not in free]
    stored = {name: spec["train"][name.removeprefix("train.")] for name in fields}
    assert stored == {name: preset[name] for name in fields}, "run: python benchmarks/results.py"


@pytest.mark.parametrize(
    ("lstm", "outcome", "evidence"),
    [
        (0.5, "Held", "better than `lstm` and `rnn`"),
        (0.8, "Undecided", "better than `rnn`; not detectably different from `lstm`"),
        (0.9, "Did not hold", "better than `rnn`; worse than `lstm`"),
    ],
)
def test_the_tcns_claim_holds_only_if_it_beats_every_rival(lstm, outcome, evidence, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    claims = importlib.import_module("tcn_claims")
    means = {"tcn": 0.8, "lstm": lstm, "rnn": 0.3}
    records = [
        record
        for turn, (label, mean) in enumerate(means.items())
        for record in runs(label, around(mean, turn=turn), metric="accuracy")
    ]
    found = claims.tcn_wins_in_equal_time(claims.Entry("compare", records))
    assert found == (outcome, f"In equal time, it is {evidence}")
