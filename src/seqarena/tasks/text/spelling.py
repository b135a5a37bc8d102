"""What it costs, in nats, to spell out the parts of a text that its tokens leave open.

The codes here are fixed, and the same for every model. Together with a model's loss they give the length of a message
from which the text can be rebuilt byte for byte.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int, Int64
from numpy import ndarray

from seqarena.datasets.text.vocabulary import END_OF_LINE, UNKNOWN

BYTE = math.log(256)
LINE_ENDS = ("\n", "\r\n", "\r")

Nats = Float64[ndarray, " token"]
Decode = Callable[[Sequence[int]], str]

_BLANKS_AND_WORD = re.compile(r"([^\S\r\n]*+)(\r\n?|\n|\S+)")
_MARKS = frozenset({*LINE_ENDS, END_OF_LINE, UNKNOWN})
_LONGEST_GROUP = 8  # tokens that end within a character
_AS_SPELT, _WITHOUT_SPACE = range(2)


class Encoded(NamedTuple):
    """A document, or a stretch of running text. Its nats have one entry more, for what follows its last token."""

    text: str
    ids: Int[ndarray, " token"]
    ends: Int64[ndarray, " token"]


def _in_full(text: str) -> float:
    """Its UTF-8 bytes, and one that UTF-8 never uses to end it."""
    return BYTE * (len(text.encode()) + 1)


class _AdaptiveCode:
    """After n values in a context, one that came k times has the chance k/(n + 1). A new one has the rest."""

    def __init__(self) -> None:
        self._totals: Counter[Hashable] = Counter()
        self._counts: Counter[tuple[Hashable, str | int]] = Counter()

    def nats(self, value: str | int, context: Hashable = None) -> float:
        """A number is spelt as a single byte, another that UTF-8 never uses."""
        count = self._counts[context, value]
        self._counts[context, value] += 1
        self._totals[context] += 1
        new = _in_full(value) if isinstance(value, str) else BYTE
        return math.log(self._totals[context] / max(count, 1)) + (0 if count else new)


def of_words(texts: Sequence[Encoded], unknown: int | None) -> Iterator[Nats]:
    """For a token to each word and line end: the blanks before it, the kind of line end, an unknown word's letters."""
    code = _AdaptiveCode()
    for text, ids, _ in texts:
        nats, opens_line, end = np.zeros(len(ids) + 1), True, 0
        for place, token in enumerate(ids.tolist()):
            match = _BLANKS_AND_WORD.match(text, end)
            assert match is not None
            (blanks, word), end = match.groups(), match.end()
            ends_line, is_mark = word in LINE_ENDS or word == END_OF_LINE, word in _MARKS
            nats[place] = code.nats(blanks + word * is_mark, (opens_line, ends_line))
            if token == unknown and not is_mark:
                nats[place] += _in_full(word)
            opens_line = ends_line
        nats[-1] = BYTE * len(text[end:].encode())
        yield nats


def word_ends(text: str, count: int) -> Int64[ndarray, " token"]:
    return np.fromiter((match.end() for match in _BLANKS_AND_WORD.finditer(text)), np.int64, count)


def of_corrections(texts: Sequence[Encoded], decode: Decode) -> Iterator[Nats]:
    """For a tokeniser that normalises or drops text, or has an unknown token: what stands where its tokens do not."""
    decoded = ((each.text, decode(each.ids.tolist())) for each in texts)
    if all(text in (whole, whole.removeprefix(" ")) for text, whole in decoded):  # SentencePiece puts a space first
        return (np.zeros(len(each.ids) + 1) for each in texts)
    code, spell = _AdaptiveCode(), cache(decode)
    return (_corrections(*each, code, spell) for each in texts)


def _corrections(
    text: str, ids: Int[ndarray, " token"], ends: Int64[ndarray, " token"], code: _AdaptiveCode, spell: Decode
) -> Nats:
    nats, done = np.zeros(len(ids) + 1), 0
    group: tuple[int, ...] = ()
    for place, (token, end) in enumerate(zip(ids.tolist(), ends.tolist(), strict=True)):
        spelt = spell(group := (*group, token))
        if spelt.endswith("\ufffd") and len(group) < _LONGEST_GROUP and place + 1 < len(ids):
            continue
        value: str | int
        if text.startswith(spelt, done):
            value, true = _AS_SPELT, spelt
        elif text.startswith(true := spelt.removeprefix(" "), done):
            value = _WITHOUT_SPACE if done else _AS_SPELT  # SentencePiece puts a space first
        else:
            value = true = text[done:end]
        nats[place] = code.nats(value)
        done, group = done + len(true), ()
    nats[-1] = BYTE * len(text[done:].encode())
    return nats
