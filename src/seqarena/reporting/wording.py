"""A table's heading, cells and notes as plain text, the same in the terminal and on the page."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from seqarena.core.console import duration
from seqarena.reporting.summary import Row, Table
from seqarena.runs.outcome import number, outcome
from seqarena.study.statistics import Estimate

_SPREAD = 1.11  # two sizes that are each within 5% of one target


@dataclass(frozen=True)
class Wording:
    title: str
    subtitle: str
    header: list[str]
    rows: list[list[str]]
    baseline: list[str] | None
    notes: list[str]


def word(table: Table, most_metrics: int | None = None) -> Wording:
    scoring, metrics = table.first.scoring, table.metrics[:most_metrics]
    arrow = "↑" if scoring.higher_is_better else "↓"
    header = ["model", "parameters", f"{metrics[0]} {arrow}", *metrics[1:], "above chance", "training"]
    rows = [
        [row.label, f"{row.first.parameters:,}", *(interval(row.estimate(m)) for m in metrics), _seeds(row), _time(row)]
        for row in table.rows
    ]
    trivial = _shared_baseline(table)
    baseline = trivial and ["baseline", "", *(number(trivial[m]) if m in trivial else "–" for m in metrics), "", ""]
    return Wording(_title(table), _subtitle(table), header, rows, baseline or None, list(_notes(table)))


def interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return "–"
    if estimate.half_width is None:
        return number(estimate.mean)
    half = estimate.half_width
    width = f"{half:.1e}" if 0 < half < 1e-3 else f"{half:.2g}" if half < 10 else f"{half:,.1f}"
    return f"{number(estimate.mean)} ± {width}"


def _shared_baseline(table: Table) -> dict[str, float] | None:
    """None where rows have different baselines, as models with their own tokenisers do."""
    names = {row.first.scoring.baseline for row in table.rows}
    values = {number(r.baseline[table.metrics[0]]) for row in table.rows for r in row.results}
    return table.sample.baseline if table.sample and len(names) == len(values) == 1 else None


def _title(table: Table) -> str:
    settings = ", ".join(f"{name}={value}" for name, value in table.first.scoring.protocol.items() if value is not None)
    return table.first.spec.task.name + (f" ({settings})" if settings else "")


def _subtitle(table: Table) -> str:
    spec, sample = table.first.spec, table.sample
    length = spec.task.settings.get("length")
    where = "".join(f" at {key}={length}" for key in table.first.scoring.training_range if spec.split == "test")
    parts = [f"{spec.split} split{where}", f"{spec.data[spec.split].origin} data"]
    if sample is not None:
        counts = sorted({result.count for row in table.rows for result in row.results})
        parts.append(f"{' or '.join(f'{count:,}' for count in counts)} targets")
        if sample.partial:
            parts.append(f"PARTIAL: the first {spec.limit:,} examples only")
    return ", ".join(parts)


def _seeds(row: Row) -> str:
    above = sum(not result.at_chance for result in row.results)
    unfinished = Counter(record.status.replace("_", " ") for record in row.records if record.result is None)
    return ", ".join([f"{above} of {len(row.records)}", *(f"{count} {name}" for name, count in unfinished.items())])


def _time(row: Row) -> str:
    seconds = [record.cost.train_seconds for record in row.records if record.result and record.history]
    return duration(fmean(seconds)) if seconds else "–"


def _notes(table: Table) -> Iterator[str]:
    records = [record for row in table.rows for record in row.records]
    if any(len(row.results) > 1 for row in table.rows):
        yield "Mean ± 95% interval over the seeds that finished."
    elif len(table.rows) > 1:
        yield "One seed each gives no interval, so a difference may be luck."
    if _shared_baseline(table):
        yield f"Baseline, on the same targets: {table.first.scoring.baseline}."
    yield from dict.fromkeys(record.scoring.selection for record in records if record.scoring.selection)
    marked = ((split, data) for r in records for split, data in (r.training.data | r.spec.data).items() if data.note)
    yield from dict.fromkeys(f"The {split} data is marked {data.origin}: {data.note}." for split, data in marked)
    yield from _inequalities(table)
    for row in table.rows:
        yield from (f"{row.label}: {warning}." for warning in row.first.warnings)
        if (trained := row.first.trained_as) is not None:
            changed = {k: v for k, v in trained.task.settings.items() if row.first.spec.task.settings.get(k, v) != v}
            how = "".join(f", {name}={value}" for name, value in changed.items())
            yield f"{row.label}: scored with weights that were trained on {trained.task.name}{how}."
        if unknown := row.estimate("unknown_rate"):
            yield f"{row.label}: {unknown.mean:.1%} of the targets are <unk>."
        yield from (f"{row.label}, seed {r.spec.seed}: {outcome(r)}." for r in row.records if r.result is None)


def _budget(row: Row) -> tuple[int, int] | None:
    targets = [record.cost.train_targets for record in row.records if record.selected_step]
    return (row.first.spec.train["steps"], round(fmean(targets))) if targets else None


def _inequalities(table: Table) -> Iterator[str]:
    firsts = [row.first for row in table.rows]
    sizes = [record.parameters for record in firsts]
    if max(sizes) > _SPREAD * min(sizes):
        yield f"Sizes are not equal: {min(sizes):,} to {max(sizes):,} parameters. --params makes them so."
    budgets = {row.label: budget for row in table.rows if (budget := _budget(row))}
    steps, targets = zip(*budgets.values(), strict=True) if budgets else ((0,), (0,))
    if len(set(steps)) > 1 or max(targets) > _SPREAD * min(targets):
        listed = (f"{label} {steps:,} steps on {targets:,} targets" for label, (steps, targets) in budgets.items())
        yield f"Budgets are not equal: {'; '.join(listed)}."
    if len({record.training.data["train"].fingerprint for record in firsts if "train" in record.training.data}) > 1:
        yield "These models were not all trained on the same data."
    contexts: dict[str, list[str]] = {}
    for row in table.rows:
        contexts.setdefault(json.dumps(row.first.scoring.context), []).append(row.label)
    described = {", ".join(f"{k} {v}" for k, v in json.loads(key).items()): rows for key, rows in contexts.items()}
    if len(described) > 1:
        listed = (f"{', '.join(labels)}: {text}" for text, labels in described.items())
        yield f"Contexts differ, which moves the score by itself. {'; '.join(listed)}."
    elif text := next(iter(described)):
        yield f"Context: {text}."
