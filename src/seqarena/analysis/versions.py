"""Chooses the runs that a report shows: those of each model's newest code, and of a search that did not fail."""

from collections.abc import Sequence

from seqarena.analysis.formatting import OLDER_VERSION, join_names, pluralise
from seqarena.analysis.miscounts import with_miscount_marked
from seqarena.analysis.results_table import with_one_label_each
from seqarena.analysis.verdicts.commands import located
from seqarena.runs.folder import StoredRun
from seqarena.runs.record import RunRecord
from seqarena.runs.searches import settled
from seqarena.runs.versions import ages, told_apart


def choose_versions(
    runs: Sequence[StoredRun], all_versions: bool
) -> tuple[list[StoredRun], list[RunRecord], str | None]:
    """The runs that are shown, their records for each table that holds them, and a sentence on the other runs."""
    runs, superseded = settled(list(map(with_miscount_marked, runs)))
    aged = list(zip(runs, ages([run.record for run in runs]), strict=True))
    shown = [(run, age) for run, age in aged if all_versions or not age]
    older = [run.record for run, age in aged if age and not all_versions]
    records = [
        each.updated(label=f"{each.label}{OLDER_VERSION}{age})" if age else each.label)
        for record, (_, age) in zip(told_apart([located(run) for run, _ in shown]), shown, strict=True)
        for each in record.in_each_table
    ]
    repeated = [run.record for run in superseded]
    sentences = [
        *[f"Older versions were left out: {_counted(older)}. --all-versions shows them."] * bool(older),
        *[f"Left out, since their search failed and later runs replace them: {_counted(repeated)}."] * bool(repeated),
    ]
    return [run for run, _ in shown], with_one_label_each(records), " ".join(sentences) or None


def _counted(records: Sequence[RunRecord]) -> str:
    names = join_names(dict.fromkeys(f"{record.label} on {record.spec.task.name}" for record in records), 4)
    return f"{pluralise(len(records), 'run')} of {names}"
