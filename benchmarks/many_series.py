"""How the time and memory of a run grow with a generated table of series that have gaps.

    python benchmarks/many_series.py

Each run has a process of its own and trains for 20 steps, so it measures reading, baselines and scoring. The exit
status is 1 if ten times the rows cost more than 11 times as much.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

STEPS, MOST = 1000, 11


def generate(path: Path, series: int) -> None:
    generator, times = np.random.default_rng(0), (np.datetime64("2024-01-01T00:00") + 60 * np.arange(STEPS)).astype(str)
    with path.open("w") as file:
        file.write("shop,item,time,sales\n")
        for number in range(series):
            values = 10 ** generator.uniform(0, 4) * (
                5 + np.sin(np.arange(STEPS) * np.pi / 12) + generator.random(STEPS)
            )
            cells = np.where(generator.random(STEPS) < 0.01, "", values.round(3).astype(str))
            file.writelines(
                f"s{number // 10},i{number % 10},{t},{cell}\n" for t, cell in zip(times, cells, strict=True)
            )


def cost(folder: Path, series: int) -> tuple[float, float]:
    generate(path := folder / f"{series}.csv", series)
    command = ["run", str(path), "gru", "--preset", "quick", "--steps", "20", "--json", "--out", str(folder)]
    child = subprocess.Popen([sys.executable, "-m", "seqarena", *command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The run failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        costs = {series: cost(Path(folder), series) for series in (100, 1000)}
    for series, (seconds, megabytes) in costs.items():
        print(f"{series * STEPS:>9,} rows in {series:>5,} series: {seconds:5.1f} s of CPU time, {megabytes:,.0f} MB")
    ratios = np.divide(costs[1000], costs[100])
    print("Ten times the rows: {:.1f} times the time, {:.1f} times the memory".format(*ratios))
    sys.exit(int(ratios.max() > MOST))
