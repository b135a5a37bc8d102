"""Whether a run was still improving when its budget ended, read from its validation curve."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from seqarena.runs.record import RunRecord
from seqarena.runs.result import Result

Trend = Literal["improving", "stopped", "unknown"]

MIN_VALIDATIONS = 3
_MATERIAL = 0.02  # of `_scale`. The falling rate at the end of a schedule gives most runs a smaller gain
_MATERIAL_IN_ONE_PASS = 0.005  # text that never repeats pays ever less, but it goes on paying
_LEAST_SCALE = 0.25  # of the way to a perfect score
_STANDARD_ERRORS = 2  # of a gain that nothing confirms: the best of several validations is lucky by one or so
_STEADY = 3  # best scores in a row. They confirm a gain where the loss cannot, as on lengths beyond training
# Falls of the loss, as shares of its first value.
_CONFIRMING = 0.015  # a gain in the score
_FORETELLING = (0.003, 0.04)  # one yet to come: the least, at chance, and the most, where the loss also grows surer
_FORETELLING_BY_GAIN = 0.1  # between those, for each share of the way that the score has gone
_LOSS_NOISE = 0.22  # over the root of the number of targets


def still_improving(record: RunRecord) -> bool:
    """Whether it trained and was not shown to have stopped, so also if it has too few validations to tell."""
    return bool(record.history) and trend(record) != "stopped"


def trend(record: RunRecord) -> Trend:
    """Only the best value so far counts, as in selection. So a run that overfits has stopped."""
    history = record.history
    if record.status == "diverged":
        return "stopped"
    if not history:
        return "unknown"
    scores = [_merit(record, entry.result.metrics) for entry in history]
    best = history[int(np.argmax(scores))].result
    material = _material_gain(record, best)
    if _perfect(record) - max(scores) <= material / 2:
        return "stopped"
    if len(history) < MIN_VALIDATIONS:
        return "unknown"
    gain = _late_gain(record, scores)
    if not record.scoring.higher_is_better:  # the score is itself a loss, which moves smoothly
        return "improving" if gain >= material else "stopped"
    losses = [entry.result.loss / (abs(history[0].result.loss) or math.inf) for entry in history]
    fall, given_back = _late_gain(record, (-loss for loss in losses)), min(losses[-_STEADY:]) - min(losses)
    steady = len(scores) > _STEADY and all(scores[at] > max(scores[:at]) for at in range(-_STEADY, 0))
    luck = (1 if steady or fall >= _CONFIRMING else _STANDARD_ERRORS) * _noise(max(scores), best.count)
    will_rise = fall - given_back >= _foretelling_fall(record, best)  # overfitting takes a fall back
    advanced = _late_gain(record, (entry.stage or 0 for entry in history)) > 0
    return "improving" if gain >= max(material, luck) or will_rise or advanced else "stopped"


def shares(record: RunRecord) -> list[float]:
    """Of the budget, at each validation."""
    return [each.step / (record.steps or 1) if each.progress is None else each.progress for each in record.history]


def late_start(record: RunRecord) -> float:
    """The share of the budget after which a gain is late. A rate that falls all along flattens any last third."""
    recipe = record.training.train
    falls_early = recipe.get("schedule") in ("cosine", "linear") and recipe.get("decay_start", 0) < 0.5
    return 1 / 2 if falls_early else 2 / 3


def _late_gain(record: RunRecord, values: Iterable[float]) -> float:
    spent, best = shares(record), np.maximum.accumulate(list(values))
    return float(best[-1] - np.interp(late_start(record) * spent[-1], spent, best))


def _merit(record: RunRecord, metrics: dict[str, float]) -> float:
    """Higher is better. A perplexity counts as the loss that it stands for."""
    value = metrics[record.scoring.metric]
    return record.scoring.sign * (math.log(value) if "perplexity" in record.scoring.metric else value)


def _perfect(record: RunRecord) -> float:
    return float(record.scoring.higher_is_better)


def _material_gain(record: RunRecord, best: Result) -> float:
    in_one_pass = not record.scoring.higher_is_better and (record.cost.passes or math.inf) <= 1
    return (_MATERIAL_IN_ONE_PASS if in_one_pass else _MATERIAL) * _scale(record, best)


def _way(record: RunRecord, best: Result) -> tuple[float, float]:
    """From the trivial baseline to the run's best score, and to a perfect one."""
    trivial = best.chance or best.baseline
    start = _merit(record, trivial if record.scoring.metric in trivial else record.history[0].result.metrics)
    return _merit(record, best.metrics) - start, _perfect(record) - start


def _scale(record: RunRecord, best: Result) -> float:
    """The whole way. A loss can seldom go all of it, so there the run's own gain."""
    gone, whole = _way(record, best)
    return whole if record.scoring.higher_is_better else max(gone, _LEAST_SCALE * whole)


def _foretelling_fall(record: RunRecord, best: Result) -> float:
    """Before a model breaks away from chance, its loss only creeps."""
    (gone, whole), (least, most) = _way(record, best), _FORETELLING
    return min(max(least, _LOSS_NOISE / math.sqrt(best.count), _FORETELLING_BY_GAIN * gone / (whole or math.inf)), most)


def _noise(score: float, count: int) -> float:
    """The standard error of a share of so many targets."""
    return math.sqrt(abs(score * (1 - score)) / count)
