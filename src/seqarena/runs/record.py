"""The run record: everything known about one run, and the only input of a report."""

import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from seqarena.core.hashing import fingerprint
from seqarena.core.provenance import Provenance
from seqarena.core.recipe import RUNTIME_FIELDS

FORMAT_VERSION = 1

Status = Literal["running", "interrupted", "done", "diverged", "out_of_memory", "failed"]
# The same command would end the same way again. The other outcomes may depend on the machine, so they are retried.
FINAL: tuple[Status, ...] = ("done", "diverged")


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())


class Component(Part):
    name: str
    version: str
    settings: dict[str, Any]
    """Plain values, so that a record opens whatever fields a later release has."""


class Spec(Part):
    """What decides a run's results."""

    task: Component
    model: Component
    train: dict[str, Any]
    seed: int
    data: dict[str, Provenance]
    split: str
    limit: int | None
    weights_from: str | None = None
    """For an evaluation, the id of the run whose weights were scored."""
    weights_hash: str | None = None
    """Theirs, since a run that is trained again on another machine keeps its id."""

    @property
    def id(self) -> str:
        content = self.model_dump(mode="json", exclude={"train": RUNTIME_FIELDS})
        return fingerprint(json.dumps(content, sort_keys=True))[:12]

    def trains_like(self, other: "Spec") -> bool:
        def training(spec: Spec) -> str:
            data = {split: found for split, found in spec.data.items() if split != "test"}
            return spec.model_copy(update={"data": data, "split": "valid", "limit": None}).id

        return training(self) == training(other)


class Result(Part):
    count: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    """Wilson's 95% intervals, for shares of whole examples."""
    loss: float
    baseline: dict[str, float]
    """The trivial baseline's metrics on the same targets."""
    at_chance: bool
    partial: bool
    """Whether a limit left some of the split out."""


class Validation(Part):
    step: int
    train_loss: float | None
    """The mean since the validation before."""
    result: Result
    stage: int | None = None
    """How far the curriculum had come."""


class Scoring(Part):
    metric: str
    higher_is_better: bool
    baseline: str
    protocol: dict[str, Any]
    context: dict[str, Any]
    max_length: int
    training_range: dict[str, int]
    selection: str


class Trace(Part):
    """A few channels of a model's state over its steps, on one test example."""

    channels: list[int]
    shape: tuple[int, int, int]
    """Channels, steps, positions."""
    values: str
    """Base64 of signed bytes, in which ±127 stands for ±1."""


class Cost(Part):
    train_targets: int = 0
    """How many targets training has scored: a budget that batch sizes and strides cannot disguise."""
    train_seconds: float = 0.0
    """In training steps alone, over all resumptions."""
    eval_seconds: float = 0.0
    process_peak_bytes: int | None = None
    """The process's highest memory use so far, so it includes earlier runs of the same command."""


class RunRecord(Part):
    format_version: int = FORMAT_VERSION
    id: str
    status: Status
    message: str = ""
    """Why the run did not finish."""
    label: str
    preset: str
    spec: Spec
    trained_as: Spec | None = None
    """For an evaluation, the spec of the run whose weights were scored."""
    model_reference: str | None
    parameters: int
    receptive_field: int | None
    warnings: list[str]
    scoring: Scoring
    history: list[Validation] = []
    selected_step: int | None = None
    results: dict[str, Result] = {}
    trace: Trace | None = None
    cost: Cost = Cost()
    environment: dict[str, str]

    @property
    def result(self) -> Result | None:
        """On the split that was asked for."""
        return self.results.get(self.spec.split)

    @property
    def training(self) -> Spec:
        """How the weights came about."""
        return self.trained_as or self.spec

    def updated(self, **changes: Any) -> "RunRecord":
        return self.model_copy(update=changes)
