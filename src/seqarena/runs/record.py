"""The run record: everything known about one run, and the only input of a report."""

import json
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import AwareDatetime, SerializerFunctionWrapHandler, model_serializer

from seqarena.core.neutral import at_neutral, stored_only
from seqarena.core.provenance import Provenance
from seqarena.core.registry import MODELS, full_name
from seqarena.core.train_config import RUNTIME_FIELDS
from seqarena.runs.result import RecordPart, Result, Validation
from seqarena.utils.hashing import fingerprint

if TYPE_CHECKING:
    from seqarena.core.task import Task

FORMAT_VERSION = 3

Form = Literal["layers", "networks"]
Status = Literal["running", "interrupted", "paused", "done", "diverged", "out_of_memory", "failed"]
# The same command would end the same way again. The other outcomes may depend on the machine, so they are retried.
FINAL: tuple[Status, ...] = ("done", "diverged")


class Component(RecordPart):
    name: str
    version: str
    settings: dict[str, Any]
    """Plain values, so that a record opens whatever fields a later release has."""


class Spec(RecordPart):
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
    started_from: str | None = None
    """A hash of the weights of the run that training went on from."""
    revision: int = 1
    """Tells apart the runs of one output folder that would have the same id: those of other code, above all."""
    neutral: list[str] = []
    """The fields, by their dotted names, that have the value at which they change nothing."""
    inactive: list[str] = []
    """Those that the others switch off."""

    @classmethod
    def on(cls, task: "Task[Any]", name: str, version: str, splits: Sequence[str], **fields: Any) -> "Spec":
        """With all that the task decides. `fields` are the rest, and may name more that is neutral or inactive."""
        settings, kind = task.settings, type(task.settings)
        marks = {"neutral": at_neutral(settings), "inactive": [*task.inactive(), *stored_only(kind)]}
        fields |= {mark: [*(f"task.{own}" for own in names), *fields.get(mark, ())] for mark, names in marks.items()}
        own = Component(name=name, version=version, settings=settings.model_dump(mode="json"))
        return cls(task=own, data={split: task.provenance(split) for split in splits}, **fields)

    @property
    def sections(self) -> dict[str, dict[str, Any]]:
        return {"task": self.task.settings, "model": self.model.settings, "train": self.train}

    @property
    def settings(self) -> dict[str, Any]:
        """By their dotted names, less those that only say how work is done or saved."""
        sections = self.sections | {"train": {k: v for k, v in self.train.items() if k not in RUNTIME_FIELDS}}
        return {f"{section}.{name}": value for section, values in sections.items() for name, value in values.items()}

    @property
    def frame(self) -> str:
        """All that must be the same besides the settings."""
        apart: dict[str, Any] = dict.fromkeys(("train", "revision", "neutral", "inactive"), True)
        return json.dumps(
            self.model_dump(exclude=apart | {"task": {"settings"}, "model": {"settings"}}), sort_keys=True
        )

    @property
    def id(self) -> str:
        """It outlasts a new field, but also a changed default. So it finds a run, and only `same_as` proves it."""
        idle = {*self.neutral, *self.inactive}
        counted = json.dumps({name: value for name, value in self.settings.items() if name not in idle}, sort_keys=True)
        return fingerprint(self.frame, counted)[:12] + f"r{self.revision}" * (self.revision > 1)

    def differences(self, other: "Spec") -> list[str]:
        """The fields that would make for other results. One that a spec lacks counts as having its neutral value."""
        own, others = self.settings, other.settings
        idle = set(self.inactive) & set(other.inactive)
        idle |= {*self.neutral, *self.inactive} - others.keys() | {*other.neutral, *other.inactive} - own.keys()
        equal = {name for name in own.keys() & others.keys() if repr(own[name]) == repr(others[name])}  # 1 is not True
        return sorted((own.keys() | others.keys()) - equal - idle)

    def same_as(self, other: "Spec") -> bool:
        return self.frame == other.frame and not self.differences(other)

    def trains_like(self, other: "Spec") -> bool:
        def training(spec: Spec) -> Spec:
            data = {split: found for split, found in spec.data.items() if split != "test"}
            return spec.updated(data=data, split="valid", limit=None)

        return training(self).same_as(training(other))


