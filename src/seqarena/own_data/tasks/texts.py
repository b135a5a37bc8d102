"""A label or a number for each of a user's texts, or pairs of texts."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

from seqarena.core.batch import Batch
from seqarena.core.config import Config
from seqarena.core.signature import Classes, Vectors
from seqarena.core.task import PairTokenizer
from seqarena.metrics.regression import unscaled
from seqarena.own_data.config import BaselineConfig, TextColumnConfig
from seqarena.own_data.examples.dataset import LabelledTexts
from seqarena.own_data.tasks.base import FromDataset
from seqarena.own_data.tasks.baselines import linear
from seqarena.own_data.tasks.target_types import TargetType, target_type_for
from seqarena.tasks.base import Indices
from seqarena.tasks.text.base import TextConfig, Texts, TextTask
from seqarena.tasks.text.wordpiece import Characters, WordPieces
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

_TRIED = 100  # texts


class OwnTextConfig(BaselineConfig, TextConfig, TextColumnConfig):
    standardise: bool = True
    """For regression: models answer in deviations from the training mean; false for the targets' own units."""


class OwnTexts(FromDataset[OwnTextConfig], TextTask[OwnTextConfig]):
    config_class: ClassVar[type[Config]] = OwnTextConfig
    counted = "texts"
    data: LabelledTexts

    @cached_property
    def target_type(self) -> TargetType:
        training = self.targets_in("train")
        units = {} if self.settings.standardise else unscaled(training[0].size)
        return target_type_for(self.data.classes, training, {**units, **(self.resources.fitted or {})})

    @property
    def targets(self) -> Classes | Vectors:
        return self.target_type.kind

    @property
    def sides(self) -> int:
        return len(self.data.rows[0])

    def open(self, name: str) -> Texts:
        data, members, whole = self.data, self.splits.members(name), self.splits.whole(name)
        lines = "\n".join("\t".join(data.rows[index]) for index in whole.tolist())
        content = fingerprint(lines, data.targets[whole], *data.classes, *["by character"] * data.by_character)
        rows = [data.rows[index] for index in members.tolist()]
        return Texts(rows, data.targets[members], self.splits.provenance(name, content))

    @cached_property
    def length(self) -> int:
        if not isinstance(self.tokenizer, Characters):
            return self.settings.length
        return min(self.settings.length, max(sum(map(len, row)) for row in self.data.rows) + 3 * (self.sides - 1))

    def rough_length(self, text: str) -> int:
        return len(text) if self.data.by_character else super().rough_length(text)

    def learnt_tokenizer(self) -> WordPieces:
        kind = Characters if self.data.by_character else WordPieces
        return kind.fit(self.training_words(), self.settings.vocabulary)

    @cached_property
    def tokenizer(self) -> PairTokenizer:
        """One that a model brings may never have met such symbols."""
        tokenizer = super().tokenizer
        if self.data.by_character and not isinstance(tokenizer, Characters):
            cut = tokenizer.pieces([row[0] for row in self.data.rows[:_TRIED]])
            unknown = -1 if tokenizer.unknown is None else tokenizer.unknown
            if 2 * sum(2 * list(ids).count(unknown) > len(ids) for ids in cut) > len(cut):
                raise InputError(
                    f"This model's tokeniser reads the texts of {self.path} as unknown words. Train a model from "
                    "scratch, which reads them by character, or choose one that was made for such symbols."
                )
        return tokenizer

    def batch(self, split: str, indices: Indices) -> Batch:
        return self.target_type.complete(super().batch(split, indices))

    def further_baselines(self) -> list[linear.Candidate]:
        targets = self.examples("train").targets
        return [linear.of_texts(lambda name: self.examples(name).rows, targets, self.data.by_character)]

    def warnings(self, split: str) -> list[str]:
        return super().warnings(split) + self.cut_off(split, [split])

    def inactive(self) -> dict[str, str]:
        free = not self.data.classes and "targets" not in (self.resources.fitted or {})
        inactive = super().inactive() | ({"unit": "a model from scratch"} if self.resources.pair_tokenizer else {})
        return inactive | ({} if free else {"standardise": "regression, and weights that bring no units"})

    def training_only(self, split: str) -> Sequence[str]:
        """A hub model that is scored as it is has seen no split, so the table may be read in any way."""
        as_it_is = not (self.settings.standardise or self.resources.fitted)
        return () if as_it_is else (*super().training_only(split), "standardise")
