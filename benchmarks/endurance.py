"""Checks that memory stays flat: the peak of a run, beside that of one ten times as long.

    python benchmarks/endurance.py adding tcn --preset quick --steps 800

The arguments are those of `seqarena run`. POSIX only.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path


def peak_bytes(arguments: list[str], steps: int) -> int:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "seqarena", "run", *arguments, "--steps", str(steps), "--out", out, "--json"]
        run = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        return json.loads((Path(run["path"]) / "record.json").read_text())["cost"]["process_peak_bytes"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, required=True)
    own, arguments = parser.parse_known_args()
    usual, long = (peak_bytes(arguments, own.steps * factor) for factor in (1, 10))
    print(
        f"{usual / 1e6:.0f} MB at {own.steps:,} steps, {long / 1e6:.0f} MB at ten times that: {long / usual:.3f} times"
    )


if __name__ == "__main__":
    main()
