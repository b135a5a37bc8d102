"""The house stands without its wings, and `seqarena.nn` without the house."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import seqarena
from seqarena.arena.tasks import baseline_labels
from seqarena.core.built_in import HOUSE

pytestmark = pytest.mark.slow

LAYER = """
import torch

def build(width):
    return torch.nn.Linear(width, width)
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python on a copy of the package that lacks the wings' folders."""
    root = tmp_path_factory.mktemp("house")
    shutil.copytree(Path(seqarena.__file__).parent, root / "seqarena")
    for wing in ("papers", "own_data"):
        shutil.rmtree(root / "seqarena" / wing)
    (root / "mine.py").write_text(LAYER)

    def run(*arguments, status=0):
        environment = os.environ | {"PYTHONPATH": str(root)}
        done = subprocess.run([sys.executable, *arguments], cwd=root, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else json.loads(done.stdout)

    return run


def test_the_house_lists_its_own_and_says_what_it_lacks(python):
    script = "print(json.dumps([[row['name'] for row in seqarena.list(kind)] for kind in ('tasks', 'models')]))"
    assert python("-c", f"import json, seqarena; {script}") == [list(HOUSE.tasks), list(HOUSE.models)]
    for command, wing in (("score a.csv --task adding", "own_data"), ("run smnist tcn", "papers/tcn")):
        message = python("-m", "seqarena", *command.split(), status=2)
        assert wing in message
        assert "Traceback" not in message


def test_a_layer_is_checked_and_trains_against_the_shipped_baselines(python):
    script = (
        "checked = seqarena.check('mine.py:build');"
        "card = seqarena.arena('mine.py:build', tasks='parity', seeds=1, out='out');"
        "print(json.dumps([checked['passed'], card]))"
    )
    passed, card = python("-c", f"import json, seqarena; {script}")
    assert passed
    assert [(run["model"], run["status"]) for run in card["runs"]] == [("mine.py:build", "done")]  # it alone trained
    (parity,) = card["scorecard"]["tasks"]
    assert set(parity["means"]) == {"mine.py:build", *baseline_labels()}


def test_nn_loads_nothing_else_and_arena_stays_the_function():
    script = """
import json, sys, torch, seqarena.nn
shapes = [list(layer(8)(torch.zeros(2, 5, 8)).shape) for layer in (seqarena.nn.Attention, seqarena.nn.S4D)]
loaded = sorted({name.split(".")[1] for name in sys.modules if name.startswith("seqarena.")})
import seqarena.arena.tasks
print(json.dumps([shapes, loaded, seqarena.arena.__module__]))
"""
    shapes, loaded, home = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert shapes == [[2, 5, 8]] * 2
    assert set(loaded) <= {"arena", "core", "nn", "utils"}  # of arena, only its empty __init__
    assert home == "seqarena.api.arena"
