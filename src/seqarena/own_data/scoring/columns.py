"""Which columns hold a file's predictions, and what kind of thing they hold."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from seqarena.own_data.options import LABELS, LOG_PROBS, LOGITS, LOSSES, PROBABILITIES
from seqarena.own_data.tables.cells.numbers import parse
from seqarena.own_data.tables.table import Table, Unusable, listed
from seqarena.utils.errors import InputError

_PREDICTION = (
    "prediction", "predictions", "pred", "preds", "predicted", "predict", "y_pred", "ypred", "y_hat", "yhat",
    "predicted_label", "pred_label", "predicted_class", "pred_class", "predicted_value", "prediction_text",
    "output", "outputs", "forecast", "estimate",
)  # fmt: skip
_NAME_STEMS = {  # the most exact first
    LOG_PROBS: r"(?:tokens?_|target_)?(?:log_?prob(?:s|ability|abilities)?|log_?p|log_?likelihoods?)",
    LOSSES: r"(?:token_)?(?:loss(?:es)?|nll)",
    LOGITS: r"(?:pred_)?logits?",
    PROBABILITIES: r"(?:y_|pred_|predicted_)?(?:prob(?:s|a|as|ability|abilities)?|p)",
    "": r"(?:y_)?scores?|pred(?:iction)?",
}
_NAMES = {kind: re.compile(rf"(?:{stem})(?:_(.+)|(\d+))?") for kind, stem in _NAME_STEMS.items()}


@dataclass(frozen=True)
class PredictionColumns:
    columns: list[str]
    kind: str | None
    """None where neither its name nor the user says."""
    kind_given: bool = False
    """Whether `kind` came from --kind."""
    classes: list[str] | None = None
    """Where each class has a column: their names, as keys."""

    @property
    def numbers(self) -> list[str] | None:
        """Each column's class by the number in its name, as in logit_0 or class0, if they count from 0."""
        found = [re.sub(r"^\D*0*(?=\d)", "", name) for name in self.classes or ()]
        return found if set(found) == set(map(str, range(len(self.columns)))) else None


def is_prediction(key: str) -> bool:
    return key in _PREDICTION or any(pattern.fullmatch(key) for pattern in _NAMES.values())


def _from_column_names(table: Table, columns: list[str]) -> PredictionColumns:
    """With the kind, and the classes, that the columns' names give."""
    keys = [table.keys[column] for column in columns]
    for kind, pattern in _NAMES.items():
        if len(matches := [match for key in keys if (match := pattern.fullmatch(key))]) == len(keys):
            classes = [match[1] or match[2] or "" for match in matches]
            return PredictionColumns(columns, kind or None, classes=classes if any(classes) else None)
    return PredictionColumns(columns, None, classes=keys if len(keys) > 1 else None)


def _scores_by_name(table: Table, kind: str, taken: Collection[str | None]) -> PredictionColumns | None:
    matches = {c: m for c, key in table.keys.items() if c not in taken and (m := _NAMES[kind].fullmatch(key))}
    whole = [column for column, match in matches.items() if not match.lastindex]
    if len(whole) > 1:
        raise InputError(f"In {table.path}, any of {listed(whole)} could be meant. Name one with --prediction.")
    by_class = {match[1] or match[2]: column for column, match in matches.items() if match.lastindex}
    if whole or len(by_class) > 1:
        order = sorted(by_class, key=int) if all(map(str.isdecimal, by_class)) else by_class
        return _from_column_names(table, whole or [by_class[name] for name in order])
    return None


def find_prediction_columns(
    table: Table, named: list[str], kind: str | None, taken: Collection[str | None]
) -> tuple[PredictionColumns | None, PredictionColumns | None]:
    """A column of predictions or of unknown kind, and one of scores. A file may have both, and has at least one."""
    if named:
        predicted = _from_column_names(table, named)
        scores = None
    else:
        column = table.find(_PREDICTION, "--prediction", taken)
        kinds = [kind] if kind in _NAME_STEMS else list(_NAME_STEMS)
        scores = next(filter(None, (_scores_by_name(table, each, [*taken, column]) for each in kinds)), None)
        others = [other for other in table.columns if other not in taken]
        if not column and not scores and len(others) == 1 and (not table.headed or table.keys[others[0]] == "values"):
            column = others[0]
        if not scores and kind in _NAME_STEMS:
            found = (_scores_by_name(table, each, [*taken, column]) for each in (_NAME_STEMS if column else [""]))
            scores = next(filter(None, found), None)
            if column and scores:
                either = f"'{column}' or '{scores.columns[0]}'"
                raise InputError(f"In {table.path}, --kind could mean {either}. Name one with --prediction.")
        if not column and not scores:
            raise InputError(
                f"{table.path} has no column of predictions among: {listed(table.columns)}. "
                "Call one 'prediction', or name it with --prediction."
            )
        if not column and scores:
            predicted, scores = scores, None
        else:
            predicted = PredictionColumns([str(column)], None)
    if kind == LABELS:
        return replace(predicted, kind=kind, kind_given=True), None
    if kind is not None and scores:
        return predicted, replace(scores, kind_given=True)
    if kind is not None:
        return None, replace(predicted, kind=kind, kind_given=True)
    return (None, predicted) if predicted.kind else (predicted, scores)


def has_fractions(table: Table, source: PredictionColumns) -> bool:
    """Whether its first cells are numbers that are not all whole, as labels would be."""
    try:
        cells = [parse(cell, ".") for column in source.columns[:50] for cell in table.sample(column)[:200]]
    except Unusable:
        return False
    return any((cell != np.round(cell)).any() for cell in cells)
