"""The commands in benchmarks/results.toml, each with the records that are kept of it."""

import json
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from seqarena.analysis.analysis import analyse
from seqarena.analysis.results_table import summarise
from seqarena.analysis.verdicts.ranking import Ranking
from seqarena.presets.library import published
from seqarena.runs.folder import find_runs
from seqarena.runs.record import RunRecord
from seqarena.runs.searches import settled

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@dataclass(frozen=True)
class Entry:
    command: str
    records: list[RunRecord]
    """By model, in the command's order, and then by seed."""

    @property
    def first(self) -> RunRecord:
        return self.records[0]

    @property
    def task(self) -> str:
        return self.first.spec.task.name

    @property
    def scores(self) -> list[float]:
        """Of the runs that finished."""
        return [each.result.metrics[each.scoring.metric] for each in self.records if each.result]

    @property
    def published(self) -> float | None:
        return published_score(self.first)

    @property
    def still_improving(self) -> bool:
        """As a verdict would judge its seeds. It must have one model."""
        (row,) = summarise(self.records)[0].rows
        return row.still_improving

    @property
    def ranking(self) -> Ranking:
        return analyse(self.records).rankings[0]


@cache
def kept(name: str) -> dict[str, Entry]:
    def entry(key: str, command: str) -> Entry:
        runs, _ = settled(find_runs(BENCHMARKS / "records" / name / key))  # `trials` says why one has no score
        records = [run.record for run in runs]
        if not records:
            raise SystemExit(f"There is no record of {name}/{key}. Run: python benchmarks/results.py {name}/{key}")
        words = command.replace(",", " ").replace("=", " ").split()
        return Entry(command, sorted(records, key=lambda each: (words.index(each.label), each.spec.seed)))

    return {key: entry(key, command) for key, command in commands(name).items()}


def commands(name: str) -> dict[str, str]:
    listed = tomllib.loads((BENCHMARKS / "results.toml").read_text(encoding="utf-8"))[name]
    return {key: about["command"] for key, about in listed.items()}


def kept_profile(key: str) -> dict[str, Any]:
    """What the command printed."""
    return json.loads((BENCHMARKS / "records" / "speed" / f"{key}.json").read_bytes())


def published_score(record: RunRecord) -> float | None:
    """None where the run had other data than the paper, such as a subset."""
    paper = published(record.spec.task.name) or {}
    origin = paper.get("conditions", {}).get("origin", "official")
    is_same_data = all(data.origin == origin for data in record.spec.data.values())
    return paper.get("values", {}).get(record.label) if is_same_data else None


def sets_by_length(record: RunRecord) -> dict[int, str]:
    """The names of the test sets of random examples."""
    found = (name for name in record.results if name.count("/") == 1 and "=" in name)
    return {int(name.partition("=")[2]): name for name in found}


def hard_sets(record: RunRecord, length: int) -> list[str]:
    prefix = f"{sets_by_length(record)[length]}/"
    return [name for name in record.results if name.startswith(prefix)]


def right_of(record: RunRecord, *sets: str) -> tuple[int, int]:
    """How many examples of these sets are right at every position, and how many they have."""
    results = [record.results[name] for name in sets]
    right = sum(round(each.count * each.metrics[record.scoring.metric]) for each in results)
    return right, sum(each.count for each in results)
