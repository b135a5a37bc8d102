"""Kills, damage and full disks lose no finished result."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import SHORT_ADDING, cli, flags, same_weights

import seqarena
from seqarena.training.trainer import Trainer

pytestmark = pytest.mark.slow

OPTIONS = {"preset": "quick", "params": 300, "steps": 10, "set": SHORT_ADDING | {"train.checkpoint_steps": 3}}
TROUBLED = """
import sys, time
from torch import nn

class Layer(nn.Linear):
    def forward(self, x):
        if self.training and len(x) == 32:
            {}
        return super().forward(x)

def build(width):
    return Layer(width, width)
"""


def killed_at_step_eight(monkeypatch):
    step = Trainer.step

    def dying(self):
        if self.state.log.step == 8:
            raise GeneratorExit  # which nothing catches
        step(self)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", dying)
        with pytest.raises(GeneratorExit):
            seqarena.run("adding", "gru", **OPTIONS)
    return next(Path("runs").rglob("checkpoint.safetensors"))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: os.truncate(path, 500), lambda path: os.truncate(path, 0)])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage, here, monkeypatch, capsys):
    damage(killed_at_step_eight(monkeypatch))
    resumed, said = seqarena.run("adding", "gru", **OPTIONS), " ".join(capsys.readouterr().err.split())
    assert ("goes on from the checkpoint before it" in said, "resuming at step 3" in said) == (True, True)
    assert same_weights(resumed, seqarena.run("adding", "gru", out="calm", **OPTIONS))
    assert not list(Path("runs").rglob("checkpoint*"))


def test_with_both_checkpoints_damaged_the_run_starts_again(here, monkeypatch, capsys):
    for path in killed_at_step_eight(monkeypatch).parent.glob("checkpoint*"):
        flip_a_bit(path)
    resumed = seqarena.run("adding", "gru", **OPTIONS)
    assert "goes on from the start" in " ".join(capsys.readouterr().err.split())
    assert same_weights(resumed, seqarena.run("adding", "gru", out="calm", **OPTIONS))


def test_damaged_weights_are_never_scored(here):
    path = Path(seqarena.run("adding", "gru", **OPTIONS)["path"])
    flip_a_bit(path / "weights.safetensors")
    with pytest.raises(seqarena.InputError, match="checksum does not match"):
        seqarena.eval(path)


@pytest.mark.parametrize("writes", [0, 1, 3, 6, 7, 10])
def test_a_disk_that_fills_up_at_any_write_loses_nothing(writes, here, monkeypatch):
    arguments = ["compare", "adding", "--models", "gru", "--seeds", 2, "--steps", 10, "--preset", "quick"]
    arguments += [*flags(OPTIONS["set"]), "--params", 300, "--trials", 0, "--json"]
    room = iter(range(writes))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        stopped = cli(*arguments)
    assert (stopped.exit_code, "Free some space" in stopped.stderr) == (1, True)
    resumed, calm = (json.loads(cli(*arguments, "--out", out).stdout)["runs"] for out in ("runs", "calm"))
    assert [run["results"] for run in resumed] == [run["results"] for run in calm]


@pytest.mark.parametrize(
    ("fault", "message"),
    [("time.sleep(600)", "nothing advanced for 3 s"), ("sys.exit(3)", "SystemExit: 3")],
)
def test_a_layer_that_hangs_or_exits_costs_only_its_own_run(fault, message, here):
    (here / "bad.py").write_text(TROUBLED.format(fault))
    bad, good = seqarena.compare(
        "adding", "bad.py:build,gru", seeds=1, timeout=3, trials=0, **OPTIONS | {"params": "3k"}
    )["runs"]
    assert (bad["status"], good["status"]) == ("failed", "done")
    assert message in bad["message"]
    assert "bad.py line 8" in bad["message"]


def test_sigterm_outside_training_ends_like_ctrl_c(here):
    (here / "mine.py").write_text("import signal\n\ndef build(width):\n    signal.raise_signal(signal.SIGTERM)\n")
    command = [sys.executable, "-m", "seqarena", "run", "adding", "mine.py:build"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, "to resume" in ended.stderr) == (130, True), ended.stderr


def test_a_newer_record_is_left_alone(here):
    record = Path(seqarena.run("adding", "gru", **OPTIONS)["path"]) / "record.json"
    record.write_text(newer := record.read_text().replace('"format_version": 3', '"format_version": 99'))
    with pytest.raises(seqarena.InputError, match="newer seqarena"):
        seqarena.run("adding", "gru", **OPTIONS)
    assert record.read_text() == newer


@pytest.mark.skipif(sys.platform != "linux", reason="the script forks")
def test_a_study_that_is_killed_again_and_again_ends_the_same():
    script = Path(__file__).parents[3] / "benchmarks" / "kill_study.py"
    done = subprocess.run([sys.executable, script, "--kills", "8", "--steps", "30"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "8 of 8 runs are identical" in done.stdout
    assert not done.stdout.startswith("0 kills")
