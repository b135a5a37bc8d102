"""What earlier versions stored must still open. The samples are never regenerated; a new format adds its own.

Format 1 holds a finished run on the tests' tiny generated corpus, and a run that was stopped at step 7 of 10.
Beside it lies a run of `LAYER`.
Beside it are hosts with a layer in them, whose weights now have other names, and a budget in seconds.
Format 2 holds a layer in the stack, with its search of the rate and the units of its test set.
Beside it is a hybrid of two layers whose defaults have changed since.
Format 3 holds a run of `ECHO`, with its fingerprints at the training length and at a test length.
"""

import shutil
from functools import partial
from pathlib import Path

import pytest
from own_files import noise, sentences, write

import seqarena
from seqarena.analysis.results_table import summarise
from seqarena.runs.folder import find_runs, open_run
from seqarena.runs.tensors import load_tensors

LAYER = '''"""Doc."""
import sys, pathlib
sys.path.insert(0, str(pathlib.Path(__file__).parent / "lib"))
from helper import S
from torch import nn
def build(width, activation=nn.GELU):
    return nn.Sequential(nn.Linear(width, width), activation())
'''

ECHO = """import os
from torch import nn
class build(nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)
    def forward(self, x):
        return super().forward(x + nn.functional.pad(x, (0, 0, int(os.environ["LAG"]), 0))[:, : x.shape[1]])
"""

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(SAMPLES / "format-1", tmp_path / "runs")


@pytest.mark.slow
def test_records_still_make_a_report(stored):
    runs = seqarena.report(stored)["runs"]
    assert sorted((run["task"], run["status"]) for run in runs) == [("adding", "interrupted"), ("ptb-word", "done")]


def test_weights_and_vocabulary_still_give_the_stored_score(stored, tiny_data):
    (path,) = (stored / "ptb-word").iterdir()
    scored = seqarena.eval(path, data_dir=tiny_data)["results"]["test"]
    assert scored["metrics"] == pytest.approx(open_run(path).record.result.metrics, rel=1e-5)


def test_a_plug_in_s_run_is_still_scored_while_its_files_are_unchanged(here):
    (path,) = shutil.copytree(Path(__file__).parent / "samples" / "format-1-plug-in", here / "runs").iterdir()
    Path("lib").mkdir()
    Path("lib/helper.py").write_text("S=1\n")
    Path("mine.py").write_text(LAYER)
    scored = seqarena.eval(path, model="mine.py:build")["results"]["test"]
    assert scored["metrics"] == pytest.approx(open_run(path).record.result.metrics, rel=1e-5)
    assert isinstance(seqarena.predict(path, "0.5* 0.25*", model="mine.py:build")["answer"], float)
    assert seqarena.report(formats=[])["verdicts"] == []  # the evaluation is no second entrant
    Path("lib/helper.py").write_text("S=2\n")
    with pytest.raises(seqarena.InputError, match="not the code"):
        seqarena.eval(path, model="mine.py:build")


def fields_of(path):
    spec = open_run(path).record.spec
    train = ("steps", "lr", "warmup", "decay_start", "average", "validations", "batch_size")
    return {"task": spec.task.settings, "model": spec.model.settings, "train": {k: spec.train[k] for k in train}}


def test_a_checkpoint_still_resumes(stored, tmp_path, capsys):
    (path,) = (stored / "adding").iterdir()
    fields = fields_of(path)
    resumed = seqarena.run("adding", "gru", preset="quick", set=fields, out=stored)
    assert "resuming at step 7" in capsys.readouterr().err
    whole = seqarena.run("adding", "gru", preset="quick", set=fields, out=tmp_path / "whole")
    assert resumed["results"]["test"]["loss"] == pytest.approx(whole["results"]["test"]["loss"], rel=1e-5)


@pytest.mark.slow
def test_a_stored_run_keeps_its_folder_and_shares_a_row_with_a_new_seed(stored, tmp_path, capsys):
    (path,) = (stored / "adding").iterdir()
    run = partial(seqarena.run, "adding", "gru", preset="quick", set=fields_of(path), out=stored)
    assert [Path(run(force=force)["path"]) for force in (False, True, False)] == [path] * 3
    assert capsys.readouterr().err.count("finished earlier") == 1
    run(seed=1)
    run(out=stored / "elsewhere")  # the same run under today's id, which is no further seed
    (table,) = summarise(each.record for each in find_runs(stored) if each.record.spec.task.name == "adding")
    assert [[record.spec.seed for record in row.records] for row in table.rows] == [[0, 1]]
    assert len(seqarena.report(stored, formats=[])["runs"]) == 3


