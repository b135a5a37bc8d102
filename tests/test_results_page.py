"""The results page rests on records of today's recipes, and judges a claim by them."""

import importlib
import json
from pathlib import Path

import pytest
from made_up_runs import along, around, runs

from seqarena.analysis.results_table import summarise
from seqarena.core.overrides import flatten, merge
from seqarena.presets.library import preset_layers
from seqarena.runs.setup import Setup
from seqarena.study.planning.dial import as_dialled

ROOT = Path(__file__).parents[1]
UNSETTLED = "Not shown to have stopped improving:"
RECORDS = {path: json.loads(path.read_bytes()) for path in sorted(ROOT.glob("benchmarks/records/*/*/*/record.json"))}


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: "/".join(path.parts[-4:-1]))
def test_a_kept_record_has_todays_recipe(path):
    record = RECORDS[path]
    spec, setup = record["spec"], record["setup"]
    shared, own = preset_layers(spec["task"]["name"], record["preset"], spec["model"]["name"])
    preset = merge(shared if setup["tuning"] else [*shared, *own])
    free = {*setup["asked"], *["train.lr"] * bool(setup["tuning"]), *["train.steps"] * bool(spec["train"]["seconds"])}
    fields = [name for name in preset if name.startswith("train.") and name not in free]
    stored = {name: spec["train"][name.removeprefix("train.")] for name in fields}
    assert stored == {name: preset[name] for name in fields}, "run: python benchmarks/results.py"


def test_the_scaling_study_has_what_todays_dial_gives_its_sizes():
    records = [record for record in RECORDS.values() if record["setup"].get("scaling")]
    assert len(records) == 6 * 6 * 3
    for record in records:
        spec, setup = record["spec"], record["setup"]
        preset = merge(preset_layers("enwik8", record["preset"], "")[0])
        today = as_dialled(preset | {"params": int(setup["sweep"]["value"])})
        today["train.lr"] = float(f"{today['train.lr'] * setup['scaling']['factor']:.2g}")
        sections = {"task": spec["task"]["settings"], "model": spec["model"]["settings"], "train": spec["train"]}
        stored = flatten(sections) | {"params": setup["sweep"]["value"]}
        assert {name: stored[name] for name in today} == today, "run: python benchmarks/results.py scaling"


@pytest.fixture
def from_tools(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module


def three_rivals(lstm, lstm_size=10_000, rise=0):
    rows = {"tcn": (0.8, 10_000), "lstm": (lstm, lstm_size), "rnn": (0.3, 10_000)}
    return [
        record
        for turn, (label, (mean, size)) in enumerate(rows.items())
        for curves in [[[end - rise * left for left in range(5, -1, -1)] for end in around(mean, turn=turn)]]
        for record in along(label, curves, parameters=size, setup=Setup())
    ]


@pytest.mark.parametrize(
    ("lstm", "lstm_size", "rise", "outcome", "evidence"),
    [
        (0.5, 10_000, 0, "Held", "better than `lstm` and `rnn`"),
        (0.8, 10_000, 0, "Undecided", "better than `rnn`; not detectably different from `lstm`"),
        (0.9, 10_000, 0, "Did not hold", "better than `rnn`; worse than `lstm`"),
        (0.9, 10_000, 0.05, "Undecided", f"better than `rnn`; worse than `lstm`. {UNSETTLED} `rnn` and `tcn`"),
        (0.5, 10_000, 0.05, "Undecided", f"better than `lstm` and `rnn`. {UNSETTLED} `lstm` and `rnn`"),
        (0.5, 1_000, 0, "Undecided", "better than `rnn`; not comparable with `lstm`"),
    ],
)
def test_the_tcns_claim_holds_only_if_it_beats_every_rival(lstm, lstm_size, rise, outcome, evidence, from_tools):
    claims = from_tools("leads")
    found = claims.leads(claims.Entry("compare", three_rivals(lstm, lstm_size, rise)), "tcn", "In equal time")
    assert found == (outcome, f"In equal time, it is {evidence}")


@pytest.mark.parametrize(
    ("lstm", "seeds", "outcome"), [(0.9, 5, "Held"), (0.5, 5, "Did not hold"), (0.9, 1, "Undecided")]
)
def test_a_claim_may_put_one_rival_ahead(lstm, seeds, outcome, from_tools):
    claims = from_tools("leads")
    records = [record for record in three_rivals(lstm) if record.spec.seed < seeds]
    assert claims.leads(claims.Entry("compare", records), "tcn", "", but_for=["lstm"])[0] == outcome


@pytest.mark.parametrize(
    ("flawed", "faultless"),
    [
        ("test/bits=200", False),
        ("test/bits=200/long-carry", False),
        ("test/bits=20", True),
        ("test/bits=2000", True),
    ],
)
def test_one_error_in_one_seed_at_that_length_is_a_fault(flawed, faultless, from_tools):
    claims = from_tools("neural_gpu_claims")
    names = "test/bits=20", "test/bits=200", "test/bits=200/long-carry", "test/bits=2000"
    sets = {name: [1.0, 0.999 if name == flawed else 1.0] for name in names}
    assert claims.is_faultless(claims.Entry("run", runs("dngpu", [1.0, 1.0], sets=sets)), 200) == faultless


@pytest.mark.parametrize(
    ("second", "rise", "outcome"),
    [(0.8, 0, "Holds"), (0.7, 0, "Undecided"), (0.6, 0, "Does not hold"), (0.6, 0.05, "Undecided")],
)
def test_a_published_result_of_the_arena_needs_every_pair(second, rise, outcome, from_tools):
    records = [
        record
        for turn, (label, mean) in enumerate({"first": 0.9, "second": second, "rival": 0.7}.items())
        for curves in [[[end - rise * left for left in range(5, -1, -1)] for end in around(mean, turn=turn)]]
        for record in along(label, curves, baseline=0.1)
    ]
    assert from_tools("arena_claims").beats(summarise(records)[0], ["first", "second"], ["rival"])[0] == outcome


@pytest.mark.parametrize(
    ("end", "rise", "outcome"),
    [(0.995, 0, "Held"), (0.995, 0.05, "Held"), (0.9, 0, "Did not hold"), (0.9, 0.05, "Undecided")],
)
def test_a_score_short_of_the_papers_refutes_it_only_once_it_has_stopped(end, rise, outcome, from_tools, monkeypatch):
    claims = from_tools("tcn_claims")
    monkeypatch.setattr(claims.Entry, "published", 0.99)
    records = along("tcn", [[end - rise * left for left in range(5, -1, -1)]], baseline=0.1)
    assert claims.reaches_its_figure(claims.Entry("run", records))[0] == outcome
