"""`score` and `export`. Neither imports torch, and scoring by a metric imports no task."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from seqarena.api.documents import Displayed, Document, run_document
from seqarena.core.overrides import Overrides, user_overrides
from seqarena.own_data.scoring.printing import score_blocks
from seqarena.plugins.dependencies import imports_restored
from seqarena.presets.library import DEFAULT_PRESET
from seqarena.study import options
from seqarena.study.options import Flag, Location, positional
from seqarena.study.request import MAX_SEED, EvalConfig
from seqarena.utils.console import transcribed, warn
from seqarena.utils.errors import InputError, require_range

if TYPE_CHECKING:
    from seqarena.own_data.export.eval_split import EvalSplit
    from seqarena.tasks.resolve import FoundTask


@imports_restored()
def score(
    file: Annotated[Location, positional("Predictions, as CSV, TSV, JSON, JSON Lines, NumPy or Parquet.")],
    metric: Annotated[
        str | Sequence[str] | None, Flag("A,B", "Such as accuracy, f1, mse, nll, perplexity or spearman.", list)
    ] = None,
    *,
    task: Annotated[options.Task | None, Flag("NAME", "Score under this task's protocol instead.")] = None,
    targets: Annotated[Location | None, Flag("FILE", "Holds the targets; joined by id.")] = None,
    against: Annotated[Location | None, Flag("FILE", "Rival predictions, for a paired test.")] = None,
    prediction: Annotated[str | None, Flag("COLUMN", "If it has no usual name; or several models' columns.")] = None,
    target: Annotated[str | None, Flag("COLUMN", "If it has no usual name; or several.")] = None,
    id: Annotated[str | None, Flag("COLUMN", "If it has no usual name.")] = None,
    kind: Annotated[str | None, Flag("NAME", "labels, probabilities, logits, log-probabilities or losses.")] = None,
    by: Annotated[str | None, Flag("COLUMN", "Also score each of its groups.")] = None,
    positive: Annotated[str | int | None, Flag("LABEL", "The one that f1, auroc or a lone score is of.")] = None,
    classes: Annotated[str | Sequence[str | int] | None, Flag("A,B", "The scores' labels in order, or 1..10.")] = None,
    series: Annotated[str | None, Flag("COLUMN", "Names each row's series, if it has no usual name.")] = None,
    history: Annotated[Location | None, Flag("FILE", "For mase: each series' steps before the forecast.")] = None,
    season: Annotated[int | None, Flag("N", "For mase: the steps of one season. Default: 1.")] = None,
    spellings: Annotated[str | None, Flag("NAME", "same or different: for labels such as Yes and yes.")] = None,
    preset: options.Preset = None,
    split: options.Split = None,
    limit: options.Limit = None,
    set: options.Set = None,
    config: options.ConfigFile = None,
    data_dir: options.DataDir = None,
    out: options.Out = None,
    name: Annotated[str | None, Flag("NAME", "In reports. Default: the file's.")] = None,
    seed: Annotated[int | None, Flag("N", "Files of one name and several seeds share a row.")] = None,
) -> Document:
    """Score predictions that were made anywhere: by a metric against your targets, or under a task's protocol.

    `prediction`, `target`, `id` and `by` name columns, `targets` is a second file that holds the targets, and
    `against` one that holds rival predictions for a paired test. `kind` is "labels", "probabilities", "logits",
    "log-probabilities" or "losses". A task's score is filed in `out` ("runs") under `name`, for reports.
    """
    from seqarena.own_data.scoring.config import ScoreConfig, read_classes, read_metrics

    if bool(metric) == (task is not None):
        raise InputError("Give either --metric NAME, to score against your own targets, or --task TASK.")
    for_metric = {
        "targets": targets, "target": target, "positive": positive, "classes": classes, "series": series,
        "history": history, "season": season,
    }  # fmt: skip
    for_task = {
        "preset": preset, "split": split, "limit": limit, "set": set or None, "config": config, "data-dir": data_dir,
        "out": out, "name": name, "seed": seed,
    }  # fmt: skip
    for option, value in (for_task if task is None else for_metric).items():
        if value is not None:
            need = "--task" if task is None else "--metric"
            raise InputError(f"--{option} would have no effect: it needs {need}. Leave it out.")
    labels = read_classes(classes) if isinstance(classes, str) else classes
    request = ScoreConfig(
        _path(file), read_metrics(metric) if metric else (), None if targets is None else _path(targets),
        None if against is None else _path(against), prediction, target, id, kind, by,
        None if positive is None else str(positive), None if labels is None else [str(label) for label in labels],
        series, None if history is None else _path(history), season, spellings or "ask",
    )  # fmt: skip
    if task is None:
        from seqarena.own_data.scoring.by_metric.score_file import score_file

        with transcribed() as said:
            document = score_file(request)
        return _displayed(document | said, against)

    from seqarena.own_data.scoring.by_task.external_record import ExternalEntry, score_under_task

    require_range("--seed", seed or 0, 0, MAX_SEED)
    label = request.file.name.partition(".")[0] if name is None else name.strip()
    entry = ExternalEntry(_path(out or "runs"), label or "external", seed or 0, preset or DEFAULT_PRESET)
    with transcribed() as said:
        found, eval_split = _eval_split(task, preset, split, limit, set, config, data_dir)
        document, stored = score_under_task(request, found, eval_split, entry)
    for warning in stored.record.warnings:
        warn(f"{found.name}: {warning}.")
    said["warnings"] = [*stored.record.warnings, *said["warnings"]]
    return _displayed(document | run_document(stored) | said, against)


@imports_restored()
def export(
    task: Annotated[options.Task, positional("A task's name, or the path of your own data.")],
    to: Annotated[Location, Flag("FILE", "Ends in .jsonl for JSON Lines, or .npz for arrays.")],
    *,
    preset: options.Preset = None,
    split: options.Split = None,
    limit: options.Limit = None,
    set: options.Set = None,
    config: options.ConfigFile = None,
    data_dir: options.DataDir = None,
    overwrite: options.Overwrite = False,
) -> Document:
    """Write a task's split for a model that is trained elsewhere, each example with its id, input and target.

    A file that seqarena did not write, or that lies inside the data, is replaced only with `overwrite`.
    """
    from seqarena.own_data.export.destination import require_destination
    from seqarena.own_data.export.examples import export_split
    from seqarena.tasks.resolve import data_path

    require_destination(path := _path(to), "--to", data_path(task), overwrite)
    found, eval_split = _eval_split(task, preset, split, limit, set, config, data_dir)
    for warning in (warnings := eval_split.task.warnings(eval_split.split)):
        warn(f"{found.name}: {warning}.")
    return {"task": found.name} | export_split(eval_split, path) | {"warnings": warnings}


def _displayed(document: Document, against: Location | None) -> Document:
    return Displayed(document, lambda: score_blocks(document, against))


def _path(location: Location) -> Path:
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"A file's path is needed, not a {type(location).__name__}. Save it with numpy.savez first.")
    return Path(location).expanduser()


def _eval_split(
    task: options.Task,
    preset: str | None,
    split: str | None,
    limit: int | None,
    fields: Overrides | None,
    config: Location | None,
    data_dir: Location | None,
) -> tuple["FoundTask", "EvalSplit"]:
    from seqarena.own_data.export.eval_split import EvalSplit
    from seqarena.study.open_task import open_task

    scope = EvalConfig.of(data_dir, split, limit)
    overrides = [user_overrides(config, None), user_overrides(None, fields)]
    found, opened = open_task(task, preset or DEFAULT_PRESET, overrides, scope.data_dir)
    opened.provenance(scope.split)
    return found, EvalSplit(opened, scope.split, limit)
