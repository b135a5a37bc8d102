"""Rebuilds the records of the arena's baselines in src/seqarena/arena/records.

python benchmarks/arena_baselines.py [TASK ...]

It trains only those that no longer match the code or the settings. Repeat it to resume.
"""

import argparse

from seqarena.arena.baselines import rebuild
from seqarena.arena.tasks import ARENA_TASKS
from seqarena.utils.allocator import keep_large_blocks

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(ARENA_TASKS))
    parser.add_argument("--out", default="build/arena", help="where the runs are kept")
    parser.add_argument("--data-dir")
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    if unknown := set(given.tasks) - set(ARENA_TASKS):
        parser.error(f"{min(unknown)} is none of {', '.join(ARENA_TASKS)}")
    keep_large_blocks()
    for task in given.tasks:
        print(f"Wrote {rebuild(task, given.out, given.data_dir, given.workers)}", flush=True)
