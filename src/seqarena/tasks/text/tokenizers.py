"""How text becomes ids: by the training split's vocabulary, or by a tokeniser of bytes or subwords."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float64, Int, Int64, Shaped
from numpy import ndarray

from seqarena.core.provenance import Provenance
from seqarena.core.task import Tokenizer
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.characters import Codes, are_blank, code_points, utf8_sizes
from seqarena.datasets.text.corpora import CorpusSplit, CorpusText, load_tokens
from seqarena.datasets.text.stored_text import Piece, Text, joined
from seqarena.datasets.text.subwords import Subwords, learn, learnt_size, open_tokenizer
from seqarena.datasets.text.token_cache import Tokens, stored_arrays, tokenised
from seqarena.datasets.text.vocabulary import END_OF_LINE, OTHER_CHARACTER, UNKNOWN, Unit, Vocabulary
from seqarena.tasks.text import spelling
from seqarena.utils.errors import InputError

Ids = Int64[ndarray, " token"]
Counts = Int64[ndarray, " size"]
Facts = dict[str, Shaped[ndarray, " token"]]

_PIECE = 1 << 20  # characters
_MEASURED_AT_ONCE = 6_000_000  # bytes
_BREAK = re.compile(r"[ \n]")


@dataclass(frozen=True)
class Stream:
    ids: Int[ndarray, " target"]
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
    """The unscored symbol that leads a split."""
    unknown: int | None = None
    description: str

    @abstractmethod
    def stream(self, store: DataStore, corpus: str, split: str) -> Stream: ...

    @abstractmethod
    def stream_of(self, source: CorpusText) -> Stream:
        """Of any text as it stands. Its facts account for every byte."""

    @abstractmethod
    def encode(self, text: str) -> Ids:
        """As the model would meet `text` at the start of a passage."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    @abstractmethod
    def baseline_scores(self, targets: Ids) -> tuple[Float64[ndarray, " token"], Ids]:
        """The trivial baseline's losses and answers."""


def symbols_in(text: str, unit: Unit) -> Iterator[Sequence[str]]:
    """A piece at a time, since a list of all words would take ten times the text's memory."""
    start = 0
    while start < len(text):
        end = found.end() if (found := _BREAK.search(text, start + _PIECE)) else len(text)
        piece, start = text[start:end], end
        if unit == "character":
            yield piece
        else:
            yield piece.replace("\r\n", "\n").replace("\r", "\n").replace("\n", f" {END_OF_LINE} ").split()


def _words(codes: Codes, spaced_as: Unit | None) -> Int64[ndarray, " character"]:
    """How many words each character counts for. A line end counts as one, as `<eos>` does."""
    line_ends = codes == ord("\n")
    if spaced_as is not None:
        # Our word corpora put a space before each word and each line end; character corpora only between words.
        return (codes == ord(" ")) + 2 * (line_ends & (spaced_as == "character"))
    blank, line_ends = are_blank(codes), line_ends | ((codes == ord("\r")) & ~np.r_[line_ends[1:], False])
    return (line_ends | (~blank & np.r_[True, blank[:-1]])).astype(np.int64)


def _sizes(text: str, ends: Int64[ndarray, " token"], spaced_as: Unit | None = None) -> Facts:
    """Share all of `text` out between tokens that end at `ends`."""
    codes = code_points(text)
    amounts = {"words": _words(codes, spaced_as), "bytes": utf8_sizes(codes)}
    bounds = np.concatenate([[0], np.maximum.accumulate(ends[:-1]), [len(text)]])
    totals = {name: np.concatenate([[0], np.cumsum(each)]) for name, each in amounts.items()}
    return {"characters": np.diff(bounds)} | {name: np.diff(total[bounds]) for name, total in totals.items()}


