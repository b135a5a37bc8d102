"""What earlier versions stored must still open. The samples are never regenerated; a new format adds its own.

Format 1 holds a finished run on the tests' tiny generated corpus, and a run that was stopped at step 7 of 10.
"""

import shutil
from pathlib import Path

import pytest

import seqarena
from seqarena.runs.folder import open_run
from seqarena.runs.tensors import load_tensors


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "samples" / "format-1", tmp_path / "runs")


def test_records_still_make_a_report(stored):
    runs = seqarena.report(stored)["runs"]
    assert sorted((run["task"], run["status"]) for run in runs) == [("adding", "interrupted"), ("ptb-word", "done")]


def test_weights_and_vocabulary_still_give_the_stored_score(stored, tiny_data):
    (path,) = (stored / "ptb-word").iterdir()
    scored = seqarena.eval(path, data_dir=tiny_data)["results"]["test"]
    assert scored["metrics"] == pytest.approx(open_run(path).record.result.metrics, rel=1e-5)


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


def test_a_damaged_checkpoint_is_named(stored):
    (path,) = stored.rglob("checkpoint.safetensors")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(seqarena.InputError, match=r"checkpoint\.safetensors is missing or damaged"):
        load_tensors(path)