@pytest.mark.parametrize("data", ["series", "steps", "texts", "corpus"])
def test_the_upgrade_gives_own_data_every_field(data, here):
    Path("a.txt").write_text(" ".join(sentences(400)))
    path = {
        "series": lambda: write("a.csv", label=["no", "yes"] * 50, values=noise(100, 4).tolist()),
        "steps": lambda: write("a.csv", value=noise(300)),
        "texts": lambda: write("a.csv", text=sentences(200), label=[0, 1] * 100),
        "corpus": lambda: "a.txt",
    }[data]()
    stored = open_run(seqarena.run(path, "gru", preset="quick", steps=1, set={"model.width": 4})["path"])
    today = dict(stored.record.spec.task.settings)
    later = {"copies", "rules", "spellings", "extremes", "channels", "standardise", *["unit"] * (data == "texts")}
    later |= {"missing", "baselines", "standard", "forecast", "scaling"}
    today |= {
        name: then for name, then in {"baselines": "trivial", "scaling": "shared", "rules": 2}.items() if name in today
    }
    for name in later & today.keys():
        del stored.record.spec.task.settings[name]
    stored.folder.write(stored.record.updated(format_version=1))
    assert stored.folder.read().spec.task.settings == today


@pytest.mark.parametrize(
    "sample",
    sorted([*SAMPLES.glob("format-1-hosts/*/*"), *SAMPLES.glob("format-2-layers/*")]),
    ids=lambda path: path.name,
)
def test_a_layer_in_a_host_or_a_stack_still_gives_the_stored_score(sample, tmp_path):
    path = shutil.copytree(sample, tmp_path / sample.name)
    assert seqarena.eval(path)["results"]["test"]["loss"] == pytest.approx(open_run(path).record.result.loss, rel=1e-5)


def test_a_stored_budget_is_kept_and_its_steps_are_named(tmp_path, capsys):
    out = shutil.copytree(SAMPLES / "format-1-budget", tmp_path / "runs")
    (path,) = (out / "budgets").iterdir()
    stored, fields = path.read_bytes(), {"task.length": 8, "task.eval_size": 20, "train.validations": 2}
    run = seqarena.run("adding", "tcn", preset="quick", seconds=0.3, params=300, set=fields, out=out)
    assert open_run(run["path"]).record.spec.train["seconds"] == 0.3
    assert "train.steps=49" in capsys.readouterr().err
    assert path.read_bytes() == stored


def test_stored_units_still_pair_with_todays(tmp_path):
    (path,) = shutil.copytree(SAMPLES / "format-2" / "adding", tmp_path / "runs").iterdir()
    stored, today = (open_run(each).record.result.sampling for each in (path, seqarena.eval(path)["path"]))
    assert (stored.kind, stored.size) == (today.kind, today.size)
    assert stored.deviations("mse") == pytest.approx(today.deviations("mse"), abs=1e-5)


def test_stored_fingerprints_at_a_task_s_lengths_still_tell_a_layer_from_another(here, monkeypatch):
    (path,) = shutil.copytree(SAMPLES / "format-3" / "adding", here / "runs" / "adding").iterdir()
    Path("echo.py").write_text(ECHO)
    monkeypatch.setenv("LAG", "80")
    scored = seqarena.eval(path, model="echo.py:build")["results"]["test"]
    assert scored["metrics"] == pytest.approx(open_run(path).record.result.metrics, rel=1e-5)
    monkeypatch.setenv("LAG", "90")
    with pytest.raises(seqarena.InputError, match="gives other outputs"):
        seqarena.eval(path, model="echo.py:build")


def test_a_damaged_checkpoint_is_named(stored):
    (path,) = stored.rglob("checkpoint.safetensors")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(seqarena.InputError, match=r"checkpoint\.safetensors is missing or damaged"):
        load_tensors(path)