def _when_scored(work_out: Callable[[], Mapping[str, ndarray]]) -> Callable[[Int64[ndarray, " place"]], Facts]:
    """The training split, which is by far the longest, seldom needs its facts."""
    facts = cache(work_out)
    return lambda places: {name: each[places] for name, each in facts().items()}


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
        return _surprise(self.vocabulary.counts)

    def stream(self, store: DataStore, corpus: str, split: str) -> Stream:
        tokens = load_tokens(store, corpus, split, self.vocabulary)

        def facts(places: Int64[ndarray, " place"]) -> Facts:
            # A replaced word's letters were never predicted, so figures per character or byte are withheld.
            ids = tokens.ids[places]
            return {k: v[ids] * (k == "words" or not tokens.replaced) for k, v in self._token_sizes.items()}

        return Stream(tokens.ids, tokens.provenance, facts, tokens.replaced)

    def stream_of(self, source: CorpusText) -> Stream:
        return self._of_words(source) if self.vocabulary.unit == "word" else self._of_characters(source)

    def _ids(self, text: str) -> Int[ndarray, " token"]:
        pieces = symbols_in(text, self.vocabulary.unit)
        return np.concatenate([self.vocabulary.encode(piece).astype(np.int32) for piece in pieces])

    def _of_words(self, source: CorpusText) -> Stream:
        text, ids = source.text, self._ids(source.text)
        unknown = ids == self.unknown

        def facts() -> Facts:
            return _sizes(text, spelling.word_ends(text, len(ids))) | {"spelling": spelling.of_words(text, unknown)}

        return Stream(ids, source.provenance, _when_scored(facts), max(0, int(unknown.sum()) - text.count(UNKNOWN)))

    def _of_characters(self, source: CorpusText) -> Stream:
        text, other = source.text, -1
        if OTHER_CHARACTER in self.vocabulary:
            other = self.vocabulary.tokens.index(OTHER_CHARACTER)
            if unseen := set(text) - set(self.vocabulary.tokens):
                text = re.sub(f"[{re.escape(''.join(unseen))}]", OTHER_CHARACTER, text)
        ids = self._ids(text)

        def facts() -> Facts:
            sizes = _sizes(source.text, np.arange(1, len(ids) + 1))
            return sizes | {"escape": spelling.BYTE * sizes["bytes"] * (ids == other)}

        replaced = int((ids == other).sum()) - source.text.count(OTHER_CHARACTER)
        return Stream(ids, source.provenance, _when_scored(facts), replaced)

    def encode(self, text: str) -> Ids:
        return np.concatenate([[self.start], *map(self.vocabulary.encode, symbols_in(text, self.vocabulary.unit))])

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self._spell(self.vocabulary.tokens[index]) for index in ids)

    def baseline_scores(self, targets: Ids) -> tuple[Float64[ndarray, " token"], Ids]:
        return self._surprise[targets], np.zeros_like(targets)


class SubwordLexicon(Lexicon):
    """A pretrained model's tokeniser has no `counts` of the training split."""

    description = "the model's own"

    def __init__(self, tokenizer: Tokenizer, unit: Unit | None, counts: Counts | None = None, name: str = "") -> None:
        self.tokenizer, self.unit, self.counts, self.name = tokenizer, unit, counts, name
        self.size, self.start = tokenizer.size, tokenizer.start

    @classmethod
    def fit(cls, name: str, cache: Path, training: Text, unit: Unit | None) -> "SubwordLexicon":
        size = learnt_size(name)
        tokenizer = learn(cache, training, size) if size else open_tokenizer(name)
        return cls(tokenizer, unit, _tokens(tokenizer, cache, training).counts, name)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], unit: Unit | None) -> "SubwordLexicon":
        return cls(Subwords.from_json(stored), unit, np.array(stored["counts"], np.int64), stored["name"])

    def to_json(self) -> dict[str, Any]:
        assert isinstance(self.tokenizer, Subwords)
        assert self.counts is not None
        return self.tokenizer.to_json() | {"name": self.name, "counts": self.counts.tolist()}

    def stream(self, store: DataStore, corpus: str, split: str) -> Stream:
        text, provenance = CorpusSplit(store, corpus, split).text()

        def facts() -> Mapping[str, ndarray]:
            name = f"facts-{self.tokenizer.fingerprint}-{self.unit}"
            return stored_arrays(store.cache, text, name, lambda: map(self._facts, text.blocks(_MEASURED_AT_ONCE)))

        return Stream(_tokens(self.tokenizer, store.cache, text).ids, provenance, _when_scored(facts))

    def _facts(self, pieces: Sequence[Piece]) -> Facts:
        ids, ends = zip(*(self.tokenizer.encode(piece.text) for piece in pieces), strict=True)
        starts = np.cumsum([0, *(len(piece.text) for piece in pieces[:-1])])
        text, offsets = joined(pieces), np.concatenate([each + start for each, start in zip(ends, starts, strict=True)])
        corrections = spelling.of_corrections(text, np.concatenate(ids), offsets, self.decode)
        return _sizes(text, offsets, self.unit) | {"spelling": corrections}

    def stream_of(self, source: CorpusText, spaced_as: Unit | None = None) -> Stream:
        text, (ids, ends) = source.text, self.tokenizer.encode(source.text)
        if not len(ids):
            raise InputError(f"The model's tokeniser makes no token of '{text[:40]}…'. Choose another model.")

        def facts() -> Facts:
            return _sizes(text, ends, spaced_as) | {"spelling": spelling.of_corrections(text, ids, ends, self.decode)}

        return Stream(ids, source.provenance, _when_scored(facts))

    def encode(self, text: str) -> Ids:
        return np.concatenate([np.array(self.tokenizer.prefix, dtype=np.int64), self.tokenizer.encode(text)[0]])

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids)

    def baseline_scores(self, targets: Ids) -> tuple[Float64[ndarray, " token"], Ids]:
        if self.counts is None:
            return np.full(len(targets), math.log(self.size)), np.full_like(targets, -1)
        return _surprise(self.counts)[targets], np.full_like(targets, self.counts.argmax())


def _tokens(tokenizer: Tokenizer, cache: Path, text: Text) -> Tokens:
    return tokenised(cache, text, tokenizer.fingerprint, tokenizer.ids_of, tokenizer.size, tokenizer.end)


def _surprise(counts: Counts) -> Float64[ndarray, " size"]:
    counts = np.maximum(counts, 1)  # a symbol that training lacks must not cost infinity
    return -np.log(counts / counts.sum())
