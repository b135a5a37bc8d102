"""Time and peak memory of `seqarena score` on generated files, each in a process of its own.

    python benchmarks/scoring.py [--rows 10000000] [CASE ...]

The exit status is 1 past 30 s or 1 GB, or if starting takes more than half as long as importing torch.
"""

import argparse
import json
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MAX_SECONDS, MAX_BYTES, STEP = 30, 1e9, 100_000
SCORE = [sys.executable, "-m", "seqarena", "score", "--json"]
# The metric, and its value: every fourth answer is off by 1, and the log-probabilities average -0.25.
CASES = {
    "labels.csv": ("accuracy", 0.75),
    "values.csv": ("mse", 0.25),
    "joined.csv": ("accuracy", 0.75),
    "labels.jsonl": ("accuracy", 0.75),
    "logprobs.npz": ("nll", 0.25),
}


def generate(path: Path, rows: int) -> None:
    import numpy as np

    rng = np.random.default_rng(0)
    if path.suffix == ".npz":
        np.savez(path, log_probability=-np.linspace(0, 0.5, rows, dtype=np.float32))
        return
    true = rng.normal(size=rows).round(6) if path.stem == "values" else rng.integers(10, size=rows)
    ids, said = np.arange(rows), (true + (np.arange(rows) % 4 == 0)).round(6)

    def write(to: Path, header: str, line: str, *columns: np.ndarray) -> None:
        with to.open("w") as file:
            file.write(header)
            for start in range(0, rows, STEP):
                file.writelines(
                    map(line.__mod__, zip(*(c[start : start + STEP].tolist() for c in columns), strict=True))
                )

    if path.stem == "joined":
        order = rng.permutation(rows)
        write(path, "id,prediction\n", "x%s,%s\n", order, said[order])
        write(path.with_stem("targets"), "id,target\n", "x%s,%s\n", ids, true)
    elif path.suffix == ".jsonl":
        write(path, "", '{"id": %s, "prediction": %s, "target": %s}\n', ids, said, true)
    else:
        write(path, "id,prediction,target\n", "%s,%s,%s\n", ids, said, true)


def timed(command: list[str]) -> tuple[float, float, int, bytes]:
    """Wall seconds, CPU seconds, peak bytes and output."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak, output


def measure(case: str, rows: int) -> tuple[float, float, int]:
    metric, expected = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, case)
        # Elsewhere, since a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=generate, args=(path, rows))
        writer.start()
        writer.join()
        targets = ["--targets", str(path.with_stem("targets"))] if path.stem == "joined" else []
        wall, cpu, peak, output = timed([*SCORE, str(path), "--metric", metric, *targets])
    document = json.loads(output)
    if document["count"] != rows or not math.isclose(document["metrics"][metric], expected, abs_tol=1e-6 + 1 / rows):
        sys.exit(f"Wrong result for {case}: {document}")
    return wall, cpu, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rows", type=int, default=10_000_000)
    options = parser.parse_args()
    start = min(measure("labels.csv", 100) for _ in range(3))
    torch = min(timed([sys.executable, "-c", "import torch"]) for _ in range(3))
    print(f"100 rows: {start[0]:.2f} s ({start[1]:.2f} CPU). Importing torch: {torch[0]:.2f} s ({torch[1]:.2f} CPU).")
    passed = start[0] < torch[0] / 2
    print(f"{'case':14}{'rows':>12}{'wall s':>8}{'CPU s':>8}{'MB':>6}   CPU of a tenth, as a share, less the start")
    for case in options.cases:
        tenth, (wall, cpu, peak) = measure(case, options.rows // 10), measure(case, options.rows)
        share = (tenth[1] - start[1]) / (cpu - start[1])
        print(
            f"{case:14}{options.rows:12,}{wall:8.1f}{cpu:8.1f}{peak / 1e6:6.0f}   {tenth[1]:.2f} s, {share:.2f}",
            flush=True,
        )
        passed &= wall < MAX_SECONDS and peak < MAX_BYTES
    sys.exit(not passed)


if __name__ == "__main__":
    main()
