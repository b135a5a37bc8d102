"""The tables of docs/results.md, from the commands in benchmarks/results.toml and the records kept of them."""

import statistics
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from markdown_tables import names, table

import seqarena
from seqarena.analysis.analysis import analyse
from seqarena.analysis.formatting import MISSING, format_score, join_names, pluralise
from seqarena.analysis.results_table import Row, group_by
from seqarena.analysis.verdicts.ranking import Ranking
from seqarena.core.train_config import TrainConfig
from seqarena.experiment.overrides import written
from seqarena.presets.library import preset_layers, published
from seqarena.presets.overrides import merge
from seqarena.runs.folder import find_runs
from seqarena.runs.outcome import number
from seqarena.runs.record import RunRecord
from seqarena.utils.console import duration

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
        return _published(self.first)

    @property
    def ranking(self) -> Ranking:
        return analyse(self.records).rankings[0]


@cache
def kept(name: str) -> dict[str, Entry]:
    def entry(key: str, command: str) -> Entry:
        records = [run.record for run in find_runs(BENCHMARKS / "records" / name / key)]
        if not records:
            raise SystemExit(f"There is no record of {name}/{key}. Run: python benchmarks/results.py {name}/{key}")
        words = command.replace(",", " ").split()
        return Entry(command, sorted(records, key=lambda each: (words.index(each.label), each.spec.seed)))

    listed = tomllib.loads((BENCHMARKS / "results.toml").read_text(encoding="utf-8"))[name]
    return {key: entry(key, about["command"]) for key, about in listed.items()}


def _published(record: RunRecord) -> float | None:
    return (published(record.spec.task.name) or {}).get("values", {}).get(record.label)


def _machine(record: RunRecord) -> str:
    found = record.environment
    if "processor" not in found:
        return "an earlier version of seqarena, which did not record the processor"
    return f"`{found['processor']}`, {pluralise(int(found['threads']), 'thread')}, torch {found['torch']}"


def _processors(records: list[RunRecord], name_of: Callable[[RunRecord], str]) -> str:
    users = group_by((_machine(record), name_of(record)) for record in records)
    if len(users) == 1:
        return f"Measured with {next(iter(users))}.\n"
    lines = (f"- Measured with {machine}: {join_names(dict.fromkeys(own), 20)}.\n" for machine, own in users.items())
    return "".join(lines)


def _training(records: list[RunRecord]) -> list[str]:
    """The steps and the time of a mean run."""
    steps = statistics.mean(each.steps or 0 for each in records)
    return [f"{steps:,.0f}", duration(statistics.mean(each.cost.train_seconds for each in records))]


def _score(record: RunRecord) -> str:
    if record.result is None:
        return record.status
    metrics = record.result.metrics
    recalled = f", recall {metrics['recall_accuracy']:.2%}" if "recall_accuracy" in metrics else ""
    return number(metrics[record.scoring.metric]) + recalled + ", at chance" * record.result.at_chance


def _scores(entry: Entry) -> str:
    each = "; ".join(map(_score, entry.records))
    has_mean = 1 < len(entry.records) == len(entry.scores)
    return f"{number(statistics.mean(entry.scores))} ({each})" if has_mean else each


def _figure(value: float | None) -> str:
    return MISSING if value is None else f"{value:g}"


def equal_time() -> str:
    def cells(row: Row, metric: str) -> list[str]:
        steps = [each.steps or 0 for each in row.records]
        return [
            names([row.label]), f"{row.first.parameters:,}", f"{row.first.spec.train['lr']:g}",
            f"{min(steps):,} to {max(steps):,}", format_score(row, metric), _figure(_published(row.first)),
        ]  # fmt: skip

    def study(entry: Entry) -> str:
        ranking, metric = entry.ranking, entry.first.scoring.metric
        header = ["Model", "Parameters", "Chosen rate", "Steps", names([metric]), "Published"]
        verdict = " ".join(filter(None, [ranking.headline, ranking.against_the_paper, *ranking.cautions]))
        scores = table(header, (cells(row, metric) for row in ranking.table.rows))
        return f"`{entry.command}`\n\n{scores}\n{verdict}\n\n{_processors(entry.records, lambda each: each.label)}"

    return "\n".join(map(study, kept("equal-time").values()))


def own_recipes(name: str) -> str:
    def cells(entry: Entry) -> list[Any]:
        first, seeds = entry.first, ", ".join(str(each.spec.seed) for each in entry.records)
        return [
            names([entry.command]), first.spec.data[first.spec.split].origin.capitalize(), f"{first.parameters:,}",
            seeds, *_training(entry.records), f"{first.scoring.metric} {_scores(entry)}", _figure(entry.published),
        ]  # fmt: skip

    entries = kept(name).values()
    header = ["Command", "Data", "Parameters", "Seeds", "Steps", "Training", "Test score", "Published"]
    records = [record for entry in entries for record in entry.records]
    machines = _processors(records, lambda each: f"`{each.label}` on `{each.spec.task.name}`")
    return f"{table(header, map(cells, entries))}\n{machines}"


def by_length(name: str) -> str:
    def right(record: RunRecord, bits: int) -> str:
        result = record.results[f"test/bits={bits}"]
        return f"{round(result.count * result.metrics[record.scoring.metric])} of {result.count}"

    runs = [(entry.command, record) for entry in kept(name).values() for record in entry.records]
    lengths = runs[0][1].spec.task.settings["test_lengths"]
    rows = (
        [
            names([command]),
            each.spec.seed,
            f"{each.parameters:,}",
            *_training([each]),
            *(right(each, n) for n in lengths),
        ]
        for command, each in runs
    )
    header = ["Command", "Seed", "Parameters", "Steps", "Training", *(f"{bits:,} bits" for bits in lengths)]
    return f"{table(header, rows)}\n{_processors([each for _, each in runs], lambda each: f'`{each.label}`')}"


def modern_layers() -> str:
    records = [entry.first for entry in kept("modern").values()]
    rows = (
        [names([each.label]), f"{each.parameters:,}", each.width, *_training([each]), _score(each)] for each in records
    )
    header = ["Layer", "Parameters", "Width", "Steps", "Training", "Test bits a character"]
    return f"{table(header, rows)}\n{_processors(records, lambda each: f'`{each.label}`')}"


def departures() -> str:
    def changes(record: RunRecord) -> Iterator[str]:
        task, model = record.spec.task.name, record.label
        fields = seqarena.info(task)["fields"] | seqarena.info(model)["fields"]
        paper = {name: field["default"] for name, field in fields.items()}
        shared, own = preset_layers(task, "paper", model)
        paper |= merge([*shared, *own])
        idle = {f"train.{name}" for name in TrainConfig(**record.spec.train).inactive()}
        idle |= {"train.validations", "train.valid_limit", "train.valid_sample"}
        if "model.width" not in merge(own):  # then the size decides it
            idle.add("model.width")
        sections = {"task": record.spec.task.settings, "model": record.spec.model.settings, "train": record.spec.train}
        for section, values in sections.items():
            for field, value in values.items():
                if (name := f"{section}.{field}") not in idle and written(paper[name]) != written(value):
                    yield f"`{field}` {written(value)} ({written(paper[name])})"

    entries = kept("tcn-paper").values()
    rows = ([names([each.task]), names([each.first.label]), ", ".join(changes(each.first))] for each in entries)
    return table(["Task", "Model", "Here (and in the `paper` preset)"], rows)
