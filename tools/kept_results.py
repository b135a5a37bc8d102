"""The tables of the manual's page of results."""

import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from kept_records import Entry, commands, hard_sets, kept, kept_profile, published_score, right_of, sets_by_length
from markdown_tables import names, table

import seqarena
from seqarena.analysis.formatting import MISSING, format_score, join_names, pluralise
from seqarena.analysis.results_table import group_by
from seqarena.analysis.row import Row
from seqarena.core.overrides import merge, written
from seqarena.core.train_config import TrainConfig
from seqarena.presets.library import preset_layers
from seqarena.runs.outcome import number
from seqarena.runs.record import RunRecord
from seqarena.utils.console import duration


def _machine(found: Mapping[str, str]) -> str:
    return f"`{found['processor']}`, {pluralise(int(found['threads']), 'thread')}, torch {found['torch']}"


def processors(records: list[RunRecord]) -> str:
    users = group_by((_machine(each.environment), f"`{each.label}` on `{each.spec.task.name}`") for each in records)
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


def _seeds(entry: Entry) -> str:
    return ", ".join(str(each.spec.seed) for each in entry.records)


def _figure(value: float | None) -> str:
    return MISSING if value is None else f"{value:g}"


def comparisons(name: str) -> str:
    def cells(row: Row, metric: str) -> list[str]:
        steps = [each.steps or 0 for each in row.records]
        return [
            names([row.label]), f"{row.first.parameters:,}", f"{row.first.spec.train['lr']:g}",
            " to ".join(f"{count:,}" for count in sorted({min(steps), max(steps)})),
            format_score(row, metric), _figure(published_score(row.first)),
        ]  # fmt: skip

    def study(entry: Entry) -> str:
        ranking, metric = entry.ranking, entry.first.scoring.metric
        header = ["Model", "Parameters", "Chosen rate", "Steps", names([metric]), "Published"]
        verdict = " ".join(filter(None, [ranking.headline, ranking.against_the_paper, *ranking.cautions]))
        scores = table(header, (cells(row, metric) for row in ranking.table.rows))
        return f"`{entry.command}`\n\n{scores}\n{verdict}\n\n{processors(entry.records)}"

    return "\n".join(map(study, kept(name).values()))


def own_recipes(name: str) -> str:
    def cells(entry: Entry) -> list[Any]:
        first, metric = entry.first, entry.first.scoring.metric
        baseline = number(first.result.baseline[metric]) if first.result else MISSING
        return [
            names([entry.command]), first.spec.data["train"].origin.capitalize(), f"{first.parameters:,}",
            _seeds(entry), *_training(entry.records), f"{metric} {_scores(entry)}", baseline, _figure(entry.published),
        ]  # fmt: skip

    entries = kept(name).values()
    header = ["Command", "Data", "Parameters", "Seeds", "Steps", "Training", "Test score", "Baseline", "Published"]
    records = [record for entry in entries for record in entry.records]
    return f"{table(header, map(cells, entries))}\n{processors(records)}"


def by_length(name: str, unit: str) -> str:
    def cells(command: str, record: RunRecord) -> list[Any]:
        sets = sets_by_length(record)
        hard = hard_sets(record, max(sets))
        counts = [*(right_of(record, each) for each in sets.values()), right_of(record, *hard)]
        about = [names([command]), record.spec.seed, f"{record.parameters:,}", *_training([record])]
        return [*about, *(f"{right} of {count}" for right, count in counts)]

    runs = [(entry.command, record) for entry in kept(name).values() for record in entry.records]
    lengths = list(sets_by_length(runs[0][1]))
    header = ["Command", "Seed", "Parameters", "Steps", "Training", *(f"{length:,} {unit}" for length in lengths)]
    scores = table([*header, f"Hard sets at {lengths[-1]:,}"], (cells(*run) for run in runs))
    return f"{scores}\n{processors([record for _, record in runs])}"


def speed() -> str:
    def cells(model: dict[str, Any]) -> list[Any]:
        points = model["points"]
        times = (f"{each['forward_seconds']:.3f}, {each['train_seconds']:.3f}" for each in points)
        return [names([model["model"]]), model["settings"]["width"], *times]

    profile = kept_profile("sgconv")
    header = ["Model", "Width", *(f"{each['length']:,}" for each in profile["models"][0]["points"])]
    times = table(header, map(cells, profile["models"]))
    return f"`{commands('speed')['sgconv']}`\n\n{times}\nMeasured with {_machine(profile['environment'])}.\n"


def probes() -> str:
    def cells(entry: Entry) -> list[str]:
        sets = "test", f"test/length={4 * entry.first.spec.task.settings['length']}"
        scores = (", ".join(f"{each.results[name].metrics['accuracy']:.3f}" for each in entry.records) for name in sets)
        return [names([entry.command]), _seeds(entry), *scores]

    entries = kept("probes").values()
    scores = table(["Command", "Seeds", "Accuracy at the training length", "At four times that"], map(cells, entries))
    return f"{scores}\n{processors([record for entry in entries for record in entry.records])}"


def departures() -> str:
    def changes(record: RunRecord) -> Iterator[str]:
        task, model = record.spec.task.name, record.label
        fields = seqarena.info(task)["fields"] | seqarena.info(model)["fields"]
        paper = {name: field["default"] for name, field in fields.items()}
        shared, own = preset_layers(task, "paper", model)
        paper |= merge([*shared, *own])
        idle = {f"train.{name}" for name in TrainConfig.model_construct(**record.spec.train).inactive()}
        idle |= record.spec.settings.keys() - paper.keys()  # only earlier records have them
        idle |= {"train.validations", "train.valid_limit"}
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
