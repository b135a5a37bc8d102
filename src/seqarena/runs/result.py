"""What a record keeps of a score: on a set, on its parts, and at each validation."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer

from seqarena.runs.sampling import Sampling


class RecordPart(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())

    def updated(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Part(RecordPart):
    count: int
    metrics: dict[str, float]
    baseline: dict[str, float]
    chance: dict[str, float]


class Result(RecordPart):
    count: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    """Wilson's 95% intervals, for shares of whole examples."""
    loss: float
    baseline: dict[str, float]
    """The metrics of the baseline to beat, on the same targets."""
    at_chance: bool
    """Whether it is hardly better than the trivial baseline."""
    partial: bool
    """Whether a limit left some of the split out."""
    sampling: Sampling | None = None
    """None in the validation history, and in records of format 1. A further set has it for the first metric only."""
    baselines: dict[str, dict[str, float]] = {}
    """Where a task has several: all, the best on validation first. That one is `baseline`."""
    chance: dict[str, float] | None = None
    """There, the trivial one's metrics."""
    baseline_sampling: Sampling | None = None
    parts: dict[str, Part] = {}
    """Such as `series=a` or `step=12`."""

    @model_serializer(mode="wrap")
    def _without_unused(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Most tasks have none of them, and a record holds a result for every validation."""
        optional = ("baselines", "chance", "baseline_sampling", "parts")
        return {name: value for name, value in write(self).items() if value or name not in optional}


class Validation(RecordPart):
    step: int
    train_loss: float | None
    """The mean since the validation before."""
    result: Result
    stage: int | None = None
    """How far the curriculum had come."""
    progress: float | None = None
    """The share of the budget, in steps or in seconds, that was spent."""
