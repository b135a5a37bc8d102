"""Reruns the TCN paper's six tasks under the `cpu` preset, and keeps the run records that docs/results.md is made from.

    python benchmarks/quality.py && python docs/generate.py

First the TCN trains for the preset's steps, and then every model for the same time. Each has its own
recipe, as in `run`. It resumes where it stopped.
"""

import argparse
import shutil
from pathlib import Path

import seqarena
from seqarena.utils.allocator import keep_large_blocks

RECORDS = Path(__file__).parent / "records"
SEEDS = {"adding": 1, "copy-memory": 1, "smnist": 1, "pmnist": 1, "jsb": 3, "nottingham": 3}
PARTS = ("preset", "equal-time")


def keep(runs: list[dict[str, str]], folder: Path) -> None:
    """In place of the folder's earlier records. Weights are left out."""
    shutil.rmtree(folder, ignore_errors=True)
    for run in runs:
        target = folder / Path(run["path"]).name
        target.mkdir(parents=True)
        shutil.copy(Path(run["path"]) / "record.json", target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--out", type=Path, default=Path("runs/quality"))
    asked = parser.parse_args()
    keep_large_blocks()  # as the command line does
    for part in asked.parts:
        for task in asked.tasks:
            entries = (
                [{"model": "tcn", "seed": seed} for seed in range(SEEDS[task])]
                if part == "preset"
                else [{"model": model, "seconds": asked.seconds} for model in ("tcn", "lstm", "gru", "rnn")]
            )
            runs = [seqarena.run(task, **entry, out=asked.out / part, show=True) for entry in entries]
            keep(runs, RECORDS / part / task)


if __name__ == "__main__":
    main()
