"""Chooses the versions of each model's code that a report shows."""

from collections.abc import Sequence

from seqarena.analysis.formatting import join_names, pluralise
from seqarena.analysis.results_table import with_one_label_each
from seqarena.runs.folder import StoredRun
from seqarena.runs.record import RunRecord
from seqarena.runs.versions import ages, told_apart


def choose_versions(
    runs: Sequence[StoredRun], all_versions: bool
) -> tuple[list[StoredRun], list[RunRecord], str | None]:
    """The runs that are shown, their records for each table that holds them, and a sentence on the other runs."""
    aged = list(zip(runs, ages([run.record for run in runs]), strict=True))
    shown = [(run, age) for run, age in aged if all_versions or not age]
    older = [run.record for run, age in aged if age and not all_versions]
    records = [
        each.updated(label=f"{each.label} (older version {age})" if age else each.label)
        for record, (_, age) in zip(told_apart([run.record for run, _ in shown]), shown, strict=True)
        for each in record.in_each_table
    ]
    names = join_names(dict.fromkeys(f"{record.label} on {record.spec.task.name}" for record in older), 4)
    sentence = f"Older versions were left out: {pluralise(len(older), 'run')} of {names}. --all-versions shows them."
    return [run for run, _ in shown], with_one_label_each(records), sentence if older else None
