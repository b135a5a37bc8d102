"""How long the command takes to repeat a finished study of 15 runs, with its search of the rate and a plug-in.

Run it as: python benchmarks/repeat_study.py [--out DIR]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import machine

LAYER = Path(__file__).parents[1] / "examples" / "gated_convolution.py"
REPEATS = 3


def timed(out: Path) -> tuple[float, float, str]:
    """Seconds by the clock and of the CPU, and the command's notes."""
    command = [sys.executable, "-m", "seqarena", "compare", "adding", "--preset", "quick", "--steps", "8"]
    command += ["--models", f"tcn,lstm,transformer,s4d,mine={LAYER}:build", "--out", str(out)]
    started, before = time.perf_counter(), os.times()
    notes = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - started, cpu, notes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="Keeps the study, so that it is trained only once.")
    kept = parser.parse_args().out
    print(machine("cpu"))
    with tempfile.TemporaryDirectory() as scratch:
        timed(out := kept or Path(scratch))
        for _ in range(REPEATS):
            seconds, cpu, notes = timed(out)
            print(f"{notes.count('finished earlier')} runs reused in {seconds:.1f} s, with {cpu:.1f} s of CPU time")


if __name__ == "__main__":
    main()
