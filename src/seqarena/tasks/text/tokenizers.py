"""How text becomes ids: by the training split's vocabulary, or by a tokeniser of bytes or subwords."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float64, Int, Int64
from numpy import ndarray

from seqarena.core.provenance import Provenance
from seqarena.core.registry import PRETRAINED_PREFIX
from seqarena.core.task import Tokenizer
from seqarena.datasets.text.corpora import CorpusSplit
from seqarena.datasets.text.stored_text import Piece, Text
from seqarena.datasets.text.subwords import Subwords, is_our_own, learn, learnt_size
from seqarena.datasets.text.token_cache import Tokens, stored_arrays, tokenised
from seqarena.datasets.text.tokenizer_files import open_tokenizer
from seqarena.datasets.text.vocabulary import END_OF_LINE, Unit, Vocabulary, reading_stored
from seqarena.tasks.text import spelling
from seqarena.tasks.text.text_sizes import Facts, Ids, by_document, document_sizes, joined, sizes_of
from seqarena.utils.errors import InputError

Counts = Int64[ndarray, " size"]

_MEASURED_AT_ONCE = 6_000_000  # bytes


@dataclass(frozen=True)
class Stream:
    ids: Int[ndarray, " target"]
    """Read-only, and on disk."""
    provenance: Provenance
    facts: Callable[[Int64[ndarray, " place"]], Facts]
    """The words, characters and bytes that the targets at some places stand for.

    Where the ids do not give the text back, `escape` or `spelling` holds the nats that it takes to do so.
    """
    replaced: int = 0
    """How many targets are the unknown symbol in place of something else."""
    documents: Int64[ndarray, " document"] | None = None
    """Where each ends, after its end-of-text token. None for running text."""


class Lexicon(ABC):
    size: int
    start: int
    """The unscored symbol that leads a split, and each document."""
    end: int
    """The scored symbol that follows each document."""
    counts: Counts | None
    """In the training split. A pretrained model's are not known."""
    unknown: int | None = None
    description: str
    key: object
    """Stands for its ids, in the cache."""

    @abstractmethod
    def ids_of(self, texts: Sequence[str]) -> Sequence[Int[ndarray, " _token"]]: ...

    @abstractmethod
    def facts_of(self, pieces: Sequence[Piece]) -> Facts:
        """For their tokens and the ends of their documents. They account for every byte."""

    @abstractmethod
    def encode(self, text: str) -> Ids:
        """As the model would meet `text` at the start of a passage."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    @abstractmethod
    def fitted(self) -> dict[str, Any]: ...

    def tokens(self, text: Text) -> Tokens:
        return tokenised(text, self.key, self.ids_of, self.size, self.end)

    def counted(self, training: Text) -> Self:
        self.counts = self.tokens(training).counts
        return self

    def stream(self, split: CorpusSplit) -> Stream:
        """Of one of our corpora."""
        return self.stream_of(split.text, split.provenance)

    def stream_of(self, text: Text, provenance: Provenance) -> Stream:
        """Of any text as it stands."""
        if not len((tokens := self.tokens(text)).ids):
            raise InputError(f"The tokeniser makes no token of '{next(text.strings())[:40]}…'. Choose another.")

        @cache
        def facts() -> Mapping[str, ndarray]:
            """The training split, which is by far the longest, seldom needs them."""
            return stored_arrays(text, self._key_of_facts, lambda: map(self.facts_of, text.blocks(_MEASURED_AT_ONCE)))

        documents = tokens.documents if len(tokens.documents) else None
        return Stream(tokens.ids, provenance, lambda places: {k: v[places] for k, v in facts().items()}, 0, documents)

    @property
    def _key_of_facts(self) -> object:
        return self.key

    @cached_property
    def _surprise(self) -> Float64[ndarray, " size"]:
        assert self.counts is not None
        counts = np.maximum(self.counts, 1)  # a symbol that training lacks must not cost infinity
        return -np.log(counts / counts.sum())

    def baseline_scores(self, targets: Ids) -> tuple[Float64[ndarray, " token"], Ids]:
        """The trivial baseline's losses and answers."""
        if self.counts is None:
            return np.full(len(targets), math.log(self.size)), np.full_like(targets, -1)
        return self._surprise[targets], np.full_like(targets, self.counts.argmax())


