"""Layers that run out of memory, hang or go NaN once training is under way. None of that may become a score."""

import json
import shlex
from pathlib import Path

import pytest
from support import SHORT_ADDING, cli, flags

import seqarena
from seqarena.runs.folder import find_runs

pytestmark = pytest.mark.slow

# It acts in a real run alone, where it finds the trainer among its callers. The file `faults` has a word for each
# time that a fragile layer reaches its second step, and the last word holds from then on.
LAYER = """
import os, signal, sys, time, torch
from torch import nn

def fault():
    frame = sys._getframe()
    while frame and frame.f_code.co_name != "fit":
        frame = frame.f_back
    if frame is None or frame.f_locals["self"].state.log.step != 1:
        return "none"
    with open("faults") as planned, open("seen", "a") as seen:
        words, count = planned.read().split(), os.path.getsize("seen")
        seen.write(".")
    return words[min(count, len(words) - 1)]

class build(nn.Module):
    def __init__(self, width, fragile=False):
        super().__init__()
        self.mix, self.fragile = nn.Conv1d(width, width, 3, groups=width), fragile

    def forward(self, x):
        assert not self.mix.weight.isnan().any() or "assert" not in open("faults").read()
        kind = fault() if self.fragile and self.training else "none"
        if kind == "memory":
            raise MemoryError
        if kind == "deaf":
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])  # as compiled code is
        if kind in ("hang", "deaf"):
            time.sleep(600)
        y = self.mix(nn.functional.pad(x.mT, (2, 0))).mT
        return y * torch.nan if kind in ("nan", "assert") else y
"""
TWINS = [
    *shlex.split("compare adding --preset quick --steps 8 --models sound=mine.py:build,fragile=mine.py:build"),
    *flags(SHORT_ADDING | {"model.width": 8, "model.blocks": 1, "models.fragile.fragile": True}),
]
SEARCHES = pytest.mark.parametrize("search", [[], ["--trials", 3]], ids=["rate", "wide"])


@pytest.fixture(autouse=True)
def layer(here, monkeypatch):
    Path("mine.py").write_text(LAYER)
    monkeypatch.setattr("seqarena.reporting.figures.MAX_FIGURES", 0)
    monkeypatch.setattr("seqarena.study.driver.automatic_executor", lambda *_: None)


def compared(faults, *arguments):
    """The exit status, the document, and how many runs of the fragile twin came as far as its fault."""
    Path("faults").write_text(faults)
    Path("seen").write_text("")
    ended = cli(*arguments, "--json")
    assert ended.stdout, ended.stderr
    return ended.exit_code, json.loads(ended.stdout), len(Path("seen").read_text())


def of(label, document, field):
    return [run[field] for run in document["runs"] if run["model"] == label]


@SEARCHES
def test_a_trial_that_runs_out_of_memory_is_tried_again_and_twins_tie(search):
    status, document, _ = compared("none memory memory none", *TWINS, *search)
    assert of("fragile", document, "results") == of("sound", document, "results")
    assert (status, document["verdicts"][0]["difference"]) == (0, 0)


@SEARCHES
def test_a_trial_that_keeps_failing_gives_no_verdict_until_the_printed_command_succeeds(search):
    status, document, seen = compared("none memory", *TWINS, *search, "--out", "my study")
    (pair,) = document["verdicts"]
    assert (status, seen, pair["verdict"], pair["difference"]) == (1, 1 + 3, "not comparable", None)
    assert "ran out of memory" in pair["sentence"]
    assert [tuning["best"] for tuning in of("fragile", document, "tuning")] == [None] * 3
    assert seqarena.report("my study", formats="html")["verdicts"] == [pair]

    status, repeated, _ = compared("none", *shlex.split(pair["command"])[1:])
    assert of("fragile", repeated, "id") != of("fragile", document, "id")  # another rate, and so other runs
    (pair,) = seqarena.report("my study", formats="html")["verdicts"]
    assert (status, {pair["model"], pair["rival"]}, pair["difference"]) == (0, {"sound", "fragile"}, 0)


@pytest.mark.parametrize(
    ("fault", "more"),
    [("hang", []), ("hang", ["--trials", 3]), ("hang", ["--trials", 0]), ("hang", ["--workers", 1]),
     ("deaf", ["--workers", 1, "--trials", 0])],
    ids=str,
)  # fmt: skip
def test_one_hang_ends_the_entrant_on_that_task(fault, more):
    timeout = 8 if "--workers" in more else 3  # a fresh worker's first step imports much of torch
    status, document, seen = compared(fault, *TWINS, "--timeout", timeout, *more)
    assert (status, seen, of("sound", document, "status")) == (1, 1, ["done"] * 3)
    assert of("fragile", document, "status") == ["failed"] * 3
    assert not any(tuning and tuning["best"] is not None for tuning in of("fragile", document, "tuning"))
    (pair,) = document["verdicts"]
    assert (pair["verdict"], "hung" in pair["sentence"]) == ("not comparable", True)


@SEARCHES
def test_a_search_in_which_every_trial_diverges_chooses_nothing(search):
    Path("faults").write_text("nan")
    ended = cli(*TWINS, *search)
    said = " ".join((ended.stdout + ended.stderr).split())
    assert (ended.exit_code, "fragile: chose" in said, "fragile diverged on all its seeds" in said) == (1, False, True)
    tunings = [run.record.setup.tuning for run in find_runs(Path("runs/adding")) if run.record.label == "fragile"]
    assert [(tuning.best, tuning.failure) for tuning in tunings] == [(None, None)] * 3


def test_an_error_that_divergence_causes_counts_against_that_rate_alone():
    status, document, _ = compared(
        "none none assert none", *TWINS, "--steps", 8, "--set", "train.validations=1", "--trials", 3
    )
    trials = of("fragile", document, "tuning")[0]["trials"]
    assert (status, [trial["diverged"] for trial in trials]) == (0, [False, False, True])


def test_a_follow_up_runs_as_pasted_into_the_same_study_from_any_directory(tiny_data, here, monkeypatch):
    placement = ["--out", "a study", "--device", "cpu", "--data-dir", tiny_data, "--timeout", 50]
    arguments = shlex.split("compare jsb --models mine.py:build,gru --preset quick --steps 1 --trials 0 --seeds 1")
    _, document, _ = compared("none", *arguments, "--set", "model.width=8", *placement)
    first = shlex.split(document["verdicts"][0]["command"])
    assert all(str(word) in first for word in placement[:-1])
    (here / "elsewhere").mkdir()
    monkeypatch.chdir(here / "elsewhere")
    (pair,) = seqarena.report("../a study", formats="html")["verdicts"]
    followed = cli(*shlex.split(pair["command"])[1:])
    assert followed.exit_code == 0, followed.stderr
    seeds = 1 + int(first[first.index("--seeds") + 1])
    assert [each["seeds"] for each in seqarena.report("../a study", formats="html")["verdicts"]] == [[seeds, seeds]]
    assert not list(Path().iterdir())
