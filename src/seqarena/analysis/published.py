"""A paper's scores beside a table's rows, and whether they may be read against them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seqarena.analysis.fairness import facts
from seqarena.analysis.formatting import format_value, join_names
from seqarena.analysis.results_table import ResultsTable, group_by, settings_of
from seqarena.analysis.row import Row
from seqarena.core.overrides import merge
from seqarena.presets import library

_SIZE_TOLERANCE = 0.25  # papers round: the TCN of "about 16k" parameters on copy memory has 12,530


@dataclass(frozen=True)
class PublishedScore:
    value: float
    mismatches: list[str]
    """Why it is not comparable with the row's score; none if it is."""

    def __str__(self) -> str:
        return f"{self.value:g} ({'not ' * bool(self.mismatches)}comparable)"


def paper(table: ResultsTable) -> dict[str, Any]:
    return (table.first.task_reference is None and library.published(table.task)) or {}


def scores(table: ResultsTable) -> dict[str, PublishedScore]:
    """By row. A user's layer never takes the score of a model whose name it happens to share."""
    values, by_label = paper(table).get("values", {}), {}
    for row in table.rows:
        name = row.first.spec.model.name
        if name in values and row.first.is_built_in:
            by_label[row.label] = PublishedScore(values[name], list(_mismatches(table, row)))
    return by_label


def same_metric_and_set(table: ResultsTable) -> bool:
    """Whether the paper's scores are of the table's metric and, where results go by length, of its length."""
    source = paper(table)
    conditions = source.get("conditions", {})
    if named := conditions.get("set"):
        same_set = table.set_name == named
    elif table.first.scoring.training_range:
        same_set = not table.further_set and "length" in conditions.get("settings", {})
    else:
        same_set = True
    return same_set and source.get("metric") == table.metric


def heading(table: ResultsTable) -> str:
    metric = paper(table)["metric"]
    return "published" if metric == table.metric else f"published {metric}"


def citation(table: ResultsTable) -> Iterator[str]:
    if not (by_label := scores(table)):
        return
    source = paper(table)
    yield f"Published ({source['setting']}): {source['source']}. {source.get('caveat', '')}".rstrip()
    labels = group_by(("; ".join(score.mismatches), label) for label, score in by_label.items())
    for mismatches, names in labels.items():
        whom = f" for {join_names(names)}" * (len(labels) > 1)
        agreement = "the protocol, the data, the size and the preset match"
        yield f"Not comparable{whom}: {mismatches}." if mismatches else f"Comparable{whom}: {agreement}."


def _mismatches(table: ResultsTable, row: Row) -> Iterator[str]:
    conditions: library.Conditions | None = paper(table).get("conditions")
    if conditions is None:
        yield "the conditions of the published runs are not known well enough"
    else:
        yield from _other_protocol(table, row, conditions)
        size = conditions.get("parameters")
        if size and abs(row.first.parameters / size - 1) > _SIZE_TOLERANCE:
            yield f"the size is not the paper's {size:,} parameters"
        if (pretrained := bool(facts.initial_weights(row))) != conditions.get("pretrained", False):
            yield "it started from trained weights" if pretrained else "the paper's model was pretrained"
    yield from _other_recipe(table, row)


def _other_protocol(table: ResultsTable, row: Row, conditions: library.Conditions) -> Iterator[str]:
    record = row.first
    if "obstacle" in conditions:
        yield conditions["obstacle"]
    if table.set_name != (expected := conditions.get("set", "test")):
        yield f"this is {table.set_name}, not {expected}"
    if any(result.partial for result in row.results.values()):
        yield "only part of the split was scored"
    for name, value in conditions.get("settings", {}).items():
        if (own := record.spec.task.settings.get(name, value)) != value:  # a stored run may predate the field
            yield f"task.{name} is {format_value(own)}, not {format_value(value)}"
    origins = {data.origin for data in row.data.values()}
    if unexpected := sorted(origins - {conditions.get("origin", "official")}):
        yield f"the data is marked {join_names(unexpected)}"
    if record.training.task.name != table.task:
        yield f"the weights were trained on {record.training.task.name}"


def _other_recipe(table: ResultsTable, row: Row) -> Iterator[str]:
    record = row.first
    if record.stack is not None:
        yield "it is a layer in the stack, not the paper's network"
    if record.preset != "paper":
        yield f"the preset is {record.preset}, not paper"
        return
    defaults, needs = library.preset_layers(table.task, "paper", record.spec.model.name)
    own = settings_of(record)
    named = [name for name, value in merge([*defaults, *needs]).items() if own.get(name, value) != value]
    if changed := named + [name for name in record.beyond_preset if name in own]:
        yield f"it departs from the preset paper in {join_names(changed, 3)}"
