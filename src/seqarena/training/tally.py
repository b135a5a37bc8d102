"""Adds up one set's batches into a result, whether a model or a file of predictions gave them. It needs no torch."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from jaxtyping import Int64
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric
from seqarena.core.task import Task
from seqarena.metrics.accumulator import MetricAccumulator
from seqarena.metrics.jackknife import Jackknife
from seqarena.metrics.references import References, finite
from seqarena.runs.result import Result, Sampling
from seqarena.utils.errors import InputError


class Tally:
    def __init__(
        self, task: Task[Any], name: str, limit: int | None, metrics: Sequence[Metric], with_sampling: bool = True
    ) -> None:
        """`metrics` are those of the task that can be had, with its first."""
        self._task, self._count, self._partial = task, 0, limit is not None and limit < task.size(name)
        units = task.units(name, limit) if with_sampling else None
        self._metrics, self._references = MetricAccumulator(metrics), References(task, name, units)
        self._jackknife = units and Jackknife.of(metrics, name, units)

    def add(self, scored: Scored, ids: Int64[ndarray, " target"]) -> None:
        self._metrics.add(scored)
        if self._jackknife:
            self._jackknife.add(scored, ids)
        self._references.add(scored, ids)
        self._count += self._task.count(scored.batch)

    def gather(self, gather: Callable[[Any], list[Any]]) -> None:
        """Hold the totals of every process."""
        self._count = sum(gather(self._count))
        self._references.gather(gather)
        self._metrics.replace(gather(self._metrics.totals()))
        if self._jackknife:
            self._jackknife.replace(gather(self._jackknife.totals()))

    @cached_property
    def _values(self) -> dict[str, float]:
        return self._metrics.values()

    @property
    def value(self) -> float:
        """Of the first metric, once all is added."""
        if (name := self._task.metrics[0].name) not in self._values:
            raise InputError(f"{self._count:,} targets are too few to give {name}. Raise the limit.")
        return self._values[name]

    def result(self, loss: float) -> Result:
        own, baseline = (
            each and Sampling.of(each.units, each.deviations())
            for each in (self._jackknife, self._references.jackknife)
        )
        return Result(
            count=self._count,
            metrics=finite(self._values),
            intervals=self._metrics.intervals(),
            loss=loss,
            partial=self._partial,
            sampling=own,
            baseline_sampling=baseline,
            **self._references.fields(self.value),
        )
