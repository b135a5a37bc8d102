"""Puts records into the same words, so that whoever groups them can compare their settings as they stand."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from seqarena.core.train_config import RUNTIME_FIELDS
from seqarena.runs.record import RunRecord
from seqarena.runs.spec import Spec

_Owner = tuple[str, str, str]


def aligned(records: Sequence[RunRecord]) -> list[RunRecord]:
    """Each gains the fields that the others know, at their neutral values, and equal runs agree in what is inactive."""
    return list(map(_Vocabulary(records).reworded, records))


class _Vocabulary:
    def __init__(self, records: Sequence[RunRecord]) -> None:
        self._neutral: dict[_Owner, dict[str, Any]] = defaultdict(dict)
        self._distinct: dict[str, list[Spec]] = defaultdict(list)
        for record in records:
            self._learn(record.spec, "protocol", record.scoring.protocol)
            for spec in filter(None, (record.spec, record.trained_as)):
                for section, values in spec.sections.items():
                    self._learn(spec, section, values)

    def _learn(self, spec: Spec, section: str, values: dict[str, Any]) -> None:
        prefix = "task" if section == "protocol" else section
        self._neutral[_owner(spec, section)] |= {k: v for k, v in values.items() if f"{prefix}.{k}" in spec.neutral}

    def reworded(self, record: RunRecord) -> RunRecord:
        spec, trained_as = self._completed(record.spec), record.trained_as and self._completed(record.trained_as)
        later = {k: v for k, v in self._neutral[_owner(spec, "protocol")].items() if k not in record.spec.task.settings}
        scoring = record.scoring.updated(protocol=_filled(record.scoring.protocol, later))
        return record.updated(spec=spec, trained_as=trained_as, scoring=scoring)

    def _completed(self, spec: Spec) -> Spec:
        sections = self._first_alike(spec).sections.items()
        task, model, train = (_filled(values, self._neutral[_owner(spec, name)]) for name, values in sections)
        spec = spec.updated(task=spec.task.updated(settings=task))
        if not spec.train:  # of predictions that were made elsewhere, nothing else is known
            return spec
        runtime = {name: value for name, value in spec.train.items() if name in RUNTIME_FIELDS}
        return spec.updated(model=spec.model.updated(settings=model), train=train | runtime)

    def _first_alike(self, spec: Spec) -> Spec:
        data = {split: each.model_dump() for split, each in spec.data.items() if split != "test"}
        known = self._distinct[json.dumps([_owner(spec, "task"), _owner(spec, "model"), data], sort_keys=True)]
        if (found := next((other for other in known if not other.differences(spec)), None)) is None:
            known.append(spec)
        return found or spec


def _owner(spec: Spec, section: str) -> _Owner:
    """Whose fields a section holds. Those of training depend on the task."""
    part = spec.model if section == "model" else spec.task
    return section, part.name, part.version


def _filled(values: dict[str, Any], neutral: dict[str, Any]) -> dict[str, Any]:
    return values | {name: value for name, value in neutral.items() if name not in values}
