"""The runs that several processes must repeat. As a script under torchrun: team_cases.py DATA OUT."""

import os
import signal
import sys

from support import SHORT_ADDING, SHORT_ALGORITHM

import seqarena
from seqarena.training.trainer import Trainer

PLAIN = {"train.optimizer": "sgd", "train.lr": 0.05, "train.batch_size": 5, "train.validations": 2, "model.width": 6}
LANGUAGE = {"task.window": 7, "model.embedding": 6, "model.cutoffs": [4, 8]}
CASES = {
    "generated": ("adding", "tcn", SHORT_ADDING | {"task.eval_size": 23}),
    "padded": ("jsb", "gru", {"model.dropout": 0}),
    "carried": ("ptb-word", "lstm", LANGUAGE | {"task.lanes": 3}),
    "windows": ("ptb-word", "tcn", LANGUAGE | {"train.accumulate": 2}),
    "batch-norm": ("lra-text", "sgconv", {"task.length": 40}),
    "pairs": ("lra-retrieval", "sgconv", {"task.length": 20, "train.batch_size": 1}),  # one process has no row
    "ranks": ("glue-stsb", "bert", {"model.dropout": 0}),
    "penalty": ("bit-copy", "dngpu", SHORT_ALGORITHM | {"model.dropout": 0, "train.feedback_steps": 3}),
}


def run(case, data_dir, out):
    task, model, fields = CASES[case]
    fields = PLAIN | fields
    return seqarena.run(task, model, preset="quick", steps=20, set=fields, data_dir=data_dir, out=out, device="cpu")


def stop_one_process_at_step_seven():
    step = Trainer.step

    def stopping(self):
        step(self)
        if self.state.log.step == 7 and os.environ["RANK"] == "1":
            signal.raise_signal(signal.SIGTERM)

    Trainer.step = stopping


if __name__ == "__main__":
    for name in CASES:
        run(name, sys.argv[1], sys.argv[2])
    stop_one_process_at_step_seven()
    try:
        run("carried", sys.argv[1], f"{sys.argv[2]}-stopped")
    except KeyboardInterrupt as interruption:
        print(interruption)
