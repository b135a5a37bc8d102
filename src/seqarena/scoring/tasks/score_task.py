"""Scores a file of predictions under a task's own protocol."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric
from seqarena.core.signature import Bits, Vectors
from seqarena.datasets.tabular.cells.column import Column
from seqarena.metrics.accumulator import MetricAccumulator
from seqarena.metrics.base import Rows
from seqarena.metrics.chance import is_at_chance
from seqarena.metrics.jackknife import Jackknife
from seqarena.metrics.regression import ERRORS, in_own_units
from seqarena.runs.record import Result
from seqarena.runs.sampling import Sampling
from seqarena.scoring import row_totals as known_of
from seqarena.scoring.files.logits import PerTargetOutputs
from seqarena.scoring.tasks.eval_split import EvalBatch, EvalSplit
from seqarena.scoring.tasks.file_model import SAME_SETTINGS, FileModel, Places
from seqarena.utils.console import note
from seqarena.utils.errors import InputError


@dataclass(frozen=True)
class ScoredSet:
    result: Result
    rows: Rows
    places: Places
    """The file's row for each of those."""


def score_sets(eval_split: EvalSplit, answers: FileModel) -> dict[str, ScoredSet]:
    """The split's own set must be answered whole. Each further set is answered whole, or not at all."""
    answers.load()
    scored_set = {name: found for name in eval_split.sets if (found := _mark(eval_split, name, answers))}
    answers.require_none_left()
    if skipped := len(eval_split.sets) - len(scored_set):
        note(f"{answers.sheet.path.name} has no predictions for {skipped} of the task's {len(eval_split.sets)} sets.")
    return scored_set


def _mark(eval_split: EvalSplit, name: str, answers: FileModel) -> ScoredSet | None:
    task, count = eval_split.task, 0
    tally, baseline, units = MetricAccumulator([]), MetricAccumulator(task.metrics), task.units(name, eval_split.limit)
    jackknife = Jackknife([], units)
    parts: list[Rows] = []
    missing: list[str] = []
    for part in eval_split.parts(name, "scoring"):
        ids = eval_split.ids(name, part.numbers)
        places = answers.find(ids, part.numbers)
        missing += [ids[index] for index in np.flatnonzero(places < 0)]
        if (places >= 0).any() and missing:
            raise _missing(answers, missing[0], some_match=True)
        if missing:
            continue
        found = answers.judge(part, places)
        loss = np.full(len(part.batch.targets), np.nan) if found.loss is None else found.loss
        scored = Scored(part.batch, loss, found.answers, found.outputs)
        if not parts:
            metrics = _supported(eval_split, scored, answers)
            tally, jackknife = MetricAccumulator(metrics), Jackknife.of(metrics, name, units)
        tally.add(scored)
        jackknife.add(scored, np.repeat(part.numbers, part.sizes))
        baseline.add(task.baseline_scores(part.batch))
        count += task.count(part.batch)
        together = {} if units.kind == "examples" else {"unit": units.of(part.numbers)}
        parts.append(_known(eval_split, part, found) | together | {"place": places})
    if missing and (parts or name == eval_split.split):
        raise _missing(answers, missing[0], some_match=bool(parts))
    if missing:
        return None
    rows = {key: np.concatenate([part[key] for part in parts]) for key in parts[0] if all(key in p for p in parts)}
    result = _result(eval_split, name, answers, tally, baseline, rows, count)
    sampling = Sampling.of(units, jackknife.deviations())
    return ScoredSet(result.model_copy(update={"sampling": sampling}), rows, rows["place"])


def _missing(answers: FileModel, example: str, some_match: bool) -> InputError:
    sheet = answers.sheet
    if sheet.id and not some_match:
        cause = f"is {{cell}}, and no row has an id of this task, such as '{example}'"
        return sheet.problem(0, "id", cause, f"Copy each id from `seqarena export`. {SAME_SETTINGS}")
    return InputError(
        f"{sheet.path} has {sheet.size:,} rows, and no prediction for the example '{example}'. "
        "Give one for every exported example, or score the first N with --limit N."
    )