class Fingerprint(RecordPart):
    """What a model computed from fixed inputs. Machines round differently, so it is compared and never hashed."""

    values: list[float]
    """Empty if the model failed."""
    tolerance: float

    def matches(self, other: "Fingerprint") -> bool:
        limit = min(self.tolerance, other.tolerance)
        pairs = zip(self.values, other.values, strict=True)
        return len(self.values) == len(other.values) and all(math.isclose(a, b, abs_tol=limit) for a, b in pairs)


class Code(RecordPart):
    """What a model's code consisted of, and what it did with the run's settings."""

    files: dict[str, str] = {}
    """The digests of a user's layer's own modules and files of settings."""
    packages: dict[str, str] = {}
    """The versions of the installed packages that those import."""
    untrained: Fingerprint
    trained: Fingerprint | None = None
    """After a few steps of training."""
    at_lengths: dict[str, Fingerprint] = {}
    """At the lengths of the task, such as "200", or "96x32" for 32 pieces with a carried state. From format 3 on."""
    needs_all_lengths: bool = False
    """For a user's layer, which has no version number to announce a change at a length that a record lacks."""
    unknown: str | None = None
    """Where a probe failed: a random name, which only the runs of one command share."""

    def changed_files(self, files: dict[str, str]) -> list[str]:
        """A file that only one side has used proves nothing: the other may have had its content in memory."""
        return sorted(name for name, digest in files.items() if self.files.get(name, digest) != digest)

    def same_source(self, other: "Code") -> bool:
        upgraded = any(self.packages.get(name, version) != version for name, version in other.packages.items())
        return not upgraded and not self.changed_files(other.files)

    def behaves_like(self, other: "Code") -> bool:
        """For two models of the same settings, as far as both could be probed."""
        pairs = [(self.untrained, other.untrained), (self.trained, other.trained)]
        pairs += [(each, other.at_lengths.get(span)) for span, each in self.at_lengths.items()]
        return all(a.matches(b) for a, b in pairs if a and b and a.values and b.values)

    def agrees_with(self, other: "Code") -> bool:
        """Whether nothing tells them apart."""
        return self.same_source(other) and self.behaves_like(other)

    def matches(self, other: "Code") -> bool:
        """Whether, beyond that, enough is known of both for a run of one to stand for a run of the other."""
        sides = ((self, other), (other, self))
        covered = all(a.at_lengths.keys() <= b.at_lengths.keys() for a, b in sides if a.needs_all_lengths)
        as_known = self.unknown == other.unknown and bool(self.untrained.values) == bool(other.untrained.values)
        return covered and as_known and self.agrees_with(other)


class Scoring(RecordPart):
    metric: str
    higher_is_better: bool
    baseline: str
    protocol: dict[str, Any]
    context: dict[str, Any]
    max_length: int
    training_range: dict[str, int]
    selection: str
    reach: int | None = None
    """How many positions a model must see to find the answer; None where more merely helps."""

    @classmethod
    def of(cls, task: "Task[Any]", **fields: Any) -> "Scoring":
        """`fields` are those that depend on the model too."""
        metric, baseline = task.metrics[0], task.baseline_to_beat
        ranking = {"metric": metric.name, "higher_is_better": metric.higher_is_better}
        return cls(baseline=baseline, protocol=task.protocol(), reach=task.reach, **ranking | fields)


class Trace(RecordPart):
    """A few channels of a model's state over its steps, on one test example."""

    channels: list[int]
    shape: tuple[int, int, int]
    """Channels, steps, positions."""
    values: str
    """Base64 of signed bytes, in which ±127 stands for ±1."""


