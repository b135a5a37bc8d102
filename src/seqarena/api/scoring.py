"""`score` and `export`. Neither imports torch, and scoring by a metric imports no task."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqarena.api.documents import Document, run_document
from seqarena.experiment.request import MAX_SEED, EvalConfig, Location, Overrides, require_range, user_overrides
from seqarena.presets.library import DEFAULT_PRESET
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError

if TYPE_CHECKING:
    from seqarena.scoring.tasks.eval_split import EvalSplit
    from seqarena.tasks.resolve import FoundTask


def score(
    file: Location,
    metric: str | Sequence[str] | None = None,
    *,
    task: Location | Callable[..., Any] | None = None,
    targets: Location | None = None,
    against: Location | None = None,
    prediction: str | None = None,
    target: str | None = None,
    id: str | None = None,
    kind: str | None = None,
    by: str | None = None,
    positive: str | int | None = None,
    classes: str | Sequence[str | int] | None = None,
    preset: str | None = None,
    split: str | None = None,
    limit: int | None = None,
    set: Overrides | None = None,
    config: Location | None = None,
    data_dir: Location | None = None,
    out: Location | None = None,
    name: str | None = None,
    seed: int | None = None,
) -> Document:
    """Score a file of predictions: by any `metric` against your targets, or under a `task`'s own protocol.

    `prediction`, `target`, `id` and `by` name columns, `targets` is a second file that holds the targets, and
    `against` one that holds rival predictions for a paired test. `kind` is "labels", "probabilities", "logits",
    "log-probabilities" or "losses". A task's score is filed in `out` ("runs") under `name`, for reports.
    """
    from seqarena.scoring.config import ScoreConfig, read_classes, read_metrics

    if bool(metric) == (task is not None):
        raise InputError("Give either --metric NAME, to score against your own targets, or --task TASK.")
    for_metric = {"targets": targets, "target": target, "positive": positive, "classes": classes}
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
    )  # fmt: skip
    if task is None:
        from seqarena.scoring.score_file import score_file

        return score_file(request)

    from seqarena.scoring.tasks.external_record import ExternalEntry, score_under_task

    require_range("--seed", seed or 0, 0, MAX_SEED)
    label = request.file.name.partition(".")[0] if name is None else name.strip()
    found, eval_split = _eval_split(task, preset, split or "test", limit, set, config, data_dir)
    entry = ExternalEntry(_path(out or "runs"), label or "external", seed or 0, preset or DEFAULT_PRESET)
    document, stored = score_under_task(request, found, eval_split, entry)
    return document | run_document(stored)


def export(
    task: Location | Callable[..., Any],
    to: Location,
    *,
    preset: str | None = None,
    split: str = "test",
    limit: int | None = None,
    set: Overrides | None = None,
    config: Location | None = None,
    data_dir: Location | None = None,
    overwrite: bool = False,
) -> Document:
    """Write a task's split, each example with an `id`, its `input` and its `target`, as .jsonl or .npz.

    A file that seqarena did not write, or that lies inside the data, is replaced only with `overwrite`.
    """
    from seqarena.scoring.tasks.destination import require_destination
    from seqarena.scoring.tasks.export import export_split
    from seqarena.tasks.resolve import data_path

    require_destination(path := _path(to), "--to", data_path(task), overwrite)
    found, eval_split = _eval_split(task, preset, split, limit, set, config, data_dir)
    for warning in (warnings := eval_split.task.warnings(split)):
        warn(f"{found.name}: {warning}.")
    return {"task": found.name} | export_split(eval_split, path) | {"warnings": warnings}


def _path(location: Location) -> Path:
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"A file's path is needed, not a {type(location).__name__}. Save it with numpy.savez first.")
    return Path(location).expanduser()


def _eval_split(
    task: Location | Callable[..., Any],
    preset: str | None,
    split: str,
    limit: int | None,
    fields: Overrides | None,
    config: Location | None,
    data_dir: Location | None,
) -> tuple["FoundTask", "EvalSplit"]:
    from seqarena.scoring.tasks.eval_split import EvalSplit, open_task

    scope = EvalConfig.of(data_dir, split, limit)
    found, opened = open_task(
        task, preset or DEFAULT_PRESET, user_overrides(config, fields, None, None), scope.data_dir
    )
    opened.provenance(split)
    return found, EvalSplit(opened, split, limit)
