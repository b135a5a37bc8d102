"""An advantage that nobody asked for denies a win. One that was asked for is named."""

import csv
import shlex
from itertools import permutations
from pathlib import Path

import pytest
from made_up_runs import around, rate_search, runs, store, tuning, verdicts
from support import SHORT_ADDING, SHORT_ALGORITHM, cli_json, record_of

import seqarena
from seqarena.analysis.analysis import analyse
from seqarena.analysis.fairness import audit
from seqarena.analysis.results_table import summarise
from seqarena.analysis.verdicts.pair_wording import unasked_advantages
from seqarena.runs.setup import Setup

STACK = {"blocks": 2, "feedforward": 2, "norm": "layer", "prenorm": True, "channel_dropout": False, "short_conv": 0}
SEARCHED = rate_search((1e-2, 0.9, 1.0), (3e-3, 0.8, 1.0))
SHORT = {"receptive_field": 63, "scoring": {"reach": 128}}
WINDOWS = {"scoring": {"context": {"history": "windows", "window": 64, "stride": 48}}}
CARRIED = {"scoring": {"context": {"history": "carried", "lanes": 10}}}
NETWORKS = Setup(command="seqarena compare toy --models a.py:a,lstm,dngpu", form="networks")


def asked(**choices):
    return {"setup": Setup(asked={name.replace("__", "."): value for name, value in choices.items()})}


def study(winner, loser, task="toy"):
    return runs("a", around(0.9), task, **winner) + runs("b", around(0.8, turn=1), task, **loser)


@pytest.mark.parametrize(
    ("topic", "favoured", "other", "both_ways"),
    [
        ("size", {"parameters": 40_000}, {}, False),
        ("size", {"parameters": 40_000} | asked(params="10k"), asked(params=10_000), False),
        ("size", {"parameters": 40_000, "model_settings": {"width": 2}} | asked(params="10k"),
         {"model_settings": {"width": 2}} | asked(params="10k"), False),
        ("budget", {"train": {"steps": 200}}, {}, False),
        ("budget", {"setup": Setup(budget_seconds=10), "cost": {"train_seconds": 20}},
         {"setup": Setup(budget_seconds=10)}, False),
        ("tuning", {"setup": Setup(tuning=SEARCHED), "train": {"lr": 0.01}}, {}, False),
        ("context", CARRIED, WINDOWS, False),
        ("direction", {}, {"one_way": True}, False),
        ("reach", {"scoring": {"reach": 128}}, {"model": "tcn"} | SHORT, False),
        ("recipe", {"train": {"lr": 0.004}}, {"train": {"lr": 0.002}}, True),
        ("recipe", {"model_settings": {"dropout": 0.5}}, {"model_settings": {"dropout": 0.0}}, True),
        ("recipe", {"train": {"lr": 0.004}, "preset": "paper"}, {}, True),
        ("stack", {"stack": STACK}, {"stack": STACK | {"norm": "batch"}}, True),
        ("stack", {"stack": STACK}, {"model": "lstm"}, True),
        ("stack", {"stack": STACK, "setup": NETWORKS}, {"model": "lstm", "setup": Setup(form="networks")}, True),
    ],
)  # fmt: skip
def test_an_unasked_advantage_denies_the_side_that_may_gain(topic, favoured, other, both_ways):
    (found,) = verdicts(study(favoured, other))
    assert (found["verdict"], found["unasked"], found["unequal"]) == ("not comparable", [topic], [topic])
    assert found["difference"] == pytest.approx(0.1)
    assert verdicts(study(favoured, other)[::-1])[0]["verdict"] == "not comparable"
    (underdog,) = verdicts(runs("a", around(0.8), **favoured) + runs("b", around(0.9, turn=1), **other))
    assert underdog["verdict"] == ("not comparable" if both_ways else "worse")
    (tie,) = verdicts(runs("a", around(0.9), **favoured) + runs("b", around(0.9, turn=1), **other))
    assert tie["verdict"] == "no detectable difference"


