"""How text becomes ids: by the training split's vocabulary, or by a pretrained model's tokeniser."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float64, Int, Int64, Shaped
from numpy import ndarray

from seqarena.core.provenance import Provenance
from seqarena.core.task import Tokenizer
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpora import CorpusText, TokenIds, load_text, load_tokens
from seqarena.datasets.text.vocabulary import END_OF_LINE, Unit, Vocabulary

Ids = Int64[ndarray, " token"]
Facts = dict[str, Shaped[ndarray, " token"]]


@dataclass(frozen=True)
class Stream:
    ids: Int[ndarray, " target"]
    provenance: Provenance
    facts: Callable[[Int64[ndarray, " place"]], Facts]
    """The words, characters and bytes that the targets at some places stand for."""
    replaced: int = 0


class Lexicon(ABC):
    size: int
    start: int
    """The unscored symbol that leads a split."""
    unknown: int | None = None
    description: str

    @abstractmethod
    def stream(self, store: DataStore, corpus: str, split: str) -> Stream: ...

    @abstractmethod
    def encode(self, text: str) -> Ids:
        """As the model would meet `text` at the start of a passage."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    @abstractmethod
    def baseline_scores(self, targets: Ids) -> tuple[Float64[ndarray, " token"], Ids]:
        """The trivial baseline's losses and answers."""


def _sizes(text: str, ends: Int64[ndarray, " token"], unit: Unit) -> Facts:
    """Share `text` out between tokens that end at `ends`. A line end counts as a word, as `<eos>` does."""
    codes = np.frombuffer(text.encode("utf-32-le"), dtype="<u4")
    # Word corpora put a space before each word and each line end; character corpora only between words.
    words = (codes == ord(" ")) + 2 * ((codes == ord("\n")) & (unit == "character"))
    amounts = {"words": words, "bytes": 1 + np.searchsorted([0x80, 0x800, 0x10000], codes, side="right")}
    bounds = np.concatenate([[0], np.maximum.accumulate(ends[:-1]), [len(text)]])
    totals = {name: np.concatenate([[0], np.cumsum(each)]) for name, each in amounts.items()}
    return {"characters": np.diff(bounds)} | {name: np.diff(total[bounds]) for name, total in totals.items()}


class TrainingLexicon(Lexicon):
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.size, self.start, self.unknown = len(vocabulary), vocabulary.start, vocabulary.unknown
        self.description = f"{self.size:,} {vocabulary.unit}s [{vocabulary.fingerprint[:6]}]"

    def _spell(self, token: str) -> str:
        return token if self.vocabulary.unit == "character" else " \n" if token == END_OF_LINE else f" {token}"

    @cached_property
    def _token_sizes(self) -> Facts:
        spellings = [self._spell(token) for token in self.vocabulary.tokens]
        return _sizes("".join(spellings), np.cumsum([len(s) for s in spellings]), self.vocabulary.unit)

    @cached_property
    def _surprise(self) -> Float64[ndarray, " size"]:
        counts = np.maximum(self.vocabulary.counts, 1)  # a symbol that training lacks must not cost infinity
        return -np.log(counts / counts.sum())

    def stream(self, store: DataStore, corpus: str, split: str) -> Stream:
        return self.stream_of(load_tokens(store, corpus, split, self.vocabulary))

    def stream_of(self, tokens: TokenIds) -> Stream:
        def facts(places: Int64[ndarray, " place"]) -> Facts:
            # A replaced word's letters were never predicted, so figures per character or byte are withheld.
            ids = tokens.ids[places]
            return {k: v[ids] * (k == "words" or not tokens.replaced) for k, v in self._token_sizes.items()}

        return Stream(tokens.ids, tokens.provenance, facts, tokens.replaced)

    def encode(self, text: str) -> Ids:
        symbols = text if self.vocabulary.unit == "character" else text.replace("\n", f" {END_OF_LINE} ").split()
        return np.concatenate([[self.start], self.vocabulary.encode(symbols)])

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self._spell(self.vocabulary.tokens[index]) for index in ids)

    def baseline_scores(self, targets: Ids) -> tuple[Float64[ndarray, " token"], Ids]:
        return self._surprise[targets], np.zeros_like(targets)


class PretrainedLexicon(Lexicon):
    description = "the model's own"

    def __init__(self, tokenizer: Tokenizer, unit: Unit) -> None:
        self.tokenizer = tokenizer
        self.unit = unit
        self.size, self.start = tokenizer.size, tokenizer.start

    def stream(self, store: DataStore, corpus: str, split: str) -> Stream:
        return self.stream_of(load_text(store, corpus, split))

    def stream_of(self, source: CorpusText) -> Stream:
        ids, ends = self.tokenizer.encode(source.text)
        sizes = _sizes(source.text, ends, self.unit)
        return Stream(ids, source.provenance, lambda places: {name: each[places] for name, each in sizes.items()})

    def encode(self, text: str) -> Ids:
        return np.concatenate([np.array(self.tokenizer.prefix, dtype=np.int64), self.tokenizer.encode(text)[0]])

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids)

    def baseline_scores(self, targets: Ids) -> tuple[Float64[ndarray, " token"], Ids]:
        return np.full(len(targets), math.log(self.size)), np.full_like(targets, -1)