class Cost(RecordPart):
    steps: int | None = None
    """Those taken. Under a budget in seconds, the recipe does not say."""
    train_targets: int = 0
    """How many targets training has scored: a budget that batch sizes and strides cannot disguise."""
    train_seconds: float = 0.0
    """In training steps alone, over all resumptions."""
    eval_seconds: float = 0.0
    process_peak_bytes: int | None = None
    """The process's highest memory use so far, so it includes earlier runs of the same command."""


class Trial(RecordPart):
    values: dict[str, Any]
    score: float | None
    """The first metric on validation; None if the trial diverged or failed."""
    run: str
    share: float = 1.0
    """Of a full run, after which `score` was read. Less than 1 for a rate that was dropped early."""
    diverged: bool = False
    failure: str = ""
    """Why it has no score, if it did not diverge. Before format 3, only the trial's own record said either."""

    @property
    def failed(self) -> bool:
        """Unlike divergence, this is no evidence about its values."""
        return self.score is None and not self.diverged

    @property
    def name(self) -> str:
        values = (
            f"{name}={value:g}" if type(value) is float else f"{name}={value}" for name, value in self.values.items()
        )
        return f"the trial with {', '.join(values)}"


class Tuning(RecordPart):
    """The search that chose a run's settings."""

    space: dict[str, str]
    """Each field's range, in words."""
    trials: list[Trial]
    best: int | None
    """An index into `trials`. None if nothing was chosen."""
    kind: Literal["rate", "wide"] = "wide"
    """The default search of the learning rate, whose number of trials depends on the scores, or that of --trials."""

    @property
    def chosen(self) -> Trial | None:
        """Before format 3, `best` named a trial even where none had a score."""
        return None if self.best is None or self.trials[self.best].score is None else self.trials[self.best]

    @property
    def failure(self) -> str | None:
        """What spoilt it: a trial that failed might have been the best."""
        trial = next((trial for trial in self.trials if trial.failed), None)
        return f"{trial.name} {trial.failure or 'diverged or failed, and its record is missing'}" if trial else None


class SweepPoint(RecordPart):
    field: str
    """`params`, or a dotted name such as `task.length`."""
    value: float | str
    others: tuple["SweepPoint", ...] = ()
    """In a grid, where it lies along the further fields."""

    @property
    def axes(self) -> tuple["SweepPoint", ...]:
        """One point for each field."""
        return SweepPoint(field=self.field, value=self.value), *self.others

    @model_serializer(mode="wrap")
    def _others_only_in_a_grid(self, dump: SerializerFunctionWrapHandler) -> Any:
        """A table's id, and so the names of its files, depend on this."""
        return {k: list(v) if k == "others" else v for k, v in dump(self).items() if k != "others" or self.others}

    def __str__(self) -> str:
        values = ((at.field, at.value if isinstance(at.value, str) else f"{at.value:.10g}") for at in self.axes)
        return ", ".join(f"{field}={value}" for field, value in values)


class Setup(RecordPart):
    """How a command came to ask for a run. It is no part of the run's identity."""

    command: str | None = None
    """Repeats it, quoted for a POSIX shell; None if it was given Python objects."""
    placement: list[tuple[str, str]] = []
    """The flags that `command` leaves out, since they belong to a machine: --device, --data-dir and the like."""
    tuning: Tuning | None = None
    is_trial: bool = False
    """Trials are never results, and reports leave them out."""
    budget_seconds: float | None = None
    budget_flops: float | None = None
    sweep: SweepPoint | None = None
    form: Form | None = None
    """What the command compared. Among `networks`, a model that exists only as a layer still stands in the stack."""
    asked: dict[str, Any] = {}
    """What the user chose for this entrant: fields by their dotted names, and params, form, trials, seconds, flops."""

    @property
    def failed_search(self) -> str | None:
        return self.tuning.failure if self.tuning else None


class Influence(RecordPart):
    """How much the input at each distance before a target moves that target's output."""

    distances: list[int]
    shares: list[float]
    """Of the largest."""
    examples: int


