"""A corpus that came as token ids, which stay as they are."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Int, Int64
from numpy import ndarray

from seqarena.datasets.text.characters import ids_in
from seqarena.datasets.text.stored_text import Piece
from seqarena.datasets.text.vocabulary import FORMAT, reading_stored
from seqarena.tasks.text.text_sizes import Facts, Ids
from seqarena.tasks.text.tokenizers import Counts, Lexicon, SubwordLexicon
from seqarena.utils.errors import InputError


class BareIds(Lexicon):
    """Of no known tokeniser, so they stand for no text."""

    def __init__(self, size: int, end: int, counts: Counts | None = None) -> None:
        self.size, self.start, self.end, self.counts = size, end, end, counts
        self.description, self.key = "token ids", ("ids", size, end)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "BareIds":
        with reading_stored(stored, "vocabulary"):
            return cls(len(stored["counts"]), stored["end"], np.array(stored["counts"], np.int64))

    def fitted(self) -> dict[str, Any]:
        assert self.counts is not None
        return {"ids": {"format": FORMAT, "end": self.end, "counts": self.counts.tolist()}}

    def ids_of(self, texts: Sequence[str]) -> Sequence[Int[ndarray, " _token"]]:
        return [ids_in(text) for text in texts]

    def facts_of(self, pieces: Sequence[Piece]) -> Facts:
        return {}

    def encode(self, text: str) -> Ids:
        words = text.strip("[] \n").replace(",", " ").split()
        if not all(word.isdecimal() and len(word) < 9 and int(word) < self.size for word in words):
            raise InputError(
                f"The model was trained on token ids, and has no tokeniser for text. Give it ids below {self.size:,}, "
                "as in 17 4 93, or train with --set task.tokenizer=hf:NAME."
            )
        return np.array([self.start, *map(int, words)], np.int64)

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(f" {each}" for each in ids)


class TokenizerIds(SubwordLexicon):
    """Of a known tokeniser. Their text is what they decode to."""

    def __init__(self, like: SubwordLexicon, end: int | None) -> None:
        super().__init__(like.tokenizer, None, like.counts, like.name)
        self.end = like.end if end is None else end
        self.key = "ids", like.key, self.end

    def ids_of(self, texts: Sequence[str]) -> Sequence[Int[ndarray, " _token"]]:
        return [ids_in(text) for text in texts]

    @cached_property
    def _sizes(self) -> Int64[ndarray, " size"]:
        return self.tokenizer.byte_sizes()

    def facts_of(self, pieces: Sequence[Piece]) -> Facts:
        sizes = np.concatenate([np.r_[self._sizes[ids_in(piece.text)], [0] * piece.closes] for piece in pieces])
        return dict.fromkeys(("bytes", "characters"), sizes.astype(np.int64))  # the second only divides a split
