"""A label or a number for each of a user's texts, or pairs of texts."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Int64
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.hashing import fingerprint
from seqarena.core.provenance import Provenance
from seqarena.core.settings import Settings
from seqarena.core.signature import Classes, Vectors
from seqarena.datasets.glue import Texts
from seqarena.tasks.indexed import Indices
from seqarena.tasks.own.base import FromDataset
from seqarena.tasks.own.examples import LabelledTexts
from seqarena.tasks.own.fields import TextColumnFields
from seqarena.tasks.own.goals import Goal, goal_for
from seqarena.tasks.texts import TextFields, TextTask


class OwnTextFields(TextFields, TextColumnFields):
    pass


class OwnTexts(FromDataset[OwnTextFields], TextTask[OwnTextFields]):
    Fields: ClassVar[type[Settings]] = OwnTextFields
    hashed = "texts"

    @cached_property
    def data(self) -> LabelledTexts:
        return self.table()

    @cached_property
    def goal(self) -> Goal:
        return goal_for(self.data.classes, self.data.targets[self.data.splits.members("train")], self.resources.fitted)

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

    def fitted(self) -> dict[str, Any]:
        return super().fitted() | self.goal.fitted()