@pytest.mark.parametrize(
    ("winner", "loser", "ending"),
    [
        ({"parameters": 40_000} | asked(params="40k"), asked(params="10k"), "4 times the parameters"),
        ({"parameters": 5000} | asked(params=5000), {}, "50% of the parameters"),
        ({"parameters": 40_000, "model_settings": {"width": 8}}, {"model_settings": {"width": 8}},
         "4 times the parameters at the same width"),
        ({"train": {"steps": 200}} | asked(train__steps="200"), {}, "2 times the steps"),
        ({"train": {"lr": 0.004}} | asked(train__lr="4e-3"), {}, "train.lr 0.004 against 0.002"),
        ({"setup": Setup(tuning=SEARCHED)}, asked(train__lr=0.002),
         "a search of the learning rate against train.lr set to 0.002"),
        ({"setup": Setup(tuning=tuning([0.8, 0.7]), asked={"trials": 2})}, {}, "2 trials against no search"),
        ({"pretrained": "hf:x", "parameters": 10**6, "train": {"lr": 5e-5}}, {},
         "100 times the parameters, train.lr 5e-05 against 0.002 and pretraining for a alone"),
        ({"stack": STACK} | asked(form="networks"), {"model": "lstm"} | asked(form="networks"),
         "a place in the stack against a network of its own"),
        ({"stack": STACK, "setup": NETWORKS}, {"model": "lstm", "setup": NETWORKS},
         "a place in the stack against a network of its own"),
        (CARRIED | {"declared": {"task.history": "carried"}, "cost": {"train_targets": 6400}}, WINDOWS,
         "2 times the training targets and the context history carried, lanes 10 against history windows, window 64, "
         "stride 48"),
        ({"train": {"curriculum": 0.1}, "cost": {"train_targets": 6400}}, {"train": {"curriculum": 0.1}},
         "2 times the training targets"),
        ({}, {"one_way": True} | asked(model__both_ways=False), "both directions against one direction"),
        (asked(model__blocks=0), {"one_way": True} | asked(model__blocks=0), "both directions against one direction"),
        ({"stack": STACK | {"blocks": 4}} | asked(model__blocks=4), {"stack": STACK}, "model.blocks 4 against 2"),
        ({}, {"model": "tcn"} | SHORT | asked(model__levels=4), "b seeing 63 of the 128 positions needed"),
        ({"train": {"clip": 5.0}, "preset": "paper"}, {"preset": "paper"},
         "the settings that the preset paper gives each"),
        ({}, {"external": True}, "nothing known of the cost of b (external)"),
    ],
)  # fmt: skip
def test_a_difference_that_was_asked_for_is_named_in_the_sentence(winner, loser, ending):
    records = study(winner, loser)
    (found,) = verdicts(records)
    assert found["verdict"] == "better"
    assert ending in found["sentence"]
    assert ending in analyse(records).rankings[0].headline


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ({"stack": STACK}, {"model": "dngpu"}),
        ({"stack": STACK}, {"model": "lstm", "model_reference": "my.py:lstm"}),
        ({}, {"model": "identity"} | SHORT),
        ({}, {"model": "my.py:build"} | SHORT),
        ({"train": {"optimizer": "adamax"}, "declared": {"train.optimizer": "adamax"}}, {}),
        ({"train": {"accumulate": 4, "compile": True, "patience": 9}}, {}),
        ({"setup": Setup(tuning=SEARCHED), "train": {"lr": 0.01}},
         {"setup": Setup(tuning=rate_search((1e-3, 0.8, 1.0)))}),
        ({"setup": Setup(budget_flops=1e9), "train": {"steps": 900}}, {"setup": Setup(budget_flops=1e9)}),
        ({"one_way": True}, {"one_way": True}),
    ],
)  # fmt: skip
def test_what_a_model_is_by_nature_is_no_advantage(winner, loser):
    (found,) = verdicts(study(winner, loser))
    assert (found["verdict"], found["unequal"], "with" in found["sentence"]) == ("better", [], False)


LAYER = """
import torch

def build(width, causal, dropout=0.3):
    return torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.Dropout(dropout))
"""
BRIEFLY = {"preset": "quick", "steps": 2, "limit": 8}


