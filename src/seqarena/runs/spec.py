"""What decides a run's results, and so whether a stored run is the one that is asked for."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from seqarena.core.neutral import at_neutral, stored_only
from seqarena.core.provenance import Provenance
from seqarena.core.train_config import RUNTIME_FIELDS
from seqarena.runs.result import RecordPart
from seqarena.utils.hashing import fingerprint

if TYPE_CHECKING:
    from seqarena.core.task import Task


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
    borrowed: str | None = None
    """A hash of what the task's settings only name, such as a tokeniser's file."""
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
        return cls(
            task=own, data={split: task.provenance(split) for split in splits}, borrowed=task.borrowed(), **fields
        )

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
        apart |= {} if self.borrowed else {"borrowed": True}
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
