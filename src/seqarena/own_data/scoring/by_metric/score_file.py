"""Scores a file of predictions against targets that the user supplies."""

import numpy as np

from seqarena.api.documents import Document
from seqarena.metrics.base import Rows
from seqarena.own_data.options import ScoreOptions
from seqarena.own_data.scoring.by_metric.per_example import Predictions
from seqarena.own_data.scoring.by_metric.series import SeriesOfRows
from seqarena.own_data.scoring.by_metric.several_models import compare_models, model_columns
from seqarena.own_data.scoring.by_metric.targets import TargetColumns, target_columns
from seqarena.own_data.scoring.by_metric.token_counts import select_text_lengths, text_lengths
from seqarena.own_data.scoring.prediction_file import PredictionFile
from seqarena.own_data.scoring.summary import Grouping, summarise
from seqarena.own_data.tables.table import key_of
from seqarena.study.options import Location
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError

_FORMS = ("values", "labels", "outputs", "symbols")


def score_file(options: ScoreOptions) -> Document:
    file = PredictionFile(options.file, options)
    target_file = PredictionFile(options.targets, options) if options.targets else file
    targets = TargetColumns(target_file, target_columns(target_file, options, alone=target_file is not file), options)
    names, taken = model_columns(file, targets), targets.columns if target_file is file else ()
    targets.require_apart(file, names)
    file.taken |= set(names)
    predictions = Predictions(file, targets, taken, next(iter(names), None))
    others = [Predictions(PredictionFile(options.file, options), targets, taken, name) for name in names[1:]]
    rival = _open_rival(options.against, targets) if options.against else None
    select_text_lengths([file, target_file], predictions.row_keys)
    grouping, series = _grouping(options, file, target_file), SeriesOfRows(target_file, options)
    _load(targets, file, [each.file for each in others], rival.file if rival else None)

    units, scales = series.units(), series.scales(options.history) if options.history else None
    rows = predictions.score_rows(scales)
    shared = text_lengths([file, target_file], predictions.row_keys, rows) | units
    rival_rows = None
    if rival:
        _require_same_targets(rival.file, target_file)
        rival_rows = rival.score_rows(scales) | shared
        per_token = {"nll", "perplexity"}.intersection(options.metrics)
        if per_token and not np.array_equal(rows.get("tokens", 1), rival_rows.get("tokens", 1)):
            warn("The files cut the texts into different tokens, so only figures per word, character or byte compare.")
    models = [rows | shared, *(each.score_rows(scales) | shared for each in others)]
    options.require_all_used()
    documents = [_summary(options, each, rival_rows, grouping) for each in models]
    if not names:
        return documents[0]
    pairs = compare_models(options.metrics, dict(zip(names, models, strict=True)))
    return documents[0] | {"models": dict(zip(names, documents, strict=True)), "pairs": pairs}


def _load(
    targets: TargetColumns, file: PredictionFile, same: list[PredictionFile], rival: PredictionFile | None
) -> None:
    """Each in the order of the targets. `same` are `file` again, for its other models."""
    if not targets.file.readers:
        targets.select("outputs")  # only to count its rows
    targets.file.load()
    for other in (file, rival):
        if other and other is not targets.file:
            other.load()
            other.match(targets.file)
    targets.file.reorder(None)
    for other in same:
        other.load()
        other.reorder(file.order)


def _summary(options: ScoreOptions, rows: Rows, rival: Rows | None, grouping: Grouping | None) -> Document:
    document = summarise(options.metrics, rows, rival)
    for name in options.metrics:
        if name not in document["metrics"]:
            equal = name in ("pearson", "spearman", "r2", "auroc", "average_precision")
            cause = "the targets are all equal" if equal else "it overflows, or there is nothing to divide by"
            raise InputError(
                f"{name} is undefined on {options.file}: {cause}. Check the columns, or use another metric."
            )
    return document | ({"groups": grouping.summarise(options.metrics, rows, rival)} if grouping else {})


def _open_rival(path: Location, targets: TargetColumns) -> Predictions:
    """Its own targets, if it has any, are read too: they show whether it is about the same examples."""
    file, options = PredictionFile(path, targets.options), targets.options
    lacks_them = options.target and key_of(options.target.split(",")[0]) not in file.table.keys.values()
    columns = [] if lacks_them else target_columns(file, options, alone=False)
    predictions = Predictions(file, targets, columns)
    for form in _FORMS if columns else ():
        if f"target {form}" in targets.file.readers:
            targets.select(form, file, columns)
    return predictions


def _require_same_targets(file: PredictionFile, target_file: PredictionFile) -> None:
    for name in (name for form in _FORMS if (name := f"target {form}") in file):
        ours, theirs = target_file[name], file[name]
        differs = ours.sizes != theirs.sizes
        if not differs.any():
            rounding = 1e-5 if name == "target values" else 0
            differs = ours.sums(~np.isclose(ours.values, theirs.values, rtol=rounding, atol=0)) > 0
        if differs.any():
            cause = f"holds {{cell}}, but {target_file.path} has another target there"
            raise file.problem(int(differs.argmax()), name, cause, "Compare files of the same examples.")


def _grouping(options: ScoreOptions, file: PredictionFile, target_file: PredictionFile) -> Grouping | None:
    """Saved predictions may hold several sets, which are never shown as one alone."""
    by = options.by
    holder = next((each for each in (file, target_file) if key_of(by or "set") in each.table.keys.values()), None)
    return Grouping(holder or file, by or "set", options) if by or holder else None
