"""Masked language modelling (Devlin et al., 2018), to pretrain an encoder that a GLUE run can start from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Float64, Int64
from numpy import ndarray
from pydantic import Field, field_validator

from seqarena.core.batch import Batch, Scored
from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.core.signature import Signature, Tokens
from seqarena.core.task import BatchRequest, PairTokenizer
from seqarena.core.units import Units, stretches
from seqarena.datasets.io.formats import refuse_known_format
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.copies import copied_words
from seqarena.datasets.text.vocabulary import UNKNOWN
from seqarena.metrics.classification import ACCURACY
from seqarena.metrics.language import NLL
from seqarena.papers.sgconv.masked_lm.reader import NAMED_CORPORA, Words, load_words
from seqarena.tasks.base import Indices, shuffled
from seqarena.tasks.text.base import EncoderTask, TextConfig
from seqarena.utils.caching import cached_method
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

_BLOCK = 64  # words
_BLOCKS_AT_ONCE = 2**14
_MASKED, _REPLACED = 0.8, 0.1  # of the targets; the rest are shown as they are


class PieceStream:
    """A stream of words as one of tokens, any part of which is made when it is asked for."""

    def __init__(self, words: Words, tokenizer: PairTokenizer) -> None:
        self.words = words
        pieces = list(tokenizer.pieces(words.vocabulary)) if words.vocabulary else []
        self.unscored = -1
        """The token for a word that the corpus has replaced by <unk>, which would be easy to fill in."""
        if UNKNOWN in words.vocabulary:
            # Without a token for the unknown, such a word is hidden for good.
            self.unscored = (tokenizer.mask or 0) if tokenizer.unknown is None else tokenizer.unknown
            pieces[words.vocabulary.index(UNKNOWN)] = [self.unscored]
        self._sizes = np.array(
            [len(ids) if word else 0 for word, ids in zip(words.vocabulary, pieces, strict=True)], int
        )
        self._firsts = np.cumsum(self._sizes) - self._sizes
        kept = (ids[:size] for ids, size in zip(pieces, self._sizes, strict=True))
        self._pieces = np.array([index for ids in kept for index in ids], np.int64)
        span = _BLOCK * _BLOCKS_AT_ONCE
        parts = (self._sizes[words.numbers[start : start + span]] for start in range(0, len(words.numbers), span))
        self._starts = np.cumsum(np.concatenate([[0], *(np.add.reduceat(p, range(0, len(p), _BLOCK)) for p in parts)]))
        self._vocabulary = tokenizer.size

    def __len__(self) -> int:
        return int(self._starts[-1])

    def read(self, start: int, count: int) -> Int64[ndarray, " count"]:
        first, end = np.searchsorted(self._starts, [start, start + count - 1], side="right") - [1, 0]
        numbers = self.words.numbers[first * _BLOCK : end * _BLOCK]
        sizes = self._sizes[numbers]
        places = np.repeat(self._firsts[numbers] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return self._pieces[places[start - self._starts[first] :][:count]]

    @cached_property
    def surprise(self) -> Float64[ndarray, " vocabulary"]:
        counts = np.bincount(self._pieces, np.repeat(self.words.counts(), self._sizes), self._vocabulary)
        counts[np.arange(len(counts)) == self.unscored] = 0
        return -np.log(np.maximum(counts, 1) / counts.sum())


class MaskedConfig(TextConfig):
    corpus: str = "wikitext-103"
    """wikitext-103, ptb-word, imdb, or the path of a UTF-8 text file."""
    rate: float = Field(0.15, gt=0, lt=1)
    """The share of tokens that are targets."""

    @field_validator("corpus")
    @classmethod
    def _located(cls, corpus: str) -> str:
        return corpus if corpus in NAMED_CORPORA else str(Path(corpus).expanduser().resolve())


class MaskedLanguage(EncoderTask[MaskedConfig]):
    """Of each window's tokens, 15% are targets: 80% of those are masked, and 10% replaced at random.

    Training draws them afresh at each step. Validation and test hide the same ones from every model of a tokeniser.
    """

    config_class = MaskedConfig
    metrics = (NLL, ACCURACY)
    baseline = "each token's frequency in the scored split"
    hub_role: ClassVar[str | None] = "masked-lm"

    @cached_property
    def _copies(self) -> dict[str, str]:
        """For the opened splits that have any: how many, and what became of them."""
        return {}

    def _words(self, split: str) -> Words:
        corpus = self.settings.corpus
        if corpus not in NAMED_CORPORA and not Path(corpus).is_file():
            raise InputError(f"There is no file {corpus}. Set task.corpus to one, or to {', '.join(NAMED_CORPORA)}.")
        if corpus not in NAMED_CORPORA and not self.resources.fitted:
            refuse_known_format(Path(corpus), "Give running text.")
        return load_words(DataStore(self.resources.data_dir), corpus, split)

    def _new_words(self, split: str) -> Words:
        """Of a user's file: less the passages that an earlier split has too."""
        words, earlier = self._words(split), SPLITS[: SPLITS.index(split)]
        if self.settings.corpus in NAMED_CORPORA or not earlier:
            return words
        copied, by_nature = copied_words(words.vocabulary, words.numbers, [self._words(s).numbers for s in earlier])
        if not copied.any():
            return words
        share = f"{copied.sum():,} of the {len(copied):,} {split} words are duplicates of earlier text"
        if by_nature and copied.mean() > 0.5:
            self._copies[split] = f"{share}, and are scored, which flatters the score"
            return words
        self._copies[split] = f"{share}, and are left out of the score"
        other = {"fingerprint": fingerprint(words.provenance.fingerprint, copied)}
        return replace(words, numbers=words.numbers[~copied], provenance=words.provenance.model_copy(update=other))

    def warnings(self, split: str) -> list[str]:
        self.stream(split)
        return [self._copies[split]] if split in self._copies else []

    @cached_method
    def stream(self, split: str) -> PieceStream:
        return PieceStream(self._new_words(split), self.tokenizer)

    def training_words(self) -> Mapping[str, int]:
        words = self._words("train")
        counts = zip(words.vocabulary, words.counts().tolist(), strict=True)
        return {word: count for word, count in counts if count and word != UNKNOWN}

    @property
    def signature(self) -> Signature:
        if self.tokenizer.mask is None:
            raise InputError("This model's tokeniser has no mask token. Choose a masked language model, such as BERT.")
        tokens = Tokens(self.tokenizer.size)
        return Signature(tokens, tokens, self.settings.length, causal=False, segmented=True)

    @cached_property
    def _frame(self) -> tuple[Sequence[int], Sequence[int]]:
        return self.tokenizer.frame

    @property
    def _window(self) -> int:
        return self.settings.length - sum(map(len, self._frame))

    def provenance(self, split: str) -> Provenance:
        self.size(split)
        stream = self.stream(split)
        found = stream.words.provenance
        if stream.unscored < 0:
            return found
        # Other examples than where <unk> was read as text, as in stored runs.
        return found.model_copy(update={"fingerprint": fingerprint(found.fingerprint, UNKNOWN)})

    def size(self, name: str) -> int:
        """Whole windows; the few tokens after the last are left out."""
        if len(self.stream(name)) < self._window:
            raise InputError(
                f"The {name} split has {len(self.stream(name)):,} tokens, too few for one window of "
                f"{self.settings.length:,}. Lower task.length, or give a longer text."
                + (f" {self._copies[name]}." if name in self._copies else "")
            )
        return len(self.stream(name)) // self._window

    def units(self, name: str, limit: int | None) -> Units:
        return stretches(self.scored_size(name, limit))

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        generator = np.random.default_rng([0, request.seed, request.step, 1])
        return [self._batch("train", shuffled(request, self.size("train")), [generator] * request.size)]

    def batch(self, split: str, indices: Indices) -> Batch:
        generators = [np.random.default_rng([1 + SPLITS.index(split), index]) for index in indices.tolist()]
        return self._batch(split, indices, generators)

    def _batch(self, split: str, indices: Indices, generators: Sequence[np.random.Generator]) -> Batch:
        stream, window, (before, after) = self.stream(split), self._window, self._frame
        rows = np.array(
            [[*before, *stream.read(index * window, window), *after] for index in indices.tolist()], np.int64
        )
        inputs, scored, count = rows.copy(), np.zeros(rows.shape, bool), max(1, round(self.settings.rate * window))
        for row, chosen, generator in zip(inputs, scored, generators, strict=True):
            known = len(before) + np.flatnonzero(row[len(before) :][:window] != stream.unscored)
            places = generator.choice(known, min(count, len(known)), replace=False)
            fates, others = generator.random(len(places)), generator.integers(self.tokenizer.size, size=len(places))
            shown = np.where(fates < _MASKED + _REPLACED, others, row[places])
            row[places], chosen[places] = np.where(fates < _MASKED, self.tokenizer.mask or 0, shown), True
        targets = rows[scored]
        facts = {"surprise": stream.surprise[targets], "commonest": np.full_like(targets, stream.surprise.argmin())}
        return Batch(inputs, targets, scored, facts=facts)

    def baseline_scores(self, batch: Batch) -> Scored:
        return Scored(batch, batch.facts["surprise"], batch.facts["commonest"])

    def protocol(self) -> dict[str, Any]:
        fields = self.settings.model_dump(mode="json") | {"corpus": Path(self.settings.corpus).name}
        return fields | {"vocabulary": self.tokenizer.description}
