"""Finds the passages of a text that other texts have too, whatever their line breaks, wrapping and indentation."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Int32, UInt32
from numpy import ndarray

from seqarena.datasets.text.characters import are_blank, code_points
from seqarena.datasets.text.stored_text import END, END_IN_STRINGS, Text
from seqarena.utils.console import progress
from seqarena.utils.rolling_hash import Hashes

PASSAGE = 50  # characters besides blanks; GPT-4's report looked for as many
SHORTEST_LINE = 20  # characters; shorter lines recur by chance

Span = tuple[int, int]

_HABITUAL = 3  # occurrences
_BEYOND_CHANCE = 40  # bits
_PIECE = 1 << 18
_REST_OF_WORD = re.compile(r"\S{0,20}(?!\S)")  # a script without spaces is cut between any two characters
_BLANKS = re.compile(r"\s*")


@dataclass(frozen=True)
class Copies:
    spans: Sequence[Span] = ()
    by_nature: bool = False
    """Whether much of the text is what the others say again and again, as in a generated text of a few sentences."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Copies":
        return cls([(start, end) for start, end in stored["spans"]], stored["by_nature"])

    def __or__(self, other: "Copies") -> "Copies":
        by_nature = all(each.by_nature for each in (self, other) if each.spans)
        return Copies(_merged([*self.spans, *other.spans]), by_nature)


def find_copies(text: str, others: Iterable[Iterable[str]]) -> Copies:
    """Whole lines that the others have as lines, and passages that they have anywhere. They come in blocks."""
    from seqarena.datasets.text.copy_hashes import hashed, table_of  # Numba takes a while to import

    passages, starts, lines, spans = map(np.concatenate, zip(*hashed([text], PASSAGE, SHORTEST_LINE), strict=True))
    table, of_passages, of_lines = table_of(passages, lines), _Tally(passages), _Tally(lines)
    for found in (found for other in others for found in hashed(other, PASSAGE, SHORTEST_LINE, table)):
        of_passages.add(found.passages)
        of_lines.add(found.lines)
    passage_counts, line_counts = of_passages.counts(), of_lines.counts()
    copied: list[Span] = [(start, end) for start, end in spans[line_counts > 0].tolist()]
    if len(shared := starts[passage_counts > 0]):
        places, plain = np.flatnonzero(~are_blank(code_points(text))), text.replace(END_IN_STRINGS, "\n")
        for run in np.split(shared, np.flatnonzero(np.diff(shared) > PASSAGE) + 1):
            start, end = _whole_words(plain, int(places[run[0]]), int(places[run[-1] + PASSAGE - 1]) + 1)
            if start < end and not _by_chance(plain[start : min(end, start + _PIECE)].split()):
                copied.append((start, end))
    in_lines = np.diff(spans[line_counts >= _HABITUAL]).sum() / max(len(text), 1)
    by_nature = max(np.count_nonzero(passage_counts >= _HABITUAL) / max(len(passages), 1), in_lines) > 1 / 3
    return Copies(_merged((start, _after_blanks(text, end)) for start, end in copied), bool(by_nature))


class _Tally:
    """How often each of some hashes comes among others."""

    def __init__(self, own: Hashes) -> None:
        self._own, self._ordered, self._counts = own, np.sort(own), np.zeros(len(own), np.int32)

    def add(self, hashes: Hashes) -> None:
        if len(self._own):
            hashes = np.sort(hashes)
            places = np.searchsorted(self._ordered, hashes)
            np.add.at(self._counts, places[self._ordered.take(places, mode="clip") == hashes], np.int32(1))

    def counts(self) -> Int32[ndarray, " own"]:
        if not len(met := np.flatnonzero(self._counts)):
            return self._counts
        places = np.searchsorted(hashes := self._ordered[met], self._own).clip(max=len(met) - 1)
        return self._counts[met][places] * (hashes[places] == self._own)


def copies_in(text: Text, others: Sequence[Text]) -> Copies:
    """The same for stored texts, searched once."""

    def search() -> dict[str, Any]:
        with progress("Searching for copies", sum(each.about.characters for each in others)) as bar:
            return asdict(find_copies("".join(text.strings()), (bar.through(each.strings()) for each in others)))

    return Copies.from_json(text.remembered("copies", [other.about.fingerprint for other in others], search))


def without(text: Text, spans: Sequence[Span]) -> Text:
    """What is left of each document stays one, unless it is blank."""

    def build(folder: Path) -> None:
        whole = "".join(text.strings())
        edges = [0, *(edge for span in spans for edge in span), len(whole)]
        cut = [whole[start:stop] for start, stop in pairwise(edges)]
        kept = "".join(END_IN_STRINGS * (END_IN_STRINGS in each) if n % 2 else each for n, each in enumerate(cut))
        left = re.sub(rb"(?:^|(?<=%b))\s*%b" % (END, END), b"", kept.encode(errors="surrogateescape"))
        (folder / "text.bin").write_bytes(left)

    return Text.whole(text.cache, text.prepared("kept", spans, build) / "text.bin")


def copied_words(
    vocabulary: Sequence[str], numbers: UInt32[ndarray, " word"], others: Iterable[UInt32[ndarray, " _word"]]
) -> tuple[Bool[ndarray, " word"], bool]:
    """The same for texts whose words are numbered: which begin within a copy, and whether that is by nature."""
    words = np.array(vocabulary, object)

    def spelt(text: UInt32[ndarray, " _word"]) -> Iterator[str]:
        return (
            " " * (start > 0) + " ".join(words[text[start : start + _PIECE]]) for start in range(0, len(text), _PIECE)
        )

    copies = find_copies("".join(spelt(numbers)), map(spelt, others))
    sizes = np.array([len(word) + 1 for word in vocabulary], np.int64)[numbers]
    edges_before = np.searchsorted(np.ravel(copies.spans), np.cumsum(sizes) - sizes, side="right")
    return edges_before % 2 == 1, copies.by_nature


def _merged(spans: Iterable[Sequence[int]]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(map(tuple, spans)):
        if joined and start <= joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def _by_chance(words: Sequence[str]) -> bool:
    """A log of a few kinds of event, for one, repeats short passages without copying them."""
    kinds = len(set(words))
    return 2 * kinds <= len(words) and len(words) * math.log2(max(kinds, 2)) < _BEYOND_CHANCE


def _whole_words(text: str, start: int, end: int) -> Span:
    """Less the first letters of the next word and the last of the one before, which often agree by chance."""
    if start and not text[start - 1].isspace() and (rest := _REST_OF_WORD.match(text, start)):
        start = _after_blanks(text, rest.end())
    if text[end : end + 1].strip() and (rest := _REST_OF_WORD.match(text[start:end][::-1])):
        end -= rest.end()
    return start, end


def _after_blanks(text: str, place: int) -> int:
    match = _BLANKS.match(text, place)
    assert match is not None
    return match.end()
