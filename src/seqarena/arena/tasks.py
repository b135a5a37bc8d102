"""What each task of the arena stands for, and the records of its baselines, which ship with the package."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from seqarena.presets.library import ARENA, suites
from seqarena.runs.record import RunRecord
from seqarena.runs.upgrade import upgrade_record
from seqarena.utils.errors import InputError, describe
from seqarena.utils.files import write_text

RECORDS = Path(__file__).parent / "records"
CONTROL = "identity"
# On a probe, a run often either solves it or stays at chance. Among ten models, fewer could never tell that from luck.
SEEDS = 6


@dataclass(frozen=True)
class ArenaTask:
    name: str
    ability: str
    heading: str
    """Of its column."""
    beyond_training: bool = False
    """Whether it is ranked at its longest test length."""
    is_probe: bool = True


ARENA_TASKS = {
    task.name: task
    for task in (
        ArenaTask("mad-recall", "recall", "recall"),
        ArenaTask("selective-copy", "selective copying", "selective copy"),
        ArenaTask("parity", "parity", "parity"),
        ArenaTask("word-problem", "the word problem", "word problem"),
        ArenaTask("induction", "long memory", "long memory", beyond_training=True),
        ArenaTask("ptb-char", "real text", "real text", is_probe=False),
    )
}


def baseline_labels() -> list[str]:
    return [entry.partition("=")[0] for entry in suites()[ARENA].models]


def shipped_records(task: str) -> list[RunRecord]:
    """Whether or not they still match today's code. Each line of a task's file is a run record."""
    path = RECORDS / f"{task}.jsonl"
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    try:
        return [RunRecord.model_validate(upgrade_record(json.loads(line))) for line in lines]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({describe(error)}). Install seqarena again.") from None


def ship(task: str, records: Sequence[RunRecord]) -> Path:
    """Without their times and memory, so that no report can set them beside those of another machine."""
    untimed = {"train_seconds": 0.0, "eval_seconds": 0.0, "process_peak_bytes": None}
    lines = (
        record.updated(cost=record.cost.model_copy(update=untimed)).model_dump_json(exclude={"setup": {"placement"}})
        for record in records
    )
    write_text(path := RECORDS / f"{task}.jsonl", "".join(f"{line}\n" for line in lines))
    return path
