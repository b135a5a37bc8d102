"""`scaling`, from its flags to its runs."""

import json
import shlex
from statistics import geometric_mean

import pytest
from support import cli, cli_json, flags, record_of

import seqarena

TINY = {"task.tokenizer": "bytes", "task.window": 16, "train.tokens_per_parameter": 0.1, "train.valid_limit": 64}

FRAIL = """
import sys
from torch import nn

class Frail(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, x):
        frame = sys._getframe()
        while frame := frame.f_back:
            assert frame.f_code.co_name != "_validate", "it crashes only in a run"
        return self.linear(x)
"""


def command(data_dir, *more, models="attention"):
    options = ["--models", models, "--sizes", "2k,4k,8k", "--limit", 256, "--data-dir", data_dir, "--device", "cpu"]
    return ["scaling", "enwik8", *options, *flags(TINY), *more]


@pytest.mark.slow
def test_a_study_carries_its_rate_counts_its_flops_and_resumes(tiny_data, here):
    document = cli_json(*command(tiny_data, "--seeds", 1, "--check-rate"))
    records = list(map(record_of, document["runs"]))
    (model,) = document["scaling"][0]["models"]
    usual = [0.02 * (size / 1e5) ** -0.25 for size in (2000, 4000, 8000)]
    searches = records[0].setup.scaling.searches
    factor = geometric_mean(
        searches[size].chosen.values["train.lr"] / usual[at] for at, size in enumerate((2000, 4000))
    )
    assert [point["rate"] for point in model["points"]] == pytest.approx([factor * each for each in usual], rel=0.1)

    check = records[-1].setup.scaling.check
    assert {trial.share for trial in check.trials} == {1.0}
    assert check.chosen.score == min(trial.score for trial in check.trials if trial.score)
    assert model["rate_check"]["carried"] in [trial.values["train.lr"] for trial in check.trials]

    # --flops counts whole batches, where scaling counts two rows.
    fields = {name: value for name, value in TINY.items() if name.startswith("task.")}
    fields |= {"params": "8k", "model.dropout": 0, "train.batch_size": records[-1].spec.train["batch_size"]}
    flops = 100 * model["points"][-1]["flops"]
    plan = seqarena.run("enwik8", "attention", flops=flops, set=fields, data_dir=tiny_data, dry_run=True)
    assert plan["plan"][0]["steps"] == 100 * records[-1].steps

    again = cli(*shlex.split(records[0].setup.command)[1:], "--data-dir", tiny_data)
    assert (again.exit_code, again.stderr.count("finished earlier")) == (0, 3)
    assert "Nothing is claimed beyond that" in again.stdout
    assert seqarena.report(formats="html")["scaling"] == document["scaling"]


@pytest.mark.slow
def test_a_layer_whose_search_fails_runs_at_no_size(tiny_data, here):
    (here / "frail.py").write_text(FRAIL)
    result = cli(*command(tiny_data, "--seeds", 1, "--json", models="frail.py:Frail"))
    document = json.loads(result.stdout)
    assert (result.exit_code, {run["status"] for run in document["runs"]}) == (1, {"failed"})
    assert "has no fair score" in document["scaling"][0]["cautions"][0]


@pytest.mark.slow
def test_a_dry_run_counts_the_searches_and_writes_nothing(tiny_data, here, monkeypatch):
    monkeypatch.setattr("seqarena.study.dry_run.estimate._SECONDS_OF_MEASURING", 0)
    plan = cli_json(*command(tiny_data, "--dry-run", models="lstm"))["plan"]
    assert [(row["trials"], row["seeds"], row["form"]) for row in plan] == [(3, 3, "layers")] * 2 + [(0, 3, "layers")]
    assert not list(here.iterdir())


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("enwik8", {"models": None}, "Name the layers"),
        ("enwik8", {"sizes": "10k,20k"}, "from 3 to 20 sizes"),
        ("enwik8", {"sizes": 10_000}, "from 3 to 20 sizes"),
        ("enwik8", {"sizes": "10k,big,40k"}, "A size in --sizes cannot be 'big'"),
        ("enwik8", {"sizes": ["10k", 10_000, "40k"]}, "too close"),
        ("enwik8", {"steps": 10}, "the size decides train.steps"),
        ("enwik8", {"seconds": 10}, "the size decides seconds"),
        ("enwik8", {"set": {"models.attention.width": 10}}, "the size decides width"),
        ("enwik8", {"trials": 4}, "searches only the rate"),
        ("enwik8", {"trials": 0, "check_rate": True}, "searches none"),
        ("enwik8", {"set": {"train.lr": 0.1}, "check_rate": True}, "train.lr is set"),
        ("enwik8,text8", {}, "takes one text"),
        ("adding", {}, "needs running text"),
    ],
)
def test_bad_input_is_refused_before_any_data_is_read(task, options, words, here):
    with pytest.raises(seqarena.InputError, match=words):
        seqarena.scaling(task, **{"models": "attention"} | options)
