"""Rebuilds the records of the arena's baselines in src/seqarena/arena/records.

python benchmarks/arena_baselines.py [TASK ...]

It trains only those that no longer match the code or the settings. Repeat it to resume.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from seqarena.arena.baselines import baseline_request, rebuild
from seqarena.arena.tasks import ARENA_TASKS
from seqarena.study.executors.base import ExecutorConfig
from seqarena.utils.allocator import keep_large_blocks

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(ARENA_TASKS))
    parser.add_argument("--out", type=Path, default="build/arena", help="where the runs are kept")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    if unknown := set(given.tasks) - set(ARENA_TASKS):
        parser.error(f"{min(unknown)} is none of {', '.join(ARENA_TASKS)}")
    keep_large_blocks()
    executor = ExecutorConfig.of(None, given.workers, None, {})
    for task in given.tasks:
        request = replace(baseline_request([task], given.data_dir), out=given.out, executor=executor)
        print(f"Wrote {rebuild(request)}", flush=True)
