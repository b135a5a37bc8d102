"""The facts behind the audit, as tables."""

from collections import Counter
from collections.abc import Callable, Sequence

from seqarena.analysis.digits import SECONDS, Digits, in_one_unit
from seqarena.analysis.fairness import facts
from seqarena.analysis.formatting import MISSING, format_value, pluralise
from seqarena.analysis.results_table import ResultsTable
from seqarena.analysis.row import Row
from seqarena.reporting.blocks import TextTable
from seqarena.reporting.names import name_of
from seqarena.reporting.score_table import state_column
from seqarena.runs.outcome import number
from seqarena.runs.setup import Trial, Tuning

RATE = "train.lr"


def audit_table(table: ResultsTable) -> TextTable:
    """It has only the columns of which something is known."""

    def by_row(cells: Sequence[str]) -> Callable[[Row], str | None]:
        known = {row.label: cell for row, cell in zip(table.rows, cells, strict=False) if cell != MISSING}
        return lambda row: known.get(row.label)

    columns: dict[str, Callable[[Row], object]] = {
        "parameters": lambda row: row.first.parameters,
        "without embeddings": facts.parameters_without_embeddings,
        "state": by_row(state_column(table.rows).get("state", [])),
        "receptive field": _receptive_field,
        "context": facts.context,
        "trials": facts.trials,
        "steps": facts.steps,
        "targets trained on": facts.targets,
        "time": by_row(in_one_unit(list(map(facts.training_seconds, table.rows)), SECONDS)),
        "training data": facts.training_data,
        "pretrained": lambda row: facts.initial_weights(row) or "no",
    }
    cells = {name: [None if row.first.external else fact(row) for row in table.rows] for name, fact in columns.items()}
    known = {
        name: [MISSING if value is None else format_value(value) for value in values]
        for name, values in cells.items()
        if any(value is not None for value in values)
    }
    return TextTable.of_columns("", {"model": list(map(name_of, table.rows))} | known)


def tuning_table(table: ResultsTable) -> TextTable | None:
    chosen = (row.tuning.chosen for row in table.rows if row.tuning)
    rows, digits = [], Digits.fitting((trial.score for trial in chosen if trial), table.metric)
    for row in table.rows:
        if tuning := row.tuning:
            lost = Counter(_outcome(trial) for trial in tuning.trials if trial.score is None)
            tried = ", ".join([str(len(tuning.trials)), *(f"{count} {name}" for name, count in lost.items())])
            score = digits.cell(tuning.chosen.score if tuning.chosen else None)
            rows.append([name_of(row), tried, score, _chosen(tuning), _searched(tuning)])
    header = ["model", "trials", "best validation", "chosen", "searched"]
    return TextTable("Tuning", header, rows, text_columns=(3, 4)) if rows else None


def tuning_line(label: str, tuning: Tuning) -> str:
    if tuning.failure:
        return f"{label}: its search failed, since {tuning.failure}."
    if tuning.chosen is None:
        return f"{label}: all {pluralise(len(tuning.trials), 'trial')} diverged, so nothing was chosen."
    if tuning.kind == "rate":
        return f"{label}: chose {_chosen(tuning)}. Validation by rate: {_searched(tuning)}."
    return f"{label}: the best of {pluralise(len(tuning.trials), 'trial')} has {_chosen(tuning)}."


def by_rate(tuning: Tuning) -> list[Trial]:
    return sorted(tuning.trials, key=lambda trial: trial.values[RATE])


def _chosen(tuning: Tuning) -> str:
    if tuning.chosen is None or tuning.failure:
        return "nothing"
    return ", ".join(f"{name}={format_value(value)}" for name, value in tuning.chosen.values.items())


def _searched(tuning: Tuning) -> str:
    if tuning.kind == "wide":
        return "; ".join(f"{name}: {span}" for name, span in tuning.space.items())
    return "; ".join(f"{t.values[RATE]:.3g}{' again' * t.is_repeat}: {_outcome(t)}" for t in by_rate(tuning))


def _outcome(trial: Trial) -> str:
    if trial.score is None:
        return "diverged" if trial.diverged else "failed"
    return number(trial.score) + f" at {trial.share:.0%} of a run" * (trial.share < 1)


def _receptive_field(row: Row) -> str:
    field, reach = row.first.receptive_field, row.first.scoring.reach
    # Only a built-in declares its field. A user's layer is probed as far as the task needs, if it names a distance.
    no_edge = "unlimited" if row.first.is_built_in else f"at least {reach:,}" if reach else "not measured"
    return (no_edge if field is None else f"{field:,}") + (f", needs {reach:,}" if reach else "")
