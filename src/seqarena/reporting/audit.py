"""Whether a table's entrants met on equal terms, and the facts from which that follows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from seqarena.core.console import duration
from seqarena.reporting.blocks import Grid
from seqarena.reporting.summary import Row, Table
from seqarena.reporting.wording import NOTHING, counted, listed, setting
from seqarena.runs.outcome import number
from seqarena.runs.record import Tuning

_SPREAD = 1.11  # two costs that are each within 5% of one target


@dataclass(frozen=True)
class Finding:
    topic: str
    fair: bool
    text: str


def findings(rows: Sequence[Row]) -> list[Finding]:
    ours = [row for row in rows if not row.first.external]
    checks = (_sizes, _budgets, _tuning, _training_data, _contexts, _pretraining) if len(ours) > 1 else ()
    found = [finding for check in (*checks, _reach) for finding in check(ours)]
    if outside := [row.label for row in rows if row.first.external]:
        found.append(Finding("external", False, f"The size, budget and tuning of {listed(outside)} are unknown."))
    return found


def audit_grid(table: Table) -> Grid:
    """It has only the columns of which something is known."""
    columns: dict[str, Callable[[Row], object]] = {
        "parameters": lambda row: row.first.parameters,
        "without embeddings": parameters_without_embeddings,
        "receptive field": _receptive_field,
        "context": context,
        "trials": trials,
        "steps": steps,
        "targets trained on": _targets,
        "time": lambda row: (seconds := training_seconds(row)) and duration(seconds),
        "training data": _fingerprint,
        "pretrained": lambda row: start(row) or "no",
    }
    facts = {name: [None if row.first.external else fact(row) for row in table.rows] for name, fact in columns.items()}
    facts = {name: values for name, values in facts.items() if any(value is not None for value in values)}
    rows = [
        [row.label, *(NOTHING if values[index] is None else setting(values[index]) for values in facts.values())]
        for index, row in enumerate(table.rows)
    ]
    return Grid("", ["model", *facts], rows)


def tuning_grid(table: Table) -> Grid | None:
    rows = []
    for row in table.rows:
        if tuning := row.tuning:
            best, failed = tuning.trials[tuning.best], sum(trial.score is None for trial in tuning.trials)
            space = "; ".join(f"{name}: {span}" for name, span in tuning.space.items())
            tried = str(len(tuning.trials)) + f", {failed} failed" * bool(failed)
            rows.append(
                [row.label, tried, NOTHING if best.score is None else number(best.score), chosen(tuning), space]
            )
    header = ["model", "trials", "best validation", "chosen", "searched"]
    return Grid("Tuning", header, rows, prose=(3, 4)) if rows else None


def chosen(tuning: Tuning) -> str:
    return ", ".join(f"{name}={setting(value)}" for name, value in tuning.trials[tuning.best].values.items())


def parameters(row: Row) -> str:
    return NOTHING if row.first.external else f"{row.first.parameters:,}"


def parameters_without_embeddings(row: Row) -> int | None:
    embeddings = row.first.embedding_parameters
    return None if embeddings is None else row.first.parameters - embeddings


def training_seconds(row: Row) -> float | None:
    seconds = [record.cost.train_seconds for record in row.records if record.result and record.history]
    return fmean(seconds) if seconds else None


def training_time(row: Row) -> str:
    return NOTHING if (seconds := training_seconds(row)) is None else duration(seconds)


def steps(row: Row) -> int:
    record = row.first
    only_scored = record.status == "done" and not record.history and record.trained_as is None
    return 0 if only_scored else record.training.train.get("steps", 0)


def trials(row: Row) -> int:
    return len(row.tuning.trials) if row.tuning else 0


def context(row: Row) -> str | None:
    return ", ".join(f"{name} {value}" for name, value in row.first.scoring.context.items()) or None


def start(row: Row) -> str | None:
    """Where its weights came from. Older records name a hub model only as the model."""
    name = row.first.spec.model.name
    return row.first.pretrained or row.first.training.started_from or (name if name.startswith("hf:") else None)


def _targets(row: Row) -> int | None:
    targets = [record.cost.train_targets for record in row.records if record.selected_step]
    return (round(fmean(targets)) or None) if targets else None


def _fingerprint(row: Row) -> str | None:
    data = row.first.training.data.get("train")
    return None if data is None else data.fingerprint[:8]


def _receptive_field(row: Row) -> str:
    field, reach = row.first.receptive_field, row.first.scoring.reach
    # Only a built-in declares its field. A user's layer is probed as far as the task needs, if it names a distance.
    no_edge = "unlimited" if row.first.is_built_in else f"at least {reach:,}" if reach else "not measured"
    return (no_edge if field is None else f"{field:,}") + (f", needs {reach:,}" if reach else "")


def _by_value(values: Mapping[str, str]) -> str:
    labels: dict[str, list[str]] = {}
    for label, value in values.items():
        labels.setdefault(value, []).append(label)
    groups = [f"{listed(names)}: {value}" for value, names in labels.items()]
    return "; ".join(groups[:6]) + f"; and {len(groups) - 6} more" * (len(groups) > 6)


def _about_equal(values: Sequence[float]) -> bool:
    return not values or max(values) <= _SPREAD * min(values)


def _sizes(rows: Sequence[Row]) -> Iterator[Finding]:
    sizes = [row.first.parameters for row in rows]
    span = f"{min(sizes):,}" + f" to {max(sizes):,}" * (len(set(sizes)) > 1)
    if _about_equal(sizes):
        yield Finding("size", True, f"Sizes are equal: {span} parameters.")
    else:
        yield Finding("size", False, f"Sizes are not equal: {span} parameters. --params makes them so.")


def _budgets(rows: Sequence[Row]) -> Iterator[Finding]:
    allowances = {row.first.setup.budget_seconds for row in rows}
    if len(allowances) == 1 and (allowed := allowances.pop()) is not None:
        spent = [seconds for row in rows if (seconds := training_seconds(row))]
        took = f" The runs took {duration(min(spent))} to {duration(max(spent))}." if spent else ""
        fair = _about_equal(spent)
        claim = "Budgets are equal in training time" if fair else "Budgets were meant to be equal in training time"
        fix = "" if fair else " To time the steps again, delete OUT/budgets and rerun on an idle machine."
        yield Finding("budget", fair, f"{claim}: {duration(allowed)} each, so steps differ by design.{took}{fix}")
        return
    targets = {row.label: seen for row in rows if (seen := _targets(row))}
    if len({steps(row) for row in rows}) == 1 and _about_equal(list(targets.values())):
        yield Finding("budget", True, f"Budgets are equal: {counted(steps(rows[0]), 'step')} each.")
        return
    budgets = {row.label: counted(steps(row), "step") for row in rows}
    budgets |= {label: f"{budgets[label]} on {seen:,} targets" for label, seen in targets.items()}
    yield Finding("budget", False, f"Budgets are not equal. {_by_value(budgets)}.")


def _tuning(rows: Sequence[Row]) -> Iterator[Finding]:
    if len({trials(row) for row in rows}) > 1:
        each = _by_value({row.label: counted(trials(row), "trial") for row in rows})
        yield Finding("tuning", False, f"Tuning is not equal. {each}.")
    elif tried := trials(rows[0]):
        yield Finding("tuning", True, f"Tuning is equal: {counted(tried, 'trial')} each, on validation.")
    else:
        advice = "A close result can turn on the settings, and --trials gives each the same search"
        yield Finding("tuning", True, f"No model was tuned here. {advice}.")


def _training_data(rows: Sequence[Row]) -> Iterator[Finding]:
    found = {_fingerprint(row) for row in rows} - {None}
    if len(found) > 1:
        yield Finding("data", False, "These models were not all trained on the same data.")
    elif found and all(map(_fingerprint, rows)):
        yield Finding("data", True, "All were trained on the same data.")


def _contexts(rows: Sequence[Row]) -> Iterator[Finding]:
    contexts = {row.label: context(row) or "not stated" for row in rows}
    if len(set(contexts.values())) > 1:
        yield Finding("context", False, f"Contexts differ, which moves the score by itself. {_by_value(contexts)}.")
    elif shared := context(rows[0]):
        yield Finding("context", True, f"Contexts are equal: {shared}.")


def _pretraining(rows: Sequence[Row]) -> Iterator[Finding]:
    pretrained = [row.label for row in rows if start(row)]
    if len(pretrained) == len(rows):
        yield Finding("pretraining", True, "All start from trained weights, whose cost is not counted here.")
    elif pretrained:
        yield Finding("pretraining", False, f"Only {listed(pretrained)} started from trained weights.")


def _reach(rows: Sequence[Row]) -> Iterator[Finding]:
    needs = {row.label: (row.first.receptive_field, reach) for row in rows if (reach := row.first.scoring.reach)}
    short = [label for label, (field, reach) in needs.items() if field is not None and field < reach]
    if short:
        text = f"{listed(short)} cannot see the {needs[short[0]][1]:,} positions that the task needs."
        yield Finding("reach", False, text)
    elif needs:
        yield Finding("reach", True, "Every receptive field covers what the task needs.")