class RunRecord(RecordPart):
    format_version: int = FORMAT_VERSION
    id: str
    """Names its folder. It is `spec.id`, except that a stored run keeps the one that it had."""
    status: Status
    message: str = ""
    """Why the run did not finish."""
    hung: bool = False
    """Whether it failed because nothing advanced within the timeout."""
    label: str
    preset: str
    beyond_preset: list[str] = []
    """Fields of which the preset says nothing, and which were moved from their defaults."""
    spec: Spec
    trained_as: Spec | None = None
    """For an evaluation, the spec of the run whose weights were scored."""
    code: Code | None = None
    """None in records of format 1, and for predictions that were made elsewhere."""
    asked_at: AwareDatetime | None = None
    """When a command last chose this version of the code. For an evaluation, that of its run."""
    model_reference: str | None
    task_reference: str | None = None
    """Where a user's own task or data lies."""
    pretrained: str | None = None
    """The hub model or the run that the weights started from."""
    external: bool = False
    """Whether it scores predictions that were made elsewhere, of whose model and training nothing is known."""
    setup: Setup = Setup()
    other_setups: list[Setup] = []
    """For the other tables that hold this run: at other points of sweeps, or outside any."""
    parameters: int
    embedding_parameters: int | None = None
    receptive_field: int | None
    state_bytes: int | None = None
    """On a task of recall: of all that `step` keeps after one example of the split. None without a sound `step`."""
    stack: dict[str, Any] | None = None
    """What stands around a layer; None for a network of its own."""
    declared: dict[str, Any] = {}
    """The settings, by their dotted names, that the method needs in order to be itself."""
    one_way: bool = False
    """Whether it only looks back on a task that reads both ways."""
    warnings: list[str]
    scoring: Scoring
    history: list[Validation] = []
    selected_step: int | None = None
    results: dict[str, Result] = {}
    failed_sets: dict[str, str] = {}
    """Further sets that could not be scored, each with the cause."""
    trace: Trace | None = None
    influence: Influence | None = None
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

    @property
    def form(self) -> Form:
        return self.setup.form or ("networks" if self.stack is None else "layers")

    @property
    def width(self) -> int | None:
        return self.spec.model.settings.get("width")

    @property
    def layers(self) -> int | None:
        """The depth, in the stack's blocks or in the network's own unit."""
        settings = self.spec.model.settings
        if self.stack is not None:
            return int(self.stack["blocks"])
        if not self.is_built_in and settings.get("blocks") == 0:
            return None
        return settings.get("layers") or settings.get("levels") or sum(settings.get("depths") or ()) or None

    @property
    def steps(self) -> int | None:
        return self.training.train.get("steps") if self.cost.steps is None else self.cost.steps

    @property
    def is_built_in(self) -> bool:
        """A user's layer may share the name of a built-in model, but never its reference."""
        name = self.spec.model.name
        return name in MODELS and self.model_reference in (name, full_name(name)) and not self.external

    @property
    def is_shipped(self) -> bool:
        """Whether it is one of the arena's stored baselines, which come without times and weights."""
        return bool(self.history and self.cost.steps) and not self.cost.train_seconds

    @property
    def in_each_table(self) -> list["RunRecord"]:
        return [self, *(self.updated(setup=setup) for setup in self.other_setups)]

    def paused_after(self, share: float) -> bool:
        """Whether a trial that was to pause after this share of its budget has been validated there."""
        return share < 1 and any((entry.progress or 0) >= share for entry in self.history)

    def same_code(self, other: "RunRecord") -> bool:
        """For two runs of the same settings. Of a record without `code`, only the model's version is known."""
        return self.code is None or other.code is None or self.code.matches(other.code)

    def same_run(self, other: "RunRecord") -> bool:
        """Whether either may stand for the other."""
        return self.spec.same_as(other.spec) and self.same_code(other)

    def at_revision(self, revision: int) -> "RunRecord":
        spec = self.spec.updated(revision=revision)
        return self.updated(spec=spec, id=spec.id)
