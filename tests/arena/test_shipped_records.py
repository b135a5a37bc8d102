"""The baselines' records in the package are those that today's code would train."""

import zlib
from collections import Counter

import pytest

import seqarena
from seqarena.arena.baselines import baseline_request, stale_baselines
from seqarena.arena.shipped_records import RECORDS, shipped_records
from seqarena.arena.tasks import ARENA_TASKS, baseline_labels
from seqarena.presets.library import suites


@pytest.mark.slow
@pytest.mark.parametrize("task", ARENA_TASKS)
def test_every_record_matches_todays_code(task, request):
    data = None if ARENA_TASKS[task].is_probe else request.getfixturevalue("real_data")
    assert stale_baselines(task, data) == [], "run: python benchmarks/arena_baselines.py"


def test_the_records_are_whole_untimed_and_small():
    assert list(ARENA_TASKS) == suites()["arena"].tasks
    assert sum(path.stat().st_size for path in RECORDS.iterdir()) < 5_000_000
    for name in ARENA_TASKS:
        records, seeds = shipped_records(name), len(baseline_request([name]).seeds_on(name, "arena"))
        assert Counter(record.label for record in records) == dict.fromkeys(baseline_labels(), seeds)
        assert {(r.cost.train_seconds, r.cost.eval_seconds, r.cost.process_peak_bytes) for r in records} == {
            (0, 0, None)
        }


def test_the_generators_give_what_the_records_were_trained_and_scored_on():
    """A record knows a generator only by its version. If this fails, raise that, rebuild, and renew the digest."""

    def digest(task):
        batches = [next(iter(seqarena.batches(task, split, preset="arena"))) for split in ("train", "valid", "test")]
        return zlib.crc32(str([array.tolist() for batch in batches for array in batch]).encode())

    assert {name: digest(name) for name, task in ARENA_TASKS.items() if task.is_probe} == {
        "mqar": 822322192, "selective-copy": 2859234256, "induction": 1563426783,
        "parity": 3036653245, "word-problem": 870878467, "adding": 396110283,
    }  # fmt: skip
