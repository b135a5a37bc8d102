"""What earlier versions stored must still open. The samples are never regenerated; a new format adds its own.

Format 1 holds a finished run on the tests' tiny generated corpus, and a run that was stopped at step 7 of 10.
Beside it lies a run of `LAYER`.
Beside it are hosts with a layer in them, whose weights now have other names, and a budget in seconds.
Format 2 holds a layer in the stack, with its search of the rate and the units of its test set.
"""

import shutil
import sys
from pathlib import Path

import pytest

import seqarena
from seqarena.runs.folder import open_run
from seqarena.runs.tensors import load_tensors

LAYER = '''"""Doc."""
import sys, pathlib
sys.path.insert(0, str(pathlib.Path(__file__).parent / "lib"))
from helper import S
from torch import nn
def build(width, activation=nn.GELU):
    return nn.Sequential(nn.Linear(width, width), activation())
'''

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(SAMPLES / "format-1", tmp_path / "runs")


def test_records_still_make_a_report(stored):
    runs = seqarena.report(stored)["runs"]
    assert sorted((run["task"], run["status"]) for run in runs) == [("adding", "interrupted"), ("ptb-word", "done")]


def test_weights_and_vocabulary_still_give_the_stored_score(stored, tiny_data):
    (path,) = (stored / "ptb-word").iterdir()
    scored = seqarena.eval(path, data_dir=tiny_data)["results"]["test"]
    assert scored["metrics"] == pytest.approx(open_run(path).record.result.metrics, rel=1e-5)


def test_a_plug_in_s_run_is_still_scored_while_its_files_are_unchanged(here, monkeypatch):
    (path,) = shutil.copytree(Path(__file__).parent / "samples" / "format-1-plug-in", here / "runs").iterdir()
    monkeypatch.setattr(sys, "path", [*sys.path])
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


def test_a_checkpoint_still_resumes(stored, tmp_path, capsys):
    (path,) = (stored / "adding").iterdir()
    spec = open_run(path).record.spec
    sections = {"task": spec.task.settings, "model": spec.model.settings}
    train = ("steps", "lr", "warmup", "decay_start", "average", "validations", "batch_size")
    fields = sections | {"train": {name: spec.train[name] for name in train}}
    resumed = seqarena.run("adding", "gru", preset="quick", set=fields, out=stored)
    assert "resuming at step 7" in capsys.readouterr().err
    whole = seqarena.run("adding", "gru", preset="quick", set=fields, out=tmp_path / "whole")
    assert resumed["results"]["test"]["loss"] == pytest.approx(whole["results"]["test"]["loss"], rel=1e-5)


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("format-1-hosts/*/*")), ids=lambda path: path.name)
def test_a_host_with_a_layer_still_gives_the_stored_score(sample, tmp_path):
    path = shutil.copytree(sample, tmp_path / sample.name)
    assert seqarena.eval(path)["results"]["test"]["loss"] == pytest.approx(open_run(path).record.result.loss, rel=1e-5)


def test_a_stored_budget_still_gives_its_steps(tmp_path):
    out = shutil.copytree(SAMPLES / "format-1-budget", tmp_path / "runs")
    fields = {"task.length": 8, "task.eval_size": 20, "train.validations": 2}
    assert seqarena.run("adding", "tcn", preset="quick", seconds=0.3, params=300, set=fields, out=out)["steps"] == 49


def test_stored_units_still_pair_with_todays(tmp_path):
    (path,) = shutil.copytree(SAMPLES / "format-2" / "adding", tmp_path / "runs").iterdir()
    stored, today = (open_run(each).record.result.sampling for each in (path, seqarena.eval(path)["path"]))
    assert (stored.kind, stored.size) == (today.kind, today.size)
    assert stored.deviations("mse") == pytest.approx(today.deviations("mse"), abs=1e-5)


def test_a_damaged_checkpoint_is_named(stored):
    (path,) = stored.rglob("checkpoint.safetensors")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(seqarena.InputError, match=r"checkpoint\.safetensors is missing or damaged"):
        load_tensors(path)
