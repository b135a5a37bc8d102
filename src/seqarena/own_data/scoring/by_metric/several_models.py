"""A file with a column of predictions for each of several models, which are compared with each other."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from math import isfinite

import numpy as np

from seqarena.api.documents import Document
from seqarena.metrics.base import Rows
from seqarena.metrics.bootstrap import RESAMPLES, paired_test
from seqarena.metrics.catalog import METRICS
from seqarena.metrics.holm import holm
from seqarena.own_data.scoring.by_metric.targets import TargetColumns
from seqarena.own_data.scoring.columns import find_prediction_columns, has_fractions
from seqarena.own_data.scoring.prediction_file import PredictionFile
from seqarena.own_data.tables.cells.numbers import holds_lists, parse
from seqarena.own_data.tables.table import key_of
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError

MAX_MODELS = 20


def model_columns(file: PredictionFile, targets: TargetColumns) -> list[str]:
    """Empty where the columns of --prediction are one model's: a value for each target, or a score for each class."""
    options = targets.options
    named = file.table.all_named(options.prediction, "--prediction")
    if len(named) < 2 or len(targets.columns) != 1 or options.class_names is not None:
        return []
    if not holds_lists(file.table, named[0]):
        if holds_lists(targets.file.table, targets.columns[0]):
            return []
        if any(METRICS[name].needs != "values" for name in options.metrics) and _are_classes(file, targets, named):
            return []
    if len(set(named)) < len(named) or len(named) > MAX_MODELS:
        raise InputError(f"--prediction compares up to {MAX_MODELS} different columns. Name fewer, and each once.")
    if options.against:
        raise InputError("--against takes one model's predictions, and --prediction names several. Leave one out.")
    return named


def _are_classes(file: PredictionFile, targets: TargetColumns, named: list[str]) -> bool:
    predicted, scores = find_prediction_columns(file.table, named, targets.options.kind, ())
    source = predicted or scores
    assert source is not None
    labels = {key_of(str(cell)) for cell in targets.file.table.sample(targets.columns[0])}
    if labels <= set(source.classes or ()):
        return True
    if source.numbers and (scores or has_fractions(file.table, source)):
        return True
    if not has_fractions(file.table, source):
        return False
    totals = sum(np.array([parse(cell, ",").sum() for cell in file.table.sample(column)[:50]]) for column in named)
    return bool(np.allclose(totals, 1, atol=0.02))


def compare_models(metrics: Sequence[str], models: Mapping[str, Rows]) -> list[Document]:
    """Every pair on every metric. Each metric's p-values have Holm's correction."""
    pairs, found = list(combinations(models, 2)), []
    if len(pairs) > 0.05 * RESAMPLES:
        warn(f"Among {len(pairs)} pairs, a permutation test cannot reach p = 0.05. Compare fewer models.")
    for name in metrics:
        tests = {(a, b): paired_test(METRICS[name], models[a], models[b]) for a, b in pairs}
        corrected = holm({pair: test.p_value for pair, test in tests.items()})
        found += [
            {"model": a, "rival": b, "metric": name, **asdict(test), "p_value": corrected[a, b]}
            for (a, b), test in tests.items()
            if isfinite(test.difference)
        ]
    return found
