"""seqarena's start, against that of PyTorch.

Run it on an idle machine: python benchmarks/overhead.py
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import machine, take_turns


def starts(rounds: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "small.csv"
        file.write_text("prediction,target\n" + "cat,cat\ndog,cat\n" * 50)
        commands = {
            "import torch": ["-c", "import torch"],
            "seqarena --help": ["-m", "seqarena", "--help"],
            "seqarena list tasks": ["-m", "seqarena", "list", "tasks"],
            "seqarena score": ["-m", "seqarena", "score", str(file), "--metric", "accuracy"],
        }
        run = partial(subprocess.run, check=True, capture_output=True)
        times = take_turns([partial(run, [sys.executable, *words]) for words in commands.values()], rounds, "cpu")
    return dict(zip(commands, times, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    print(machine("cpu"))
    times = starts(rounds)
    for name, time in times.items():
        print(f"{name}: {time:.2f} s, {time / times['import torch']:.2f} of importing torch")


if __name__ == "__main__":
    main()
