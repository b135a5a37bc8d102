"""Finds the passages of a text that other texts have too, whatever their line breaks, wrapping and indentation."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int64, UInt32
from numpy import ndarray

from seqarena.datasets.text.characters import are_blank, code_points
from seqarena.utils.rolling_hash import ODD, Hashes, changes_up_to, powers

PASSAGE = 50  # characters besides blanks; GPT-4's report looked for as many
SHORTEST_LINE = 20  # characters; shorter lines recur by chance

Span = tuple[int, int]

_HABITUAL = 3  # occurrences
_BEYOND_CHANCE = 40  # bits
_PIECE = 1 << 18
_LINE = re.compile(r"\S[^\r\n]*")
_REST_OF_WORD = re.compile(r"\S{0,20}(?!\S)")  # a script without spaces is cut between any two characters
_BLANKS = re.compile(r"\s*")


@dataclass(frozen=True)
class Copies:
    spans: Sequence[Span] = ()
    by_nature: bool = False
    """Whether much of the text is what the others say again and again, as in a generated text of a few sentences."""

    def __or__(self, other: "Copies") -> "Copies":
        by_nature = all(each.by_nature for each in (self, other) if each.spans)
        return Copies(_merged([*self.spans, *other.spans]), by_nature)


def find_copies(text: str, others: Sequence[str]) -> Copies:
    """Whole lines that the others have as lines, and passages that they have anywhere."""
    counts = Counter(key for other in others for key, _ in _long_lines(other))
    lines = [(span, counts[key]) for key, span in _long_lines(text) if key in counts]
    spans, (shared, habitual) = [span for span, _ in lines], _shared_passages(text, others)
    in_lines = sum(end - start for (start, end), count in lines if count >= _HABITUAL) / max(len(text), 1)
    if len(shared):
        places = np.flatnonzero(~are_blank(code_points(text)))
        found = np.concatenate([starts[_among(hashes, shared)] for hashes, starts in _passages(text)])
        for run in np.split(found, np.flatnonzero(np.diff(found) > PASSAGE) + 1):
            start, end = _whole_words(text, int(places[run[0]]), int(places[run[-1] + PASSAGE - 1]) + 1)
            if start < end and not _by_chance(text[start : min(end, start + _PIECE)].split()):
                spans.append((start, end))
    by_nature = max(habitual, in_lines) > 1 / 3
    return Copies(_merged((start, _after_blanks(text, end)) for start, end in spans), by_nature)


def copied_words(
    vocabulary: Sequence[str], numbers: UInt32[ndarray, " word"], others: Iterable[UInt32[ndarray, " _word"]]
) -> tuple[Bool[ndarray, " word"], bool]:
    """The same for texts whose words are numbered: which begin within a copy, and whether that is by nature."""
    words = np.array(vocabulary, object)

    def spelt(text: UInt32[ndarray, " _word"]) -> str:
        return " ".join(" ".join(words[text[start : start + _PIECE]]) for start in range(0, len(text), _PIECE))

    copies = find_copies(spelt(numbers), [spelt(other) for other in others])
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


def without(text: str, spans: Sequence[Span]) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _long_lines(text: str) -> Iterator[tuple[int, Span]]:
    """Each one's hash, without its blanks, and its place."""
    for match in _LINE.finditer(text):
        if len(match[0].rstrip()) >= SHORTEST_LINE:
            yield hash("".join(match[0].split())), match.span()


def _passages(text: str) -> Iterator[tuple[Hashes, Int64[ndarray, " passage"]]]:
    """Piece by piece: each passage's hash, and its start among the characters that are not blank.

    A passage that seldom changes, such as a rule of dashes, recurs by nature and is no copy.
    """
    rising, inverses = powers(min(len(text), _PIECE) + PASSAGE)
    codes, first = np.zeros(0, np.uint64), 0
    for start in range(0, len(text), _PIECE):
        codes = np.concatenate([codes, code_points("".join(text[start : start + _PIECE].split()))])
        if (count := len(codes) - PASSAGE + 1) > 0:
            sums, changes = np.cumsum(np.r_[np.uint64(0), codes * rising[: len(codes)]]), changes_up_to(codes)
            hashes = (sums[PASSAGE:] - sums[:count]) * inverses[:count] * ODD
            varied = np.flatnonzero(4 * (changes[PASSAGE - 1 :] - changes[:count]) > PASSAGE)
            yield hashes[varied], first + varied
            codes, first = codes[count:], first + count


def _shared_passages(text: str, others: Sequence[str]) -> tuple[Hashes, float]:
    """Their sorted hashes, and the share of the text's passages that the others have again and again."""
    own = np.concatenate([np.zeros(0, np.uint64), *(hashes for hashes, _ in _passages(text))])
    own.sort()
    # A table of the hashes' first bits spares most passages the search.
    bits = min(len(own).bit_length() + 4, 29)
    shift, possible = np.uint64(64 - bits), np.zeros(1 << bits, bool)
    possible[own >> shift] = True
    counts = np.zeros(len(own), np.int32)
    for hashes, _ in (piece for other in others for piece in _passages(other) if len(own)):
        candidates = np.sort(hashes[possible[hashes >> shift]])
        np.add.at(counts, np.searchsorted(own, candidates[_among(candidates, own)]), 1)
    habitual = own[counts >= _HABITUAL]
    repeats = np.searchsorted(own, habitual, "right") - np.searchsorted(own, habitual)
    return own[counts > 0], int(repeats.sum()) / max(len(own), 1)


def _among(hashes: Hashes, ordered: Hashes) -> Int64[ndarray, " found"]:
    return np.flatnonzero(ordered.take(np.searchsorted(ordered, hashes), mode="clip") == hashes)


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
