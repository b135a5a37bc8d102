"""A trial that pauses stays in memory while there is room, and gives the same numbers if it does not."""

import gc
import weakref

import pytest
from support import CPU, SHORT_ADDING

import seqarena
from seqarena.runs.folder import RunFolder
from seqarena.study.driver import plan_all
from seqarena.study.executors.base import ExecutorConfig
from seqarena.study.options import RunOptions
from seqarena.study.recording import first_record
from seqarena.study.request import parse_request
from seqarena.study.run import Run
from seqarena.training.state import TrainingState
from seqarena.training.trainer import Trainer

SMALL = {"preset": "quick", "params": "1k", "steps": 8, "set": SHORT_ADDING | {"model.dropout": 0.1}}


def searched(out, monkeypatch):
    """The outcome, how often a checkpoint was read, and how many models stood beside each that began to train."""
    alive, beside, restored = weakref.WeakSet(), [], []
    start, restore = Trainer.__init__, TrainingState.restore

    def starting(self, *arguments):
        gc.collect(0)
        beside.append(len(alive))
        start(self, *arguments)
        alive.add(self.predictor)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "__init__", starting)
        patch.setattr(TrainingState, "restore", lambda *arguments: restored.append(restore(*arguments)))
        (run,) = seqarena.compare("adding", "gru", seeds=1, out=out, **SMALL)["runs"]
    return (run["id"], run["results"], run["tuning"]), len(restored), beside


@pytest.mark.slow
def test_trials_go_on_from_memory_or_where_that_is_short_from_their_checkpoints(here, monkeypatch):
    expected, restored, beside = searched("roomy", monkeypatch)
    assert (restored, beside[:3], beside[-1]) == (0, [0, 1, 2], 0)  # the seed has the memory to itself
    monkeypatch.setattr("seqarena.study.run.MOST_LIVE_BYTES", 5 * 2**20)  # room for one
    found, restored, beside = searched("cramped", monkeypatch)
    assert (found, restored > 0, max(beside)) == (expected, True, 1)


def test_a_live_run_that_another_process_has_advanced_does_not_train_that_part_again(here, monkeypatch):
    options = SMALL | {"set": SMALL["set"] | {"train.validations": 4}}
    (plan,) = plan_all(parse_request(RunOptions("adding", "gru", **options)), CPU)
    record, steps, step = first_record(plan, 0, CPU), [], Trainer.step
    expected = Run(plan, record, RunFolder(here / "whole"), CPU, "").advance().record
    monkeypatch.setattr(Trainer, "step", lambda self: (steps.append(self.state.log.step), step(self)))
    trainers, ended = {}, []
    for process, until in (("ours", 0.25), ("theirs", 0.5), ("ours", 0.75), ("ours", 1)):
        run = Run(plan, record, RunFolder(here / "parts"), CPU, "", until=until, trainer=trainers.get(process))
        ended.append(run.advance().record)
        trainers[process] = run.trainer
    assert [each.status for each in ended] == ["paused", "paused", "paused", "done"]
    assert (steps, ended[-1].history, ended[-1].results) == (list(range(8)), expected.history, expected.results)


COUNTING = """
from torch import nn

class build(nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)
        self.steps = 0  # which no checkpoint holds

    def forward(self, x):
        self.steps += self.training and len(x) == 32
        if self.training and self.steps == 8:
            with open("whole", "a") as marks:
                marks.write(".")
        return super().forward(x)
"""


@pytest.mark.slow
def test_a_worker_keeps_its_trials_alive(here):
    (here / "mine.py").write_text(COUNTING)
    options = {"preset": "quick", "steps": 8, "seeds": 1, "set": SHORT_ADDING | {"model.blocks": 0, "model.width": 4}}
    (run,) = seqarena.compare("adding", "mine.py:build", workers=1, **options)["runs"]
    finalists = sum(trial["share"] == 1 for trial in run["tuning"]["trials"])
    assert len((here / "whole").read_text()) == finalists + 1 > 1


@pytest.mark.slow
def test_a_lone_entrants_first_trial_begins_before_the_workers_and_ends_as_on_them(here, monkeypatch):
    begun, start = [], Trainer.__init__
    monkeypatch.setattr(Trainer, "__init__", lambda *arguments: begun.append(start(*arguments)))
    monkeypatch.setattr("seqarena.study.driver.automatic_executor", lambda *_: ExecutorConfig("local", 1))
    (shared,) = seqarena.compare("adding", "gru", seeds=1, out="shared", **SMALL)["runs"]
    assert len(begun) == 1
    (sent,) = seqarena.compare("adding", "gru", seeds=1, out="sent", workers=1, **SMALL)["runs"]
    assert (len(begun), shared["results"], shared["tuning"]) == (1, sent["results"], sent["tuning"])
