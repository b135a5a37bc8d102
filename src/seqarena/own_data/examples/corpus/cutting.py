"""Cuts a stored text into splits, in order, and between documents where it has them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from seqarena.datasets.io.reading import BLOCK_BYTES
from seqarena.datasets.text.stored_text import END, Text, begins_character

_ENOUGH_SEQUENCES = 10  # to keep each within one split


def cut(text: Text, ends: Sequence[float], most: int | None, sequences: int = 0) -> list[Text]:
    """`ends` are shares of the whole, and no part but the first gets much over `most` bytes.

    `sequences` is the number of a FASTA file's, which are a line each.
    """
    shares, by_line = np.diff([*ends, 1]), sequences >= _ENOUGH_SEQUENCES
    if is_large := bool(most and shares.max() * len(text) > most):
        ends = (1 - np.minimum(shares, (most or 0) / len(text))[::-1].cumsum()[::-1]).tolist()

    def find() -> list[int]:
        if by_line and not is_large:
            lasts = (max(0, round(end * sequences) - 1) for end in ends)
            return [text.place_of(lambda data: data == ord("\n"), last) + 1 for last in lasts]
        mark = b"\n" if by_line else END if text.about.documents else None
        return (mark and _at_marks(text, ends, mark)) or _in_text(text, ends)

    places = text.remembered("cuts", (ends, by_line, is_large), find)
    return [text.part(start, stop) for start, stop in pairwise([0, *places, len(text)])]


def head(text: Text, size: int) -> Text:
    """About its first `size` bytes."""
    data = text.read(0, size + 4)
    if (end := data.rfind(END, size // 2, size)) >= 0:
        return text.part(0, end + 1)
    rest = data[size:]  # of a character
    return text.part(0, size + len(rest) - len(rest.lstrip(bytes(range(0x80, 0xC0)))))


def ends_with_a_document(text: Text) -> bool:
    return len(text) > 0 and text.read(len(text) - 1, 1) == END


def _at_marks(text: Text, ends: Sequence[float], mark: bytes) -> list[int] | None:
    """None if a part would get next to nothing."""
    places = [len(text)]
    for end, next_end in reversed(list(pairwise([*ends, 1]))):
        due = (next_end - end) * len(text)
        places.insert(0, _mark_near(text.part(0, places[0] - 1), mark, max(0, round(places[0] - due))))
        if not places[0] or (places[1] - places[0] < due / 100):
            return None
    return places[:-1] if places[0] >= ends[0] * len(text) / 4 else None


def _mark_near(text: Text, mark: bytes, place: int) -> int:
    """The place after the nearest, or 0."""
    for reach in range(0, len(text), BLOCK_BYTES):
        start = max(0, place - reach - BLOCK_BYTES)
        before = text.read(start, max(0, place - reach - start)).rfind(mark)
        after = text.read(place + reach, BLOCK_BYTES).find(mark)
        if found := [start + before + 1] * (before >= 0) + [place + reach + after + 1] * (after >= 0):
            return min(found, key=lambda each: abs(each - place))
    return 0


def _in_text(text: Text, ends: Sequence[float]) -> list[int]:
    """After a line end if one is near, or else after a space."""
    size, places = text.about.characters, []
    slack = max(20, int(size * min(np.diff([*ends, 1])) / 10))
    for end in ends:
        place = text.place_of(begins_character, int(end * size))
        near = text.read(place, 4 * slack).decode(errors="surrogateescape")[:slack]
        found = next((found + 1 for mark in "\n " if (found := near.find(mark)) >= 0), 0)
        places.append(place + len(near[:found].encode(errors="surrogateescape")))
    return places