def unasked_in(document):
    (table,) = summarise(map(record_of, document["runs"]))
    return [each.topic for rows in permutations(table.rows, 2) for each in unasked_advantages(*rows)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "models", "fields"),
    [
        ("adding", "tcn,identity,mine.py:build", SHORT_ADDING),
        ("bit-reverse", "gru,dngpu,mine.py:build", SHORT_ALGORITHM),
        ("ptb-char", "transformer,transformer-xl,mine.py:build", {"train.validations": 1, "task.context_probes": 0}),
    ],
)
def test_a_default_comparison_gives_nobody_an_unasked_advantage(task, models, fields, here, tiny_data, monkeypatch):
    monkeypatch.setattr("seqarena.reporting.figures.MAX_FIGURES", 0)
    Path("mine.py").write_text(LAYER)
    assert (
        unasked_in(seqarena.compare(task, models, seeds=1, trials=0, set=fields, data_dir=tiny_data, **BRIEFLY)) == []
    )


@pytest.mark.slow
def test_the_command_that_settles_it_runs_and_leaves_no_advantage(here, monkeypatch):
    monkeypatch.setattr("seqarena.reporting.figures.MAX_FIGURES", 0)
    Path("mine.py").write_text(LAYER)
    apart = [seqarena.run("adding", model, set=SHORT_ADDING, **BRIEFLY) for model in ("mine.py:build", "gru")]
    assert set(unasked_in({"runs": apart})) == {"stack", "recipe"}

    def scoring(run, scores):  # two steps decide nothing
        record, made_up = record_of(run), runs("a", scores, metric="mse", baseline=2.0)
        return [
            record.updated(spec=record.spec.model_copy(update={"seed": each.spec.seed}), results=each.results)
            for each in made_up
        ]

    (found,) = verdicts(scoring(apart[0], around(0.1, seeds=3)) + scoring(apart[1], around(0.2, seeds=3, turn=1)))
    assert found["verdict"] == "not comparable"
    settled = cli_json(*shlex.split(found["command"])[1:])
    assert ({run["seed"] for run in settled["runs"]}, unasked_in(settled)) == ({3, 4, 5}, [])


def test_the_audit_lists_what_a_method_declares():
    (table,) = summarise(study({"declared": {"model.chrono": 50}}, {}))
    assert "a declares as part of its method: model.chrono=50." in [each.text for each in audit.findings(table.rows)]


def test_every_format_follows_and_gives_the_command_that_settles_it(here):
    def made(model, **fields):
        setup = Setup(command=f"seqarena run adding {model} --set train.steps=100", asked={"train.steps": "100"})
        return {
            "model": model,
            "setup": setup,
            "metric": "mse",
            "baseline": 2.0,
            "model_settings": {"width": 24, "layers": 3},
        } | fields

    records = runs("gru", around(0.1), "adding", **made("gru", stack=STACK)) + runs(
        "lstm", around(0.2, turn=1), "adding", **made("lstm")
    )
    report = seqarena.report(store([record.updated(history=[]) for record in records]), formats="md,tex,csv")
    (found,), files = report["verdicts"], Path(report["report"]).with_name("report-files")
    command = (
        "seqarena compare adding --models gru,lstm --preset cpu --set train.steps=100 --form layers --seed 5 --seeds 5"
    )
    assert (found["verdict"], found["published_order"], found["command"]) == ("not comparable", "undecided", command)
    for path in (Path(report["report"]), files / "report.md", files / "report.tex"):
        text = path.read_text(encoding="utf-8").replace(r"\allowbreak{}", "")
        assert all(
            part in text for part in ("Not comparable. gru scores better", "Compared in different forms", command)
        )
        assert "is better than" not in text
    assert "| gru | 10,000 | 24 | 2 |" in (files / "report.md").read_text(encoding="utf-8")
    pairs, scores = (
        list(csv.DictReader((files / f"{n}.csv").read_text("utf-8").splitlines())) for n in ("pairs", "scores")
    )
    assert (pairs[0]["verdict"], pairs[0]["unasked"], pairs[0]["command"]) == ("not comparable", "stack", command)
    assert [(row["form"], row["width"], row["layers"]) for row in scores] == [
        ("layers", "24", "2"),
        ("networks", "24", "3"),
    ]


def test_a_leader_with_one_unfair_win_is_not_best():
    records = study({}, {"one_way": True}) + runs("c", around(0.7, turn=2))
    (ranking,) = analyse(records).rankings
    leader = ranking.standings[0]
    assert (leader.better_than, leader.not_comparable_with, leader.top) == (["c"], ["b"], False)
    assert ranking.headline.startswith("No clear winner")
