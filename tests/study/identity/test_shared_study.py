"""A study that has moved, as to a co-author's machine."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import seqarena
from seqarena.runs.folder import open_run
from seqarena.runs.paths import made_absolute, made_relative

LAYER = "from torch import nn\n\n\ndef build(width):\n    return nn.GRU(width, width)\n"


@pytest.mark.slow
def test_a_study_opens_in_another_place_for_another_user(tmp_path, monkeypatch):
    (mine := tmp_path / "mine").mkdir()
    monkeypatch.chdir(mine)
    Path("layer.py").write_text(LAYER)
    draws = np.random.default_rng(0)
    np.savez("data.npz", x=draws.random((60, 5, 2)), y=draws.integers(2, size=60))
    run = seqarena.run("data.npz", "layer.py:build", preset="quick", steps=2, set={"model.width": 8})
    place = Path(run["path"]).resolve().relative_to(mine)
    assert str(tmp_path) not in (place / "record.json").read_text()

    monkeypatch.chdir(tmp_path)
    theirs = Path(shutil.move(mine, tmp_path / "theirs"))
    monkeypatch.setenv("SEQARENA_CACHE", str(tmp_path / "their-cache"))
    with pytest.raises(seqarena.InputError, match=r"If you trust it, add: --model .*theirs.layer\.py:build"):
        seqarena.eval(theirs / place)
    again = seqarena.eval(theirs / place, model=f"{theirs}/layer.py:build")
    assert again["results"]["test"]["loss"] == run["results"]["test"]["loss"]
    assert str(tmp_path) not in json.dumps(json.loads(Path(again["path"], "record.json").read_text()))
    assert open_run(again["path"]).record.task_reference == str(theirs / "data.npz")


@pytest.mark.parametrize("out", ["runs", "runs/trials", "results/first"])
@pytest.mark.parametrize(
    ("model", "stored"),
    [
        ("{study}/a+b/my.py:build", "./a+b/my.py:build"),
        ("bert+{study}/my.py:build@hf:{study}/weights", "bert+./my.py:build@hf:./weights"),
        ("/elsewhere/my.py:build+{study}/my.py:build", "/elsewhere/my.py:build+./my.py:build"),
        ("{study}-2/my.py:build", "{study}-2/my.py:build"),
        ("torch.nn:LSTM", "torch.nn:LSTM"),
    ],
)
def test_only_paths_within_the_study_become_relative(out, model, stored, here):
    record, folder = {"model_reference": model.format(study=here), "task_reference": None}, here / out / "task/run"
    written = made_relative(record, folder)
    assert written["model_reference"] == stored.format(study=here)
    assert made_absolute(written, folder)["model_reference"] == record["model_reference"]


def test_a_run_that_was_taken_out_of_its_study_looks_in_the_working_directory(here):
    Path("data.csv").touch()
    written = made_relative(
        {"model_reference": "tcn", "task_reference": str(here / "data.csv")}, here / "runs/task/run"
    )
    assert made_absolute(written, here / "best/run")["task_reference"] == str(here / "data.csv")
