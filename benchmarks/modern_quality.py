"""Trains each of today's layers on ptb-char, at 200k parameters and on one thread, and keeps the run records.

    python benchmarks/modern_quality.py && python docs/generate.py

Every layer gets the task's `cpu` recipe, untuned, and seed 0. It resumes where it stopped.
"""

import argparse
from pathlib import Path

import torch
from quality import keep

import seqarena
from seqarena.utils.allocator import keep_large_blocks

RECORDS = Path(__file__).parent / "records" / "modern"
LAYERS = (
    "attention", "mamba", "mamba2", "mamba3", "gla", "deltanet", "gated-deltanet", "kda", "mlstm", "mingru", "lru",
    "hyena",
)  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", nargs="+", choices=LAYERS, default=LAYERS)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--out", type=Path, default=Path("runs/modern"))
    asked = parser.parse_args()
    keep_large_blocks()  # as the command line does
    torch.set_num_threads(1)
    scoring = {"train.validations": 1, "task.context_probes": 0}
    for layer in asked.layers:
        run = seqarena.run(
            "ptb-char", layer, params="200k", seconds=asked.seconds, set=scoring, out=asked.out, show=True
        )
        keep([run], RECORDS / layer)


if __name__ == "__main__":
    main()
