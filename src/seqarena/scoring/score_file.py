"""Scores a file of predictions against targets that the user supplies."""

from pathlib import Path

import numpy as np

from seqarena.datasets.tabular.table import key_of
from seqarena.scoring.config import ScoreConfig
from seqarena.scoring.files.prediction_file import PredictionFile
from seqarena.scoring.files.targets import TargetColumns, target_columns
from seqarena.scoring.files.token_counts import amounts_of, want_amounts
from seqarena.scoring.per_example import Predictions
from seqarena.scoring.summary import Document, Grouping, summarise
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError

_FORMS = ("values", "labels", "outputs", "symbols")


def score_file(request: ScoreConfig) -> Document:
    sheet = request.sheet(request.file)
    base = request.sheet(request.targets) if request.targets else sheet
    truth = TargetColumns(base, target_columns(base, request, alone=base is not sheet), request)
    own = Predictions(sheet, truth, truth.columns if base is sheet else ())
    rival = _rival(request.against, truth) if request.against else None
    want_amounts([sheet, base], own.wanted)
    grouping = _grouping(request.by, sheet, base)

    if not base.wants_anything:
        truth.want("outputs")  # only to count its rows
    base.load()
    for other in (sheet, rival and rival.sheet):
        if other and other is not base:
            other.load()
            other.match(base)
    base.forget("id")

    rows = own.judge()
    amounts = amounts_of([sheet, base], own.wanted, rows)
    theirs = None
    if rival:
        _require_same_targets(rival.sheet, base)
        theirs = rival.judge() | amounts
        per_token = {"nll", "perplexity"}.intersection(request.metrics)
        if per_token and not np.array_equal(rows.get("tokens", 1), theirs.get("tokens", 1)):
            warn("The files cut the texts into different tokens, so only figures per word, character or byte compare.")
    request.require_all_used()
    rows |= amounts
    document = summarise(request.metrics, rows, theirs)
    for name in request.metrics:
        if name not in document["metrics"]:
            equal = name in ("pearson", "spearman")
            cause = "the targets are all equal" if equal else "it overflows, or there is nothing to divide by"
            raise InputError(
                f"{name} is undefined on {request.file}: {cause}. Check the columns, or use another metric."
            )
    return document | ({"groups": grouping.summarise(request.metrics, rows, theirs)} if grouping else {})


def _rival(path: Path, truth: TargetColumns) -> Predictions:
    """Its own targets, if it has any, are read too: they show whether it is about the same examples."""
    sheet, request = truth.request.sheet(path), truth.request
    lacks_them = request.target and key_of(request.target.split(",")[0]) not in sheet.table.keys.values()
    columns = [] if lacks_them else target_columns(sheet, request, alone=False)
    predictions = Predictions(sheet, truth, columns)
    for form in _FORMS if columns else ():
        if truth.sheet.wants(f"target {form}"):
            truth.want(form, sheet, columns)
    return predictions


def _require_same_targets(sheet: PredictionFile, base: PredictionFile) -> None:
    for name in (name for form in _FORMS if (name := f"target {form}") in sheet):
        ours, theirs = base[name], sheet[name]
        differs = ours.sizes != theirs.sizes
        if not differs.any():
            rounding = 1e-5 if name == "target values" else 0
            differs = ours.sums(~np.isclose(ours.values, theirs.values, rtol=rounding, atol=0)) > 0
        if differs.any():
            cause = f"holds {{cell}}, but {base.path} has another target there"
            raise sheet.problem(int(differs.argmax()), name, cause, "Compare files of the same examples.")


def _grouping(by: str | None, sheet: PredictionFile, base: PredictionFile) -> Grouping | None:
    """Saved predictions may hold several sets, which are never shown as one alone."""
    holder = next((each for each in (sheet, base) if key_of(by or "set") in each.table.keys.values()), None)
    return Grouping(holder or sheet, by or "set") if by or holder else None