class TrainingLexicon(Lexicon):
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.key, self.counts = vocabulary, vocabulary.fingerprint, vocabulary.counts
        self.size, self.unknown = len(vocabulary), vocabulary.unknown
        self.start, self.end = vocabulary.start, vocabulary.end
        self.description = f"{self.size:,} {vocabulary.unit}s [{vocabulary.fingerprint[:6]}]"

    def fitted(self) -> dict[str, Any]:
        return {"vocabulary": self.vocabulary.to_json()}

    def _spell(self, token: str) -> str:
        return token if self.vocabulary.unit == "character" else " \n" if token == END_OF_LINE else f" {token}"

    @cached_property
    def _token_sizes(self) -> Facts:
        spellings = [self._spell(token) for token in self.vocabulary.tokens]
        return sizes_of("".join(spellings), np.cumsum([len(s) for s in spellings]), self.vocabulary.unit)

    def stream(self, split: CorpusSplit) -> Stream:
        if (unit := split.corpus.unit) != self.vocabulary.unit:
            raise InputError(
                f"{split.name} is read by {unit}, but the model reads by {self.vocabulary.unit}. Choose another task."
            )
        stream = super().stream(split)
        if unit == "character" and (stream.replaced or not split.corpus.is_spaced):
            return stream

        def facts(places: Int64[ndarray, " place"]) -> Facts:
            # A replaced word's letters were never predicted, so figures per character or byte are withheld.
            ids = stream.ids[places]
            return {k: v[ids] * (k == "words" or not stream.replaced) for k, v in self._token_sizes.items()}

        return replace(stream, facts=facts)

    def stream_of(self, text: Text, provenance: Provenance) -> Stream:
        return replace(super().stream_of(text, provenance), replaced=self.vocabulary.replaced_in(text))

    def ids_of(self, texts: Sequence[str]) -> Sequence[Ids]:
        return self.vocabulary.ids_of(texts)

    def _with_ends(self, text: str) -> tuple[Ids, Ids]:
        (ids,) = self.ids_of([text])
        return ids, spelling.word_ends(text, len(ids)) if self.vocabulary.unit == "word" else np.arange(len(ids)) + 1

    def facts_of(self, pieces: Sequence[Piece]) -> Facts:
        documents = by_document(pieces, self._with_ends)
        parts = [document_sizes(each) for each in documents]
        if self.vocabulary.unit == "word":
            for part, nats in zip(parts, spelling.of_words(documents, self.unknown), strict=True):
                part["spelling"] = nats
        else:
            for part, document in zip(parts, documents, strict=True):
                part["escape"] = spelling.BYTE * part["bytes"] * np.r_[document.ids == self.vocabulary.other, False]
        return joined(parts, pieces[-1].closes)

    def encode(self, text: str) -> Ids:
        return np.concatenate([[self.start], self.vocabulary.encode(self.vocabulary.symbols_in(text))])

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self._spell(self.vocabulary.tokens[index]) for index in ids)


class SubwordLexicon(Lexicon):
    """`unit` is that of our corpus whose way of spacing words the text has, if it has one."""

    description = "the model's own"

    def __init__(self, tokenizer: Tokenizer, unit: Unit | None, counts: Counts | None = None, name: str = "") -> None:
        self.tokenizer, self.unit, self.counts, self.name = tokenizer, unit, counts, name
        self.size, self.start, self.end = tokenizer.size, tokenizer.start, tokenizer.end
        self.key = tokenizer.fingerprint

    @classmethod
    def named(cls, name: str, training: Callable[[], Text], unit: Unit | None) -> "SubwordLexicon":
        """`name` is a value of `task.tokenizer`."""
        tokenizer = learn(training(), size) if (size := learnt_size(name)) else open_tokenizer(name)
        if not is_our_own(name):
            name = f"{name if name.startswith(PRETRAINED_PREFIX) else Path(name).name} [{tokenizer.fingerprint[:6]}]"
        return cls(tokenizer, unit, None, name)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], unit: Unit | None) -> "SubwordLexicon":
        with reading_stored(stored, "tokeniser"):
            tokenizer = Subwords.from_json(stored)
            return cls(tokenizer, unit, np.array(stored["counts"], np.int64).reshape(tokenizer.size), stored["name"])

    def fitted(self) -> dict[str, Any]:
        if self.counts is None or not isinstance(self.tokenizer, Subwords):
            return {}
        return {"tokenizer": self.tokenizer.to_json() | {"name": self.name, "counts": self.counts.tolist()}}

    def ids_of(self, texts: Sequence[str]) -> Sequence[Int[ndarray, " _token"]]:
        return self.tokenizer.ids_of(texts)

    @property
    def _key_of_facts(self) -> object:
        return self.key, self.unit

    def facts_of(self, pieces: Sequence[Piece]) -> Facts:
        documents = by_document(pieces, self.tokenizer.encode)
        corrected = zip(documents, spelling.of_corrections(documents, self.decode), strict=True)
        return joined(
            (document_sizes(each, self.unit) | {"spelling": nats} for each, nats in corrected), pieces[-1].closes
        )

    def encode(self, text: str) -> Ids:
        return np.concatenate([np.array(self.tokenizer.prefix, dtype=np.int64), self.tokenizer.encode(text)[0]])

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids)
