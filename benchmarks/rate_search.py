"""Does the default search of the learning rate choose what a full-length grid does, and what does it cost?

    python benchmarks/rate_search.py

The grid trains every rate to the end, on another seed than the search's, and both look at validation alone. Two of the
tasks need data. It resumes where it stopped.
"""

import argparse
from pathlib import Path

import seqarena
from seqarena.utils.allocator import keep_large_blocks

GRID = [3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 3e-1]
ONE_STEP = 10 / 3 + 1e-9
PAIRS = [
    ("adding", "tcn"), ("adding", "lstm"), ("adding", "sgconv"),
    ("copy-memory", "tcn"), ("copy-memory", "gru"), ("copy-memory", "s4d"),
    ("bit-sort", "transformer"), ("smnist", "tcn"), ("jsb", "lstm"), ("jsb", "rnn"),
]  # fmt: skip


def grid_choice(task: str, model: str, options: dict[str, object]) -> float:
    about = seqarena.info(task)
    metric = about["metrics"][0]
    runs = seqarena.compare(task, model, sweep={"train.lr": GRID}, **options)["runs"]
    scores = {run["sweep"]["value"]: run["results"]["valid"] for run in runs if run["status"] == "done"}
    sign = 1 if metric in ("mse", "nll") else -1
    return min(scores, key=lambda rate: (sign * scores[rate]["metrics"][metric], scores[rate]["loss"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", type=Path, default=Path("runs/rate-search"))
    asked = parser.parse_args()
    keep_large_blocks()  # as the command line does
    options = {"preset": "quick", "seeds": 1, "split": "valid", "out": asked.out, "workers": asked.workers}
    print("| Task | Model | Search | Grid | Within one step | Cost, in full runs |\n|---|---|--:|--:|---|--:|")
    for task, model in PAIRS:
        tuning = seqarena.compare(task, model, **options)["runs"][0]["tuning"]
        searched, best = tuning["trials"][tuning["best"]]["values"]["train.lr"], grid_choice(task, model, options)
        near = "Yes" if max(searched / best, best / searched) <= ONE_STEP else "No"
        cost = sum(trial["share"] for trial in tuning["trials"])
        print(f"| `{task}` | `{model}` | {searched:g} | {best:g} | {near} | {cost:g} |", flush=True)


if __name__ == "__main__":
    main()
