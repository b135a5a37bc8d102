"""`score` and `export`. Neither imports torch, and scoring by a metric imports no task."""

from seqarena.api.documents import Displayed, Document
from seqarena.api.studies import takes
from seqarena.own_data.options import ExportOptions, ScoreOptions, path_of
from seqarena.own_data.scoring.printing import score_blocks
from seqarena.utils.console import transcribed, warn


@takes(ScoreOptions)
def score(options: ScoreOptions) -> Document:
    """Score predictions that were made anywhere: by a metric against your targets, or under a task's protocol.

    `prediction`, `target`, `id` and `by` name columns, `targets` is a second file that holds the targets, and
    `against` one that holds rival predictions for a paired test. `kind` is "labels", "probabilities", "logits",
    "log-probabilities" or "losses". A task's score is filed in `out` ("runs") under `name`, for reports.
    """
    with transcribed() as said:
        if options.task is None:
            from seqarena.own_data.scoring.by_metric.score_file import score_file

            document = score_file(options)
        else:
            from seqarena.own_data.scoring.by_task.external_record import score_under_task

            document = score_under_task(options.task, options)
    for warning in (stored := document.get("warnings", [])):
        warn(f"{document['task']}: {warning}.")
    document |= said | {"warnings": [*stored, *said["warnings"]]}
    return Displayed(document, lambda: score_blocks(document, options.against))


@takes(ExportOptions)
def export(options: ExportOptions) -> Document:
    """Write a task's split for a model that is trained elsewhere, each example with its id, input and target.

    A file that seqarena did not write, or that lies inside the data, is replaced only with `overwrite`.
    """
    from seqarena.own_data.export.eval_split import open_split
    from seqarena.own_data.export.examples import export_split
    from seqarena.own_data.export.writing import require_destination
    from seqarena.tasks.resolve import data_path

    require_destination(path := path_of(options.to), data_path(options.task), options.overwrite, "--to")
    found, eval_split = open_split(options.task, options)
    for warning in (warnings := eval_split.task.warnings(eval_split.split)):
        warn(f"{found.name}: {warning}.")
    return {"task": found.name} | export_split(eval_split, path) | {"warnings": warnings}
