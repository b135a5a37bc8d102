"""Reruns the TCN paper's six tasks under the `cpu` preset, and keeps the run records that docs/results.md is made from.

    python benchmarks/quality.py && python docs/generate.py

The TCN trains for the preset's steps, with its own recipe, as in `run`. It resumes where it stopped.
"""

import argparse
import shutil
from pathlib import Path

import seqarena
from seqarena.utils.allocator import keep_large_blocks

RECORDS = Path(__file__).parent / "records" / "preset"
SEEDS = {"adding": 1, "copy-memory": 1, "smnist": 1, "pmnist": 1, "jsb": 3, "nottingham": 3}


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
    parser.add_argument("--out", type=Path, default=Path("runs/quality"))
    asked = parser.parse_args()
    keep_large_blocks()  # as the command line does
    for task in asked.tasks:
        runs = [seqarena.run(task, "tcn", seed=seed, out=asked.out, show=True) for seed in range(SEEDS[task])]
        keep(runs, RECORDS / task)


if __name__ == "__main__":
    main()
