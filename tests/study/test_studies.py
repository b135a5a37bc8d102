"""Sweeps, study files, and what else a study may be asked for."""

import inspect
import json
import re
import shlex
import shutil
import subprocess
import sys
import time

import pytest
from support import EXAMPLE_LAYER, SHORT_ADDING, cli, cli_json, record_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import seqarena
from seqarena import InputError
from seqarena.core.overrides import read_lists
from seqarena.runs.folder import find_runs
from seqarena.study.options import CompareOptions
from seqarena.study.request import parse_request

SMALL = {"preset": "quick", "params": 500, "set": SHORT_ADDING}
STUDY = """\
# réglage
tasks = ["adding"]
models = ["gru", "mine=layers/gated_convolution.py:build"]
preset = "quick"
params = "1k"
seeds = 2
steps = 3
trials = 2

[task]
length = 8
eval_size = 20

[search]
train.lr = "log:1e-3..1e-2"
train.weight_decay = "none"
models.gru.layers = [1, 2]

[set]
train.validations = 1
models.mine.blocks = 1
"""


def results(document):
    return [(run["id"], run["results"], run["tuning"]) for run in document["runs"]]


def test_the_flags_and_a_study_files_keys_are_the_python_arguments(here):
    arguments = set(inspect.signature(seqarena.compare).parameters) - {"tasks", "show"}
    flags = set(re.findall(r"^  --([\w-]+)", cli("compare", "--help").stdout, re.MULTILINE))
    assert flags == {name.replace("_", "-") for name in arguments} | {"json"}
    (here / "study.toml").write_text('tasks = "adding"\nmodels = "gru"\nflops = 1e9\nseeds = 4\nseed = 2')
    stored, overridden = (parse_request(CompareOptions("study.toml", **given)) for given in ({}, {"steps": 5}))
    assert (stored.flops, stored.seeds) == (1e9, range(2, 6))
    assert (overridden.flops, overridden.overrides) == (None, {"train.steps": 5})


def test_an_evaluation_stays_in_its_sweep_unless_it_changes_the_task(here):
    options = {"preset": "quick", "seeds": 1, "steps": 1, "trials": 0, "set": SHORT_ADDING, "split": "valid"}
    runs = seqarena.compare("adding", "gru", sweep=["params=2k,8k"], **options)["runs"]
    for run in runs:
        seqarena.eval(run["path"], split="test")
    seqarena.eval(runs[0]["path"], set={"task.length": 33})
    points = sorted(str(run.record.setup.sweep) for run in find_runs(here / "runs") if run.record.trained_as)
    assert points == ["None", "params=2000", "params=8000"]


def test_sweeps_over_a_tasks_setting_and_over_size(here):
    fields = {"task.eval_size": 4, "train.validations": 1}
    options = {"preset": "quick", "seeds": 1, "steps": 1, "trials": 0, "set": fields}
    runs = seqarena.compare("adding", "tcn,gru", sweep={"task.length": [6, 12]}, **options)["runs"]
    points = [(run["model"], run["sweep"]["value"], record_of(run).spec.task.settings["length"]) for run in runs]
    assert points == [("tcn", 6, 6), ("gru", 6, 6), ("tcn", 12, 12), ("gru", 12, 12)]
    runs = seqarena.compare("adding", "gru", sweep=["params=2k,8k"], **options)["runs"]
    assert [run["parameters"] for run in runs] == pytest.approx([run["sweep"]["value"] for run in runs], rel=0.05)


@pytest.mark.slow
def test_a_sweep_over_one_entrants_field_leaves_the_others_their_one_run(here):
    options = {"preset": "quick", "seeds": 1, "steps": 4, "set": SHORT_ADDING}
    with pytest.raises(InputError, match=r"write models\.NAME\.FIELD"):
        seqarena.compare("adding", "a=tcn,gru", sweep="model.levels=2,3", **options)
    runs = seqarena.compare("adding", "a=tcn,gru", sweep="models.a.levels=2,3", **options)["runs"]
    assert [(run["model"], run["sweep"]["value"]) for run in runs] == [("a", 2), ("gru", 2), ("a", 3), ("gru", 3)]
    assert [record_of(run).spec.model.settings["levels"] for run in runs[::2]] == [2, 3]
    assert runs[1]["id"] == runs[3]["id"]


