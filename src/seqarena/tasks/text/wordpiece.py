"""Subwords for encoders that start from scratch, cut as BERT's are: longest match first.

The pieces are chosen by frequency alone. The `tokenizers` library's WordPiece trainer breaks ties differently on each
run, which would give the same command another vocabulary.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

PAD, UNKNOWN, FIRST, SEPARATOR, MASK = range(5)

_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_WITHIN = "##"  # marks a piece that does not begin a word
_WORD = re.compile(r"[^\W_]+|\S")
_ACCENTS = re.compile("[\u0300-\u036f]")
_LONGEST_WORD = 100
_LONGEST_ENDING = 5


def split_words(text: str) -> list[str]:
    """Lower case, without accents, and with each sign apart."""
    return _WORD.findall(
        text.lower() if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", text.lower()))
    )


def count_words(texts: Iterable[str]) -> Counter[str]:
    counts = Counter[str]()
    for text in texts:
        counts.update(text.split())
    return counts


def _commonest(counts: Mapping[str, int], number: int) -> list[str]:
    return sorted(counts, key=lambda piece: (-counts[piece], piece))[: max(number, 0)]


class WordPieces:
    mask: int | None = MASK
    unknown: int | None = UNKNOWN
    frame: tuple[Sequence[int], Sequence[int]] = ((FIRST,), (SEPARATOR,))
    format, unit = 1, "word pieces"

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens, self.size = tuple(tokens), len(tokens)
        self.description = f"{self.size:,} {self.unit} [{fingerprint(*tokens)[:6]}]"
        self._ids = {token: index for index, token in enumerate(tokens)}
        self._cut = lru_cache(maxsize=2**18)(self._cut_word)

    @classmethod
    def fit(cls, counts: Mapping[str, int], size: int) -> "WordPieces":
        """At most `size` pieces: single characters, then common words, then a tenth for the endings of the rest."""
        words, characters, endings = Counter[str](), Counter[str](), Counter[str]()
        for text, count in counts.items():
            for word in split_words(text):
                words[word] += count
        for word, count in words.items():
            for piece in {word[0], *(_WITHIN + character for character in word[1:])}:
                characters[piece] += count
        tokens = [*_SPECIAL, *_commonest(characters, size // 2)]
        longer = {word: count for word, count in words.items() if 1 < len(word) <= _LONGEST_WORD}
        tokens += _commonest(longer, (size - len(tokens)) * 9 // 10)
        for word in longer.keys() - set(tokens):
            for length in range(2, min(_LONGEST_ENDING, len(word) - 1) + 1):
                endings[_WITHIN + word[-length:]] += longer[word]
        return cls(tokens + _commonest(endings, size - len(tokens)))

    def _cut_word(self, word: str) -> tuple[int, ...]:
        ids, start = [], 0
        while start < len(word) <= _LONGEST_WORD:
            marked = (_WITHIN * bool(start) + word[start:end] for end in range(len(word), start, -1))
            piece = next((piece for piece in marked if piece in self._ids), None)
            if piece is None:
                return (UNKNOWN,)
            ids.append(self._ids[piece])
            start += len(piece) - len(_WITHIN) * bool(start)
        return tuple(ids) or (UNKNOWN,)

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        return [[index for word in split_words(text) for index in self._cut(word)] for text in words]

    def rows(self, texts: Sequence[Sequence[str]], length: int) -> list[tuple[list[int], list[int], bool]]:
        return [self._row(self.pieces(sides), length) for sides in texts]

    @staticmethod
    def _row(sides: list[list[int]], length: int) -> tuple[list[int], list[int], bool]:
        """[CLS] a [SEP] b [SEP]. The longer text is cut first, from its end."""
        room, total = length - 1 - len(sides), sum(map(len, sides))
        first = min(len(sides[0]), max(room - (total - len(sides[0])), (room + 1) // 2))
        ids = [FIRST, *sides[0][:first], SEPARATOR]
        second = [*sides[1][: room - first], SEPARATOR] if len(sides) > 1 else []
        return ids + second, [0] * len(ids) + [1] * len(second), total > room

    def to_json(self) -> dict[str, Any]:
        return {"format": self.format, "tokens": list(self.tokens)}

    @classmethod
    def from_json(cls, document: Any) -> "WordPieces":
        kind = _FORMATS.get(document.get("format")) if isinstance(document, dict) else None  # type: ignore[arg-type]
        tokens = kind and document.get("tokens")
        if kind is None or not isinstance(tokens, list) or tuple(tokens[: len(_SPECIAL)]) != _SPECIAL:
            raise InputError("The run's word pieces are damaged, or from a newer seqarena. Train the run again.")
        return kind(tokens)


class Characters(WordPieces):
    """For symbols without spaces, such as DNA. Case counts, and a single text has no special tokens around it."""

    frame = ((), ())
    format, unit = 2, "characters"

    @classmethod
    def fit(cls, counts: Mapping[str, int], size: int) -> "WordPieces":
        characters = Counter("".join(text * count for text, count in counts.items()))
        return cls([*_SPECIAL, " ", *_commonest(characters, size - len(_SPECIAL) - 1)])

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(character, UNKNOWN) for character in text] for text in words]

    @staticmethod
    def _row(sides: list[list[int]], length: int) -> tuple[list[int], list[int], bool]:
        if len(sides) > 1:
            return WordPieces._row(sides, length)
        return sides[0][:length], [0] * min(len(sides[0]), length), len(sides[0]) > length


_FORMATS = {kind.format: kind for kind in (WordPieces, Characters)}
