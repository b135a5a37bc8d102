"""A label or a number for each of a user's texts, or pairs of texts."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from jaxtyping import Int64
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.hashing import fingerprint
from seqarena.core.provenance import Provenance
from seqarena.core.settings import ADDED, Settings
from seqarena.core.signature import Classes, Vectors
from seqarena.datasets.glue import Texts
from seqarena.metrics.scaled import unscaled
from seqarena.tasks.indexed import Indices
from seqarena.tasks.own.base import FromDataset
from seqarena.tasks.own.examples import LabelledTexts
from seqarena.tasks.own.fields import TextColumnFields
from seqarena.tasks.own.goals import Goal, goal_for
from seqarena.tasks.texts import TextFields, TextTask


class OwnTextFields(TextFields, TextColumnFields):
    standardise: Annotated[bool, ADDED] = True
    """For regression: models answer in deviations from the training mean; false for the targets' own units."""


class OwnTexts(FromDataset[OwnTextFields], TextTask[OwnTextFields]):
    Fields: ClassVar[type[Settings]] = OwnTextFields
    hashed = "texts"

    @cached_property
    def data(self) -> LabelledTexts:
        return self.table()

    @cached_property
    def goal(self) -> Goal:
        training = self.data.targets[self.data.splits.members("train")]
        units = {} if self.settings.standardise else unscaled(training[0].size)
        return goal_for(self.data.classes, training, {**units, **(self.resources.fitted or {})})

    @property
    def targets(self) -> Classes | Vectors:
        return self.goal.kind

    @property
    def sides(self) -> int:
        return len(self.data.rows[0])

    def open(self, name: str) -> Texts:
        members = self.data.splits.members(name)
        rows, targets = [self.data.rows[index] for index in members.tolist()], self.data.targets[members]
        content = fingerprint("\n".join("\t".join(row) for row in rows), targets, *self.data.classes)
        return Texts(rows, targets, Provenance(origin="own", fingerprint=content))

    def batch(self, split: str, indices: Indices) -> Batch:
        return self.goal.complete(super().batch(split, indices))

    def hashes(self, split: str) -> Int64[ndarray, " example"]:
        return np.array([hash(tuple(map(str.casefold, row))) for row in self.texts(split).rows])

    def warnings(self, split: str) -> list[str]:
        return [
            *self.data.cautions,
            *self.duplicates(split),
            *self.goal.warnings(self.texts(split).targets, split),
            *super().warnings(split),
        ]

    def inactive(self) -> dict[str, str]:
        free = not self.data.classes and "targets" not in (self.resources.fitted or {})
        return super().inactive() | ({} if free else {"standardise": "regression, and weights that bring no units"})

    def training_only(self, split: str) -> Sequence[str]:
        """A hub model that is scored as it is has seen no split, so the table may be read in any way."""
        as_it_is = not (self.settings.standardise or self.resources.fitted)
        return () if as_it_is else (*super().training_only(split), "standardise")

    def fitted(self) -> dict[str, Any]:
        return super().fitted() | self.goal.fitted()
