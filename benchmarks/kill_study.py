"""Kills a study at random moments, and checks that it ends with an undisturbed study's results, bit for bit.

    python benchmarks/kill_study.py --kills 50

The study saves a checkpoint every other step, so many kills land in the middle of one. POSIX only.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import torch

import seqarena
from seqarena.runs.folder import find_runs
from seqarena.runs.tensors import hash_tensors

FIELDS = {
    "task.length": 12,
    "task.eval_size": 64,
    "train.validations": 3,
    "train.average": 0.9,
    "train.checkpoint_steps": 2,
}


def study(out: Path, steps: int) -> None:
    seqarena.compare(
        "adding", "tcn,gru", preset="quick", params=500, trials=2, seeds=2, steps=steps, set=FIELDS, out=out
    )


def attempt(out: Path, steps: int, seconds: float | None) -> bool:
    """Run the study in a child, kill that after `seconds`, and say whether it was still running."""
    child = os.fork()  # it inherits the imports, so the time goes into the study
    if not child:
        try:
            os.dup2(os.open(out.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
            study(out, steps)
            os._exit(0)
        except BaseException as error:
            print(f"The study failed: {error!r}", flush=True)
            os._exit(1)
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status > 0:
        sys.exit(1)
    return status < 0


def outcome(out: Path) -> dict[str, object]:
    return {
        run.record.id: (
            run.record.model_dump(include={"status", "results", "history", "selected_step", "setup"}),
            run.record.cost.train_targets,
            run.folder.weights.exists() and hash_tensors(run.folder.weights),
        )
        for run in find_runs(out)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # a forked child has no pool of threads
    with tempfile.TemporaryDirectory() as folder:
        calm, killed = Path(folder) / "calm", Path(folder) / "killed"
        study(Path(folder) / "imports", 1)
        started = time.perf_counter()
        attempt(calm, arguments.steps, None)
        whole, generator, half_written = time.perf_counter() - started, random.Random(arguments.seed), 0
        kills = 0
        while kills < arguments.kills and attempt(
            killed, arguments.steps, generator.uniform(0, 2 * whole / arguments.kills)
        ):
            kills += 1
            half_written += any(killed.rglob("*.tmp"))
        finished = sum(run.record.status == "done" for run in find_runs(killed))
        attempt(killed, arguments.steps, None)
        expected, found = outcome(calm), outcome(killed)
    print(f"{kills} kills, {half_written} of them while a file was being written; {finished} runs ended between them")
    print(f"{sum(found.get(run) == each for run, each in expected.items())} of {len(expected)} runs are identical")
    sys.exit(found != expected)


if __name__ == "__main__":
    main()