def _supported(eval_split: EvalSplit, scored: Scored, answers: FileModel) -> list[Metric]:
    """The task's metrics that can be had from what the file holds."""
    metrics = []
    for metric in eval_split.task.metrics:
        with suppress(ValueError, TypeError, AssertionError):  # no answers, or no scores
            if not np.isnan(metric.totals(scored)).any():
                metrics.append(metric)
    if (primary := eval_split.task.metrics[0]) not in metrics:
        wanted = "the model's answers, as 'prediction', or a score for each class, as 'logits'"
        if scored.answers is not None:
            wanted = "each target's 'log_probability', or a score for each class, as 'logits'"
        raise InputError(f"{answers.sheet.path} cannot give this task's {primary.name}. Give {wanted}.")
    return metrics


def _known(eval_split: EvalSplit, part: EvalBatch, found: PerTargetOutputs) -> Rows:
    batch, targets = part.batch, eval_split.task.signature.targets
    lengths = None if eval_split.is_single(batch) else part.sizes
    rows: Rows = {}
    if found.loss is not None:
        each = Column(found.loss, lengths)
        per_example = eval_split.task.count(batch) != len(found.loss)
        rows |= {"loss": each.sums(found.loss), "losses": part.sizes} | ({} if per_example else {"tokens": part.sizes})
        rows |= {name: each.sums(batch.facts[name]) for name in ("words", "characters", "bytes") if name in batch.facts}
    if found.answers is None or isinstance(targets, Bits):
        return rows
    if isinstance(targets, Vectors):
        y_true = Column(batch.facts.get("given", batch.targets).ravel(), part.sizes * targets.size)
        return rows | known_of.of_values(y_true, in_own_units(batch, found.answers).ravel(), ERRORS)
    y_true = Column(batch.targets, lengths)
    rows |= known_of.of_symbols(y_true, Column(found.answers, lengths))
    if lengths is not None:
        return rows | {"correct": rows["correct_symbols"], "num_labels": lengths}
    rows |= known_of.of_labels(y_true, found.answers) | {
        "is_positive": y_true.values == 1,
        "predicted_positive": found.answers == 1,
    }
    return rows if found.outputs is None else rows | known_of.of_ranks(y_true, found.outputs)


def _result(
    eval_split: EvalSplit,
    name: str,
    answers: FileModel,
    tally: MetricAccumulator,
    baseline: MetricAccumulator,
    rows: Rows,
    count: int,
) -> Result:
    primary, size = eval_split.task.metrics[0], eval_split.task.size(name)
    values, trivial = tally.values(), baseline.values()
    if primary.name not in values:
        raise InputError(f"{count:,} targets are too few to give {primary.name}. Raise the limit.")
    infinite = ~np.isfinite(rows.get("loss", np.zeros(1)))
    if infinite.any() and answers.scores is not None:
        error = answers.scores.impossible(int(rows["place"][infinite.argmax()]))
        if not math.isfinite(values[primary.name]):
            raise error
        note(f"{error} Metrics of the loss are left out.")
    if not math.isfinite(values[primary.name]):
        raise InputError(f"{primary.name} overflows on {answers.sheet.path}. Check the predictions.")
    if "loss" in rows and not infinite.any():
        loss = rows["loss"].sum() / rows["losses"].sum()
    else:  # a record must have one, and labels alone have only this
        loss = 1 - rows["correct_symbols"].sum() / rows["num_symbols"].sum()
    return Result(
        count=count,
        metrics={key: value for key, value in values.items() if math.isfinite(value)},
        intervals=tally.intervals(),
        loss=float(loss),
        baseline={key: value for key, value in trivial.items() if math.isfinite(value)},
        at_chance=is_at_chance(primary, values[primary.name], trivial[primary.name]),
        partial=eval_split.limit is not None and eval_split.limit < size,
    )
