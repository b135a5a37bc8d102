"""Long Range Arena's ListOps (Tay et al., 2021)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from seqarena.core.batch import Batch
from seqarena.core.config import Fraction
from seqarena.core.prompting import Answerable, Prompt
from seqarena.core.task import BatchRequest
from seqarena.papers.sgconv.common.classification import SourceConfig, TokenClassification, TwoSources
from seqarena.papers.sgconv.common.examples import ExampleSource
from seqarena.papers.sgconv.lra.generators.listops import GeneratedListOps
from seqarena.papers.sgconv.lra.readers.listops import SYMBOLS, encode, evaluate, load_listops, subexpressions
from seqarena.tasks.buckets import padded_length

_OFFICIAL_LENGTH = 2048
_FIRST_LENGTH = 16


class ListOpsConfig(SourceConfig):
    # From 16 symbols on there are so many expressions that the splits share none.
    shortest: int = Field(500, ge=16, le=2000)
    """A generated expression has more symbols than this."""
    longest: int = Field(2000, le=8000)
    """A generated expression has fewer symbols than this."""
    subexpressions: Fraction = 0.0
    """The first share of the budget trains on lists within the examples, which grow from 16 symbols to the whole."""

    for_both = ("subexpressions",)

    @model_validator(mode="after")
    def _wide_enough(self) -> Self:
        if self.longest < 2 * self.shortest:
            raise ValueError("task.longest must be at least twice task.shortest, or nearly every tree is dropped")
        return self


class ListOps(TwoSources[ListOpsConfig], TokenClassification[ListOpsConfig], Answerable):
    """The value of a nested expression of MIN, MAX, MED (the median, rounded down) and SM (the sum modulo 10)."""

    config_class = ListOpsConfig
    classes = SYMBOLS[:10]
    vocabulary_size = len(SYMBOLS)
    unit = "symbols"
    aids = ("subexpressions",)
    baseline = "always answer 0, which with 9 is the commonest value"
    input_form = 'an expression of digits, [MIN, [MAX, [MED, [SM and ], as in "[MAX 1 [MIN 5 2 ] 7 ]"'

    @property
    def max_length(self) -> int:
        return _OFFICIAL_LENGTH if self.settings.source == "official" else padded_length(self.settings.longest)

    def read(self, split: str) -> ExampleSource:
        return load_listops(self.store, "val" if split == "valid" else split)

    def generate(self, split: str, size: int) -> ExampleSource:
        return GeneratedListOps(split, size, self.settings.shortest, self.settings.longest)

    @property
    def eases_in(self) -> bool:
        return self.settings.subexpressions > 0

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        if request.progress >= self.settings.subexpressions:
            return super().train_batches(request)
        rows, _ = self.examples("train").take(self.train_indices(request))
        growth = (self.max_length / _FIRST_LENGTH) ** (request.progress / self.settings.subexpressions)
        longest = padded_length(int(_FIRST_LENGTH * growth))
        parts = [part for row in rows for part in subexpressions(row, longest // 2, longest)] or rows
        return [self.padded(parts, np.array([evaluate(part.tobytes()) for part in parts], np.int64))]

    def prompt(self, text: str) -> Prompt:
        try:
            ids = encode(text.upper().replace(",", " "))
            value = evaluate(ids)
        except ValueError:
            raise self.unreadable(text) from None
        return self.prompt_of(ids, str(value))
