"""Marks the stored scores that an earlier release counted wrongly, and says how to get the right ones."""

import shlex

from seqarena.analysis.verdicts.commands import scoring_flags
from seqarena.runs.folder import StoredRun
from seqarena.runs.record import RunRecord

MISCOUNTED = "an earlier release scored tidied text and undercharged unseen symbols, so these scores are wrong"


def is_miscounted(record: RunRecord) -> bool:
    """Bits per byte of a user's text under the rules that tidied it. Only earlier releases reported both."""
    spec, result = record.spec, record.result
    is_tidied = spec.data[spec.split].origin == "own" and spec.task.settings.get("rules") in (1, 2)
    return is_tidied and result is not None and "bits_per_byte" in result.metrics


def with_miscount_marked(run: StoredRun) -> StoredRun:
    record = run.record
    if not is_miscounted(record):
        return run
    if record.external:
        fix = "export the text again, and score new predictions"
    elif record.trained_as or not record.history:
        fix = "repeat its `seqarena eval`"
    else:  # the task's folder, so that one command serves every model and seed
        fix = f"run `{shlex.join(['seqarena', 'eval', str(run.folder.path.parent), *scoring_flags(record)])}`"
    warning = f"{MISCOUNTED}, bits per byte above all. For the right ones, {fix}"
    return StoredRun(run.folder, record.updated(warnings=[*record.warnings, warning]))
