"""Stored searches in which a trial has no score: why it has none, and whether a later search has taken their place."""

import json
from collections.abc import Sequence
from contextlib import suppress

from seqarena.runs.alignment import aligned
from seqarena.runs.folder import StoredRun, open_run
from seqarena.runs.outcome import failure_of, has_failed
from seqarena.runs.paths import output_folder
from seqarena.runs.record import RunRecord
from seqarena.runs.setup import Setup, Trial
from seqarena.utils.errors import InputError


def settled(runs: Sequence[StoredRun]) -> tuple[list[StoredRun], list[StoredRun]]:
    """The runs that stand, and those that followed a failed search which has since been repeated or done without."""
    runs = list(map(_with_causes, runs))
    records = aligned([run.record for run in runs])
    sound = {_entrant(each) for record in records for each in record.in_each_table if not each.setup.failed_search}
    standing, superseded = list[StoredRun](), list[StoredRun]()
    for run, record in zip(runs, records, strict=True):
        is_superseded = all(each.setup.failed_search and _entrant(each) in sound for each in record.in_each_table)
        (superseded if is_superseded else standing).append(run)
    return standing, superseded


def _entrant(record: RunRecord) -> str:
    """What the user asked for, apart from the search. Defaults are left out, since a release may move them."""
    spec, setup = record.training, record.setup
    asked = {name: str(value) for name, value in setup.asked.items() if name not in ("train.lr", "trials")}
    model = [record.label, spec.model.name, record.preset, record.form, asked]
    return json.dumps([spec.task.name, record.scoring.protocol, spec.split, str(setup.sweep), model], sort_keys=True)


def _with_causes(run: StoredRun) -> StoredRun:
    """Before format 3, a search gave one mark to trials that diverged and trials that crashed. Their records tell."""

    def explained(trial: Trial) -> Trial:
        if trial.failed and not trial.failure:
            for path in output_folder(run.folder.path.absolute()).glob(f"trials/*/*-{trial.run}"):
                with suppress(InputError):
                    own = open_run(path).record
                    if own.status == "diverged":
                        return trial.updated(diverged=True)
                    # A trial that has a score by now owes it to a later command.
                    return trial.updated(failure=failure_of(own) if has_failed(own) else "failed")
        return trial

    def completed(setup: Setup) -> Setup:
        if (tuning := setup.tuning) is None or not tuning.failure:
            return setup
        return setup.updated(tuning=tuning.updated(trials=list(map(explained, tuning.trials))))

    record = run.record
    others = list(map(completed, record.other_setups))
    return StoredRun(run.folder, record.updated(setup=completed(record.setup), other_setups=others))
