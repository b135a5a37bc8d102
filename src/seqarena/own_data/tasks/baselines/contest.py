"""Puts a task's baselines in order, by their scores on validation."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

from seqarena.core.batch import Batch, Scored
from seqarena.core.metric import Totals
from seqarena.core.task import Scorer
from seqarena.own_data.tasks.baselines.linear import Answers, Candidate, some_of
from seqarena.own_data.tasks.target_types import TargetType
from seqarena.tasks.base import IndexedTask, in_order

_JUDGED, _AT_ONCE = 5000, 128  # examples


def best_first(task: IndexedTask[Any], target_type: TargetType, candidates: Iterable[Candidate]) -> dict[str, Scorer]:
    """Each one's best variant. A tie goes to the earlier, and the trivial baseline comes first."""

    def scored(answers: Answers, name: str, batch: Batch) -> Scored:
        assert batch.ids is not None
        return target_type.scored(batch, answers(name, batch.ids))

    entrants: list[tuple[str, Scorer]] = [(task.baseline, lambda _, batch: task.baseline_scores(batch))]
    entrants += [(text, partial(scored, each)) for text, own in candidates if text != task.baseline for each in own]
    metric, examples = task.metrics[0], some_of(task.size("valid"), _JUDGED)
    totals: list[list[Totals]] = [[] for _ in entrants]
    for places in in_order(len(examples), _AT_ONCE, None):
        batch = task.batch("valid", examples[places]).numbered(examples[places])
        for own, (_, scorer) in zip(totals, entrants, strict=True):
            own.append(metric.totals(scorer("valid", batch)))
    values = [metric.value(metric.merge(own)) for own in totals]
    errors = [
        abs(value - metric.perfect) if value is not None and math.isfinite(value) else math.inf for value in values
    ]
    ranked: dict[str, Scorer] = {}
    for place in sorted(range(len(entrants)), key=errors.__getitem__):
        ranked.setdefault(*entrants[place])
    return ranked
