"""Does --seconds give four models the same time while two busy processes come and go?

    python benchmarks/equal_time.py

The recorded times are read from the clock that also ends the runs. So the same comparison is made on the idle machine
too, and the steps show how much of its work each model kept.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import threading

import seqarena
from seqarena.runs.folder import open_run
from seqarena.runs.record import RunRecord

MODELS = "tcn,lstm,gru,sgconv"


def come_and_go(seed: int, over: threading.Event) -> None:
    lengths = random.Random(seed)
    while not over.wait(lengths.uniform(2, 25)):
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            over.wait(lengths.uniform(5, 40))
            busy.kill()


def compared(seconds: float, disturbers: int) -> list[RunRecord]:
    over = threading.Event()
    for seed in range(disturbers):
        threading.Thread(target=come_and_go, args=(seed, over)).start()
    try:
        with tempfile.TemporaryDirectory() as out:
            runs = seqarena.compare("adding", MODELS, preset="quick", seconds=seconds, seeds=1, trials=0, out=out)
            return [open_run(run["path"]).record for run in runs["runs"]]
    finally:
        over.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    seconds = parser.parse_args().seconds
    idle, busy = compared(seconds, 0), compared(seconds, 2)
    print("| Model | Training time, disturbed | Steps, disturbed | Steps, idle | Share kept |\n|---|--:|--:|--:|--:|")
    for calm, disturbed in zip(idle, busy, strict=True):
        time, steps = disturbed.cost.train_seconds, disturbed.steps
        print(f"| `{calm.label}` | {time:.2f} s | {steps:,} | {calm.steps:,} | {steps / calm.steps:.0%} |")


if __name__ == "__main__":
    main()
