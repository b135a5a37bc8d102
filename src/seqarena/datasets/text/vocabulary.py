"""The symbols of a corpus, numbered the same way in every process."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import Any, Literal

import numpy as np
from jaxtyping import Int64

from seqarena.datasets.text.characters import code_points
from seqarena.datasets.text.stored_text import Text
from seqarena.utils.console import progress
from seqarena.utils.errors import InputError, describe
from seqarena.utils.hashing import fingerprint

Unit = Literal["word", "character"]
END_OF_LINE = "<eos>"
END_OF_TEXT = "<|endoftext|>"
UNKNOWN = "<unk>"
OTHER_CHARACTER = "\ufffd"
FORMAT = 1
"""Of all kinds of stored symbols."""


@contextmanager
def reading_stored(document: Mapping[str, Any], what: str) -> Iterator[None]:
    try:
        if document["format"] != FORMAT:
            raise InputError(
                f"The saved {what} has format {document['format']}, and this seqarena reads {FORMAT}. "
                "Use the version of seqarena that wrote it."
            )
        yield
    except InputError:
        raise
    except Exception as error:  # tokenizers raises nothing narrower
        raise InputError(f"The saved {what} is damaged ({describe(error)}). Train the run again.") from error


def words_in(text: str) -> list[str]:
    """A line end is one too."""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n", f" {END_OF_LINE} ").split()


def count_symbols(text: Text, unit: Unit) -> Counter[str]:
    def count() -> Counter[str]:
        counts: Counter[str] = Counter()
        with progress(f"Counting {unit}s", len(text)) as bar:
            for pieces in text.blocks():
                if unit == "word":
                    counts.update(chain.from_iterable(words_in(piece.text) for piece in pieces))
                else:
                    each = np.bincount(code_points("".join(piece.text for piece in pieces)))
                    counts.update({chr(code): int(each[code]) for code in np.flatnonzero(each)})
                bar.advance(pieces[-1].stop - bar.done)
        return counts

    return Counter(text.remembered("symbols", unit, count))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    tokens: tuple[str, ...] = field(repr=False)
    """By falling training count, ties by the text."""
    counts: Int64[np.ndarray, " tokens"] = field(repr=False)
    unit: Unit
    start: int
    """The symbol that leads a split."""

    @classmethod
    def from_counts(cls, counts: Mapping[str, int], unit: Unit, start: str) -> "Vocabulary":
        """The start symbol, and <unk> for words, are added with a count of 0 if training has none."""
        complete = {start: 0, **({UNKNOWN: 0} if unit == "word" else {}), **counts}
        tokens = tuple(sorted(complete, key=lambda token: (-complete[token], token)))
        return cls(tokens, np.array([complete[token] for token in tokens], np.int64), unit, tokens.index(start))

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, token: str) -> bool:
        return token in self._ids

    @cached_property
    def fingerprint(self) -> str:
        lengths = np.fromiter(map(len, self.tokens), np.int64, len(self))
        return fingerprint(self.unit, str(self.start), "".join(self.tokens), lengths, self.counts)

    @cached_property
    def unknown(self) -> int | None:
        return self.tokens.index(UNKNOWN) if self.unit == "word" else None

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens)}

    @cached_property
    def end(self) -> int:
        """The symbol that follows a document."""
        return self._ids.get(END_OF_TEXT, self.start)

    @cached_property
    def other(self) -> int:
        """The symbol for a character that training lacks, or -1."""
        return self._ids.get(OTHER_CHARACTER, -1) if self.unit == "character" else -1

    @cached_property
    def _by_code(self) -> Int64[np.ndarray, " code"]:
        known = {ord(token): number for token, number in self._ids.items() if len(token) == 1}
        table = np.full(max(known, default=0) + 2, -1)
        table[list(known)] = list(known.values())
        return table

    def ids_of(self, texts: Sequence[str]) -> list[Int64[np.ndarray, " _length"]]:
        """As `encode`, but with `other` for an unknown character where the vocabulary has it."""
        return [self.encode(self.symbols_in(text), self.other) for text in texts]

    def symbols_in(self, text: str) -> Sequence[str]:
        return words_in(text) if self.unit == "word" else text

    def replaced_in(self, text: Text) -> int:
        """How many of its symbols are outside the vocabulary."""

        def count() -> int:
            return sum(count for symbol, count in count_symbols(text, self.unit).items() if symbol not in self)

        return int(text.remembered("replaced", self.fingerprint, count))

    def encode(self, symbols: Sequence[str], other: int = -1) -> Int64[np.ndarray, " length"]:
        """Unknown words become <unk>. An unknown character is an error, unless it is to become `other`."""
        if self.unit == "character":
            ids = self._by_code.take(
                code_points(symbols if isinstance(symbols, str) else "".join(symbols)), mode="clip"
            )
        else:
            ids = np.fromiter(map(self._ids.get, symbols, repeat(-1)), np.int64, len(symbols))
        outside = np.flatnonzero(ids < 0)
        if self.unknown is not None or other >= 0:
            ids[outside] = other if self.unknown is None else self.unknown
        elif len(outside):
            raise InputError(
                f"The character {symbols[outside[0]]!r} is not in the training text, so the model cannot read it. "
                f"Use only these: {''.join(sorted(self.tokens))!r}."
            )
        return ids

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "unit": self.unit,
            "start": self.start,
            "tokens": list(self.tokens),
            "counts": self.counts.tolist(),
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Vocabulary":
        with reading_stored(document, "vocabulary"):
            tokens, counts = tuple(document["tokens"]), np.array(document["counts"], np.int64)
            unit, start = document["unit"], document["start"]
            if counts.shape != (len(tokens),) or start not in range(len(tokens)):
                raise ValueError("its tokens, counts and start symbol do not agree")
            if not (unit == "character" or (unit == "word" and UNKNOWN in tokens)):
                raise ValueError(f"it holds neither characters nor words with {UNKNOWN}")
        return cls(tokens, counts, unit, start)
