"""The symbols of a corpus, numbered the same way in every process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any, Literal

import numpy as np
from jaxtyping import Int64

from seqarena.utils.errors import InputError, describe
from seqarena.utils.hashing import fingerprint

Unit = Literal["word", "character"]
END_OF_LINE = "<eos>"
UNKNOWN = "<unk>"
OTHER_CHARACTER = "\ufffd"
_FORMAT = 1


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

    def encode(self, symbols: Sequence[str]) -> Int64[np.ndarray, " length"]:
        """Unknown words become <unk>; an unknown character is an error."""
        ids = np.fromiter(map(self._ids.get, symbols, repeat(-1)), np.int64, len(symbols))
        outside = np.flatnonzero(ids < 0)
        if self.unknown is not None:
            ids[outside] = self.unknown
        elif len(outside):
            raise InputError(
                f"The character {symbols[outside[0]]!r} is not in the training text, so the model cannot read it. "
                f"Use only these: {''.join(sorted(self.tokens))!r}."
            )
        return ids

    def to_json(self) -> dict[str, Any]:
        return {
            "format": _FORMAT,
            "unit": self.unit,
            "start": self.start,
            "tokens": list(self.tokens),
            "counts": self.counts.tolist(),
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Vocabulary":
        try:
            if document["format"] != _FORMAT:
                raise InputError(
                    f"The saved vocabulary has format {document['format']}, and this seqarena reads {_FORMAT}. "
                    "Use the version of seqarena that wrote it."
                )
            tokens, counts = tuple(document["tokens"]), np.array(document["counts"], np.int64)
            unit, start = document["unit"], document["start"]
            if counts.shape != (len(tokens),) or start not in range(len(tokens)):
                raise ValueError("its tokens, counts and start symbol do not agree")
            if not (unit == "character" or (unit == "word" and UNKNOWN in tokens)):
                raise ValueError(f"it holds neither characters nor words with {UNKNOWN}")
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The saved vocabulary is damaged ({describe(error)}). Train the run again.") from error
        return cls(tokens, counts, unit, start)
