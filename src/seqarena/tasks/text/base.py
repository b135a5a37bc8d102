"""The bases of tasks for encoders of text, which a pretrained model or an earlier run may bring its tokeniser to."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
from jaxtyping import Float, Int64, Shaped
from numpy import ndarray
from pydantic import Field

from seqarena.core.batch import Batch, pad_rows
from seqarena.core.config import Config
from seqarena.core.prompting import Answerable, Prompt
from seqarena.core.provenance import Provenance
from seqarena.core.signature import Classes, Signature, Tokens, Vectors
from seqarena.core.task import PairTokenizer
from seqarena.tasks.base import IndexedTask, Indices
from seqarena.tasks.labels import likeliest
from seqarena.tasks.stored import BucketedTask
from seqarena.tasks.text.wordpiece import WordPieces, count_words
from seqarena.utils.caching import cached_method

PAIR_MARK = "|||"


@dataclass(frozen=True)
class Texts:
    rows: Sequence[tuple[str, ...]]
    """One text each, or two."""
    targets: Shaped[ndarray, "example ..."]
    provenance: Provenance

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, indices: Sequence[int]) -> "Texts":
        return Texts([self.rows[index] for index in indices], self.targets[indices], self.provenance)


class TextConfig(Config):
    length: int = Field(128, ge=8, le=16_384)
    """The most tokens in an example, the special ones included."""
    vocabulary: int = Field(8192, ge=64, le=1_000_000)
    """The most word pieces that are learnt from the training split."""


T = TypeVar("T", bound=TextConfig)


class EncoderTask(IndexedTask[T]):
    config_class: ClassVar[type[Config]] = TextConfig
    fits = "pieces"

    @abstractmethod
    def training_words(self) -> Mapping[str, int]:
        """How often each occurs."""

    @cached_property
    def tokenizer(self) -> PairTokenizer:
        if self.resources.pair_tokenizer is not None:
            return self.resources.pair_tokenizer
        if self.resources.fitted:
            return WordPieces.from_json(self.resources.fitted.get(self.fits))
        return self.learnt_tokenizer()

    def learnt_tokenizer(self) -> WordPieces:
        return WordPieces.fit(self.training_words(), self.settings.vocabulary)

    def fitted(self) -> dict[str, Any]:
        return {self.fits: self.tokenizer.to_json()} if isinstance(self.tokenizer, WordPieces) else {}

    def inactive(self) -> dict[str, str]:
        brought = self.resources.pair_tokenizer is not None or self.resources.fitted
        return {"vocabulary": "a model that starts from scratch"} if brought else {}


class TextTask(EncoderTask[T], BucketedTask[T, Texts], Answerable):
    """One label or number for a text, or for two in one row. Texts are cut into tokens as they are needed."""

    hub_role: ClassVar[str | None] = "text-classification"
    input_form = f'a text, or for a task on pairs two of them, as in "It rains. {PAIR_MARK} The street is wet."'

    @property
    @abstractmethod
    def targets(self) -> Classes | Vectors: ...

    @property
    @abstractmethod
    def sides(self) -> int:
        """Texts in an example: 1 or 2."""

    @property
    def length(self) -> int:
        """The most tokens in an example."""
        return self.settings.length

    def rough_length(self, text: str) -> int:
        return len(text.split())

    @cached_method
    def _lengths(self, name: str) -> Int64[ndarray, " example"]:
        return np.array([sum(map(self.rough_length, row)) for row in self.examples(name).rows])

    def lengths(self, name: str, indices: Indices) -> Int64[ndarray, " batch"]:
        return self._lengths(name)[indices]

    def training_words(self) -> Mapping[str, int]:
        return count_words(text for row in self.examples("train").rows for text in row)

    @property
    def signature(self) -> Signature:
        inputs = Tokens(self.tokenizer.size)
        return Signature(inputs, self.targets, self.length, causal=False, pooled=True, segmented=True)

    def batch(self, split: str, indices: Indices) -> Batch:
        texts = self.examples(split)
        rows = self.tokenizer.rows([texts.rows[index] for index in indices.tolist()], self.length)
        (inputs, lengths), (segments, _) = (pad_rows([np.array(row[k], np.int64) for row in rows]) for k in (0, 1))
        return Batch(inputs, texts.targets[indices], lengths=lengths, segments=segments)

    def protocol(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", exclude=set(TextConfig.model_fields))

    def context(self) -> dict[str, Any]:
        return {"length": self.length, "tokeniser": self.tokenizer.description}

    def warnings(self, split: str) -> list[str]:
        return self.cut_off(split, self.eval_sets(split, None))

    def cut_off(self, split: str, sets: Sequence[str]) -> list[str]:
        rows = [row for name in sets for row in self.examples(name).rows]
        cut = sum(was_cut for _, _, was_cut in self.tokenizer.rows(rows, self.length))
        share = f"{cut:,} of the {len(rows):,} {split} examples ({cut / len(rows):.1%})"
        return [f"{share} are cut to {self.length:,} tokens"] if cut else []

    def prompt(self, text: str) -> Prompt:
        sides = [side.strip() for side in (text.split(PAIR_MARK) if self.sides == 2 else [text])]
        if len(sides) != self.sides or not all(sides):
            raise self.unreadable(text)
        ((ids, segments, cut),) = self.tokenizer.rows([sides], self.length)
        note = f"Only {self.length:,} tokens were read." if cut else ""
        return Prompt(np.array(ids, np.int64), note=note, segments=np.array(segments, np.int64))

    def reply(self, outputs: Float[ndarray, "1 size"]) -> dict[str, Any]:
        if isinstance(self.targets, Vectors):
            return {"answer": float(outputs[0, 0])}
        names = self.targets.names
        return likeliest(outputs, lambda label: names[label][0])