@pytest.mark.slow
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_study_file_runs_from_anywhere_and_its_command_repeats_it(here, encoding, newline):
    (here / "paper/layers").mkdir(parents=True)
    shutil.copy(EXAMPLE_LAYER.rpartition(":")[0], here / "paper/layers")
    (here / "paper/study.toml").write_text(STUDY, encoding, newline=newline)
    document = cli_json("compare", "paper/study.toml", "--seeds", 1, "--params", 700, "--set", "model.dropout=0.25")
    gru, mine = (record_of(run) for run in document["runs"])
    assert (list(gru.setup.tuning.space), list(mine.setup.tuning.space)) == (["train.lr", "model.layers"], ["train.lr"])
    assert (mine.label, mine.spec.model.settings["blocks"], gru.spec.model.settings["dropout"]) == ("mine", 1, 0.25)
    assert results(cli_json(*shlex.split(gru.setup.command)[1:], "--out", "again")) == results(document)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('tasks = "adding"\nmodels = "tcn"\ntrails = 3', "Did you mean 'trials'"),
        ('tasks = "adding"\nmodels = "tcn"\nseeds = "3"', "should be a whole number"),
        ('task = "adding"', r"write tasks = \[...\]"),
        ('models = "tcn"', "names no task"),
        ('tasks = "adding"\n[models.tcn]\nlevels = 2', r"go under \[set\]"),
        ('version = 2\ntasks = "adding"', "newer seqarena"),
        ("tasks = adding", "not valid TOML"),
    ],
)
def test_a_bad_study_file_names_its_fault(here, text, message):
    (here / "study.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        seqarena.compare("study.toml")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--search train.lr=0.1..1", "Add --trials"),
        ("--trials 2 --search task.length=5..9", "cannot be tuned"),
        ("--trials 2 --search train.steps=5..9", "cannot be tuned"),
        ("--trials 2 --search train.lr=log:0..1", "Give a rising range"),
        ("--trials 2 --search model.dropout=0..1", "model.dropout cannot be 1"),
        ("--trials 2 --search model.dropuot=0..0.5", "Did you mean 'model.dropout'"),
        ("--trials 2 --search train.lr=0.1..1 --set train.lr=0.1", "both set and searched"),
        ("--seconds 5 --steps 5", "both fix the budget"),
        ("--sweep task.length=10", "from 2 to 100 different values"),
        ("--sweep task.length=10,20 --sweep task.length=30,40", "a field twice"),
        ("--sweep task.length=10,20 --set task.length=5", "both set and swept"),
        ("--sweep model.layers=1,2 --set models.gru.layers=3 --dry-run", "both set and swept"),
        ("--sweep model.width=4,8 --params 1k --dry-run", "both fix the size"),
        ("--sweep task.length=10,-1", "task.length cannot be -1"),
        ("--seeds 1000 --sweep task.length=10,11,12,13,14,15,16,17,18,19,20", "the limit is 10,000"),
    ],
)
def test_bad_flags_are_refused_before_any_run(here, flags, message):
    result = cli("compare", "adding", "--models", "gru", "--preset", "quick", *flags.split())
    assert (result.exit_code, message in " ".join(result.stderr.split())) == (2, True), result.stderr
    assert not list(here.iterdir())


def test_a_signal_ends_a_command_that_is_inside_one_long_operation():
    script = (
        "import hashlib, signal; from seqarena.utils.termination import exit_when_unresponsive\n"
        "signal.signal(signal.SIGTERM, signal.default_int_handler); exit_when_unresponsive(0.2); print(flush=True)\n"
        "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            time.sleep(0.5)
            process.terminate()
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, b"inside a long operation" in errors) == (130, True)


def test_tensorboard_gets_each_validation_once(here):
    for _ in range(2):
        run = seqarena.run("adding", "gru", steps=4, tensorboard=True, **SMALL)
    events = EventAccumulator(f"{run['path']}/tensorboard").Reload().Scalars("valid/mse")
    expected = [(entry.step, pytest.approx(entry.result.metrics["mse"])) for entry in record_of(run).history]
    assert [(event.step, event.value) for event in events] == expected


def test_influence_is_kept_with_the_evaluation(here):
    path = seqarena.run("adding", "tcn", steps=2, **SMALL)["path"]
    assert seqarena.eval(path)["influence"] is None
    measured = cli_json("eval", path, "--influence")
    assert (len(measured["influence"]["shares"]), max(record_of(measured).influence.shares)) == (8, 1)


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_a_run_that_a_sweep_shares_stays_in_each_table(here, order):
    options = {"preset": "quick", "steps": 1, "trials": 0, "set": SHORT_ADDING}
    for own in [{"params": 300, "seeds": 2}, {"sweep": ["params=300,301"], "seeds": 1}][::order]:
        seqarena.compare("adding", "rnn", **options, **own)
    assert len(seqarena.report("runs", formats="json")["runs"]) == 2
    tables = json.loads((here / "runs/report-files/report.json").read_text())["tables"]
    seeds = {table["sweep"] and table["sweep"]["value"]: table["rows"][0]["runs"] for table in tables}
    assert seeds == {None: 2, 300: 1, 301: 1}


def test_the_recorded_command_keeps_a_swept_none():
    study = parse_request(CompareOptions("adding", "gru", sweep=["train.clip=none,1"]))
    assert read_lists(shlex.split(study.command)[-1], "--sweep") == {"train.clip": [None, 1]}
