"""Every executor gives the results of this process. Ray stays on loopback, with statistics and cloud detection off."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import SHORT_ADDING, cli, flags, same_weights

import seqarena
from seqarena.runs.folder import find_runs
from seqarena.study.executors import workers

pytestmark = pytest.mark.slow

OPTIONS = {
    "preset": "quick",
    "params": 1500,
    "trials": 0,
    "steps": 12,
    "set": SHORT_ADDING | {"train.checkpoint_steps": 4},
}
LAYER = """
import importlib, os, signal
from pathlib import Path
from torch import nn

TAPS = importlib.import_module("sizes").TAPS

class Layer(nn.Conv1d):
    calls = 0

    def forward(self, x):
        Layer.calls += self.training and len(x) == 32
        if Layer.calls == 13 and os.getpid() != {pid} and (left := sorted(Path("{folder}").glob("fault-*"))):
            left[0].unlink()
            os.kill(os.getpid(), getattr(signal, left[0].suffix[1:]))
        return super().forward(nn.functional.pad(x.transpose(1, 2), (TAPS - 1, 0))).transpose(1, 2)

def build(width):
    return Layer(width, width, TAPS)
"""


@pytest.fixture
def layer(here):
    """In a worker's seventh step, it sends that worker the signal that a file called fault-N.SIGNAL names."""
    (here / "code").mkdir()
    (here / "code/mine.py").write_text(LAYER.format(pid=os.getpid(), folder=here))
    (here / "code/sizes.py").write_text("TAPS = 3\n")
    return "code/mine.py:build"


@pytest.mark.parametrize(
    "placement",
    [{"workers": 2}, {"executor": "ray", "workers": 1}, {"executor": "slurm", "slurm": {"cluster": "local"}}],
    ids=["local", "ray", "submitit"],
)
def test_a_lost_worker_with_shipped_code_gives_the_same_results(placement, layer, here, monkeypatch, capsys):
    options = {"seeds": 1, **OPTIONS} | ({"trials": 2} if placement == {"workers": 2} else {})
    expected, ship = seqarena.compare("adding", [layer], out="here", **options)["runs"], workers.snapshot_code

    def ship_and_edit(*arguments):  # so that only the shipped copy is the code that was asked for
        shipped = ship(*arguments)
        (here / "code/sizes.py").write_text("TAPS = 2\n")
        return shipped

    monkeypatch.setattr(workers, "snapshot_code", ship_and_edit)
    (here / "fault-1.SIGKILL").touch()
    found = seqarena.compare("adding", [layer], **options, **placement)["runs"]
    said = " ".join(capsys.readouterr().err.split())
    assert (said.count("its worker was lost"), "resuming at step 4" in said) == (
        1,
        not options["trials"],
    )
    assert [(run["id"], run["results"], run["tuning"]) for run in found] == [
        (run["id"], run["results"], run["tuning"]) for run in expected
    ]
    assert same_weights(found[0], expected[0])
    assert {run.record.model_reference for run in find_runs(here / "runs")} == {f"{here}/{layer}"}
    assert not list(Path("runs").glob(".workers-*"))


def test_a_layer_that_keeps_crashing_costs_only_its_own_run_and_a_preemption_nothing(layer, here, monkeypatch):
    monkeypatch.setattr(workers, "ATTEMPTS", 1)
    for name in ("fault-1.SIGSEGV", "fault-2.SIGTERM"):
        (here / name).touch()
    crashed, preempted = seqarena.compare("adding", [layer], seeds=2, workers=1, **OPTIONS)["runs"]
    assert (crashed["status"], preempted["status"], list(here.glob("fault-*"))) == ("failed", "done", [])
    assert "SIGSEGV" in crashed["message"]


def test_a_run_that_serves_two_points_of_a_sweep_is_recorded_at_both(here):
    options = {"preset": "quick", "seeds": 1, "steps": 1, "trials": 0, "set": SHORT_ADDING, "workers": 1}
    seqarena.compare("adding", "gru", sweep=["params=2000,2001"], **options)
    (run,) = find_runs(here / "runs")
    assert sorted(record.setup.sweep.value for record in run.record.in_each_table) == [2000, 2001]


def test_ctrl_c_makes_the_workers_save(here):
    arguments = ["compare", "adding", "--models", "gru", "--preset", "quick", "--steps", "1000000", "--workers", "1"]
    command = subprocess.Popen(
        [sys.executable, "-m", "seqarena", *arguments, *flags(SHORT_ADDING)], stderr=subprocess.PIPE, text=True
    )
    try:
        while command.poll() is None and not list(here.rglob("*.progress")):
            time.sleep(0.1)
        command.send_signal(signal.SIGTERM)
        said = command.communicate(timeout=120)[1]
    finally:
        command.kill()
    assert (command.returncode, "to resume" in said) == (130, True), said
    (run,) = find_runs(here / "runs")
    assert (run.record.status, run.folder.checkpoint.exists()) == ("interrupted", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--executor slrum", "Did you mean 'slurm'"),
        ("--workers 0", "from 1 to 1,024"),
        ("--address 127.0.0.1:1", "without --executor ray"),
        ("--executor slurm --slurm cluster=local --slurm partitoin=gpu", "--slurm was not understood"),
    ],
)
def test_a_bad_placement_is_refused(arguments, message, here):
    result = cli("run", "adding", "gru", "--preset", "quick", *arguments.split())
    assert (result.exit_code, message in " ".join(result.stderr.split())) == (2, True), result.stderr
