"""Rewrites the parts of the manual that follow from the registry, benchmarks/records and the arena's records.

python docs/generate.py
"""

import re
import statistics
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import seqarena
from seqarena.analysis.analysis import analyse
from seqarena.analysis.rank_agreement import agreement_with_text
from seqarena.analysis.scorecard import Column, columns_of, mean_ranks
from seqarena.core.registry import LAYERS
from seqarena.core.train_config import TrainConfig
from seqarena.experiment.overrides import written
from seqarena.presets.arena import ARENA_TASKS, CONTROL, baseline_labels, shipped_records
from seqarena.presets.library import preset_layers, published, suites
from seqarena.presets.overrides import merge
from seqarena.runs.folder import find_runs
from seqarena.runs.outcome import number
from seqarena.runs.record import RunRecord
from seqarena.utils.console import duration

DOCS = Path(__file__).parent
RECORDS = DOCS.parent / "benchmarks" / "records" / "preset"
MODELS = suites()["tcn"].models


def table(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def names(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items)


def tasks() -> str:
    found = (seqarena.info(entry["name"]) for entry in seqarena.list("tasks"))
    rows = ([names([task["name"]]), task["summary"], names(task["metrics"][:1])] for task in found)
    return table(["Task", "What", "Ranked by"], rows)


def suite_list() -> str:
    return table(["Suite", "Tasks"], ([names([name]), names(suite.tasks)] for name, suite in suites().items()))


def models() -> str:
    return table(["Model", "What"], ([names([entry["name"]]), entry["summary"]] for entry in seqarena.list("models")))


def stored() -> Iterator[tuple[str, list[RunRecord]]]:
    for task in suites()["tcn"].tasks:
        if runs := find_runs(RECORDS / task):
            yield task, sorted((run.record for run in runs), key=lambda r: (MODELS.index(r.label), r.spec.seed))


def score(record: RunRecord) -> str:
    if record.result is None:
        return record.status
    metrics = record.result.metrics
    recalled = f", recall {metrics['recall_accuracy']:.2%}" if "recall_accuracy" in metrics else ""
    return number(metrics[record.scoring.metric]) + recalled + ", at chance" * record.result.at_chance


def results() -> str:
    rows = []
    for task, records in stored():
        for model in dict.fromkeys(record.label for record in records):
            own = [record for record in records if record.label == model]
            first, figure = own[0], "; ".join(map(score, own))
            if len(own) > 1 and all(record.result for record in own):
                mean = statistics.mean(record.result.metrics[first.scoring.metric] for record in own)
                figure = f"{number(mean)} ({figure})"
            time = duration(statistics.mean(record.cost.train_seconds for record in own))
            rows.append([
                names([task]), names([model]), f"{first.parameters:,}", ", ".join(str(r.spec.seed) for r in own),
                f"{first.spec.train['steps']:,}", time, f"{first.scoring.metric} {figure}",
                f"{published(task)['values'][model]:g}",
            ])  # fmt: skip
    header = ["Task", "Model", "Parameters", "Seeds", "Steps", "Training", "Test score", "Published"]
    return table(header, rows) if rows else "This has not been run yet.\n"


def modern_layers() -> str:
    records = [run.record for run in find_runs(RECORDS.with_name("modern"))]
    rows = (
        [
            names([each.label]), f"{each.parameters:,}", each.spec.model.settings["width"], f"{each.cost.steps:,}",
            duration(each.cost.train_seconds), score(each),
        ]
        for each in sorted(records, key=lambda each: list(LAYERS).index(each.label))
    )  # fmt: skip
    header = ["Layer", "Parameters", "Width", "Steps", "Training", "Test bits a character"]
    return table(header, rows) if records else "This has not been run yet.\n"


def departures() -> str:
    def changes(task: str, record: RunRecord) -> Iterator[str]:
        defaults = {name: field["default"] for name, field in seqarena.info(task)["fields"].items()}
        defaults |= {name: field["default"] for name, field in seqarena.info("tcn")["fields"].items()}
        paper = defaults | merge([layer for layers in preset_layers(task, "paper", "tcn") for layer in layers])
        idle = {f"train.{name}" for name in TrainConfig(**record.spec.train).inactive()} | {"train.validations"}
        sections = {"task": record.spec.task.settings, "model": record.spec.model.settings, "train": record.spec.train}
        for section, values in sections.items():
            for field, value in values.items():
                if (name := f"{section}.{field}") not in idle and written(paper[name]) != written(value):
                    yield f"`{field}` {written(value)} ({written(paper[name])})"

    rows = ([names([task]), ", ".join(changes(task, records[0]))] for task, records in stored())
    return table(["Task", "Here (and in the `paper` preset)"], rows)


@cache
def arena_columns() -> list[Column]:
    return columns_of(analyse([record for task in ARENA_TASKS for record in shipped_records(task)]))


def arena_standing() -> str:
    def cell(column: Column, label: str) -> str:
        place, score = column.standings[label], column.cell(label)
        return f"{f'**{score}**' if place.top else score} ({place.rank})"

    columns = arena_columns()
    rows = (
        [names([label]), *(cell(column, label) for column in columns), f"{rank:.1f}"]
        for label, rank in mean_ranks(columns, baseline_labels()).items()
    )
    return table(["Baseline", *(column.task.heading.capitalize() for column in columns), "Mean rank"], rows)


def arena_agreement() -> str:
    def cell(probes: list[Column], labels: list[str]) -> str:
        found = agreement_with_text(probes, text, labels)
        return "{:+.2f} ({:+.2f} to {:+.2f})".format(found.correlation, *found.interval) if found else "all tie"

    *probes, text = arena_columns()
    groups = [baseline_labels(), [label for label in baseline_labels() if label != CONTROL]]
    predictors = {"**Mean rank on the probes**": probes} | {each.task.heading.capitalize(): [each] for each in probes}
    rows = ([name, *(cell(some, labels) for labels in groups)] for name, some in predictors.items())
    return table(["Against the rank on real text", "All baselines", "Without the control"], rows)


def arena_settings() -> str:
    def row(column: Column) -> list[Any]:
        record, sizes = column.table.first, [each.first.parameters for each in column.table.rows]
        stack, train = record.stack or {}, record.spec.train
        extras = [f"`{name}={stack[name]}`" for name in ("short_conv", "feedforward") if stack[name]]
        return [
            names([column.task.name]), f"{min(sizes):,} to {max(sizes):,}", train["steps"],
            ", ".join(extras) or "Nothing",
        ]  # fmt: skip

    return table(["Task", "Parameters", "Steps", "The stack adds"], map(row, arena_columns()))


SECTIONS = {
    "arena-standing": arena_standing,
    "arena-agreement": arena_agreement,
    "arena-settings": arena_settings,
    "tasks": tasks,
    "suites": suite_list,
    "models": models,
    "preset": results,
    "departures": departures,
    "modern": modern_layers,
}


def regenerated(page: Path) -> str:
    def fill(match: re.Match[str]) -> str:
        return f"{match[1]}\n{SECTIONS[match[2]]()}\n{match[3]}"

    return re.sub(r"(?s)(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", fill, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for each in DOCS.glob("*.md"):
        each.write_text(regenerated(each), encoding="utf-8")
