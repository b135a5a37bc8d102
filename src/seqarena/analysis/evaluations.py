"""Lets `eval` add to a run's record what gives the test set's sampling error, where the record lacks it."""

from collections.abc import Sequence

from seqarena.runs.record import RunRecord
from seqarena.runs.result import Result


def merge_evaluations(records: Sequence[RunRecord]) -> list[RunRecord]:
    """Such an evaluation is known by its run's id, since a later release may record the same model otherwise.

    What lacks the units may itself be an evaluation, of the same weights on another split or task.
    """
    evaluations: dict[str, list[RunRecord]] = {}
    for record in records:
        if record.spec.weights_from and record.result and record.result.sampling:
            evaluations.setdefault(record.spec.weights_from, []).append(record)
    completed, used = [], set()
    for record in records:
        lacks = record.result is not None and record.result.sampling is None
        own = evaluations.get(record.spec.weights_from or record.id, ())
        repeats = [each for each in own if lacks and _repeats(each, record)]
        used |= {each.id for each in repeats}
        completed.append(_completed(record, repeats[-1]) if repeats else record)
    return [record for record in completed if record.id not in used]


def _repeats(evaluation: RunRecord, run: RunRecord) -> bool:
    def scored(record: RunRecord) -> object:
        spec, scoring = record.spec, record.scoring
        return spec.task.name, spec.split, spec.limit, spec.data[spec.split], scoring.protocol, scoring.context

    return scored(evaluation) == scored(run) and _same_targets(evaluation.result, run.result, run.scoring.metric)


def _same_targets(again: Result | None, first: Result | None, metric: str) -> bool:
    """The scores need not agree: on another device, an answer that was close may fall the other way."""
    return again is not None and first is not None and again.count == first.count and metric in again.metrics


def _completed(run: RunRecord, evaluation: RunRecord) -> RunRecord:
    results = {
        name: result.updated(sampling=evaluation.results[name].sampling)
        for name, result in run.results.items()
        if _same_targets(evaluation.results.get(name), result, run.scoring.metric)
    }
    return run.updated(results=run.results | results, influence=evaluation.influence or run.influence)
