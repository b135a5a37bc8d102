"""A corpus of any size and form, as one file of UTF-8 in the cache, which is read a piece at a time."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

END = b"\xff"
"""Follows each document. UTF-8 never uses this byte."""

_SHORTEST_PIECE, _LONGEST_PIECE = 1 << 14, 1 << 15  # bytes; tokenisers slow down on longer strings
# Tokens do not span the first two kinds of place, so a cut there changes none.
_CUTS = tuple(map(re.compile, (rb"(?<=\S)(?= \S)", rb"(?<=\S\n)(?=\S)", rb"(?<=\n)", rb"(?<!\r)(?=[^\x80-\xbf])", b"")))


class Piece(NamedTuple):
    text: str
    closes: bool
    """Whether a document ends with it."""
    stop: int
    """Where the next begins, in bytes from the start of the text."""


@dataclass(frozen=True)
class Text:
    """The bytes of `file` from `start` to `stop`."""

    file: Path
    start: int
    stop: int
    label: str
    """As `data set/what`. It names what is prepared from this text."""

    def __len__(self) -> int:
        return self.stop - self.start

    def part(self, start: int, stop: int) -> "Text":
        return replace(self, start=self.start + start, stop=min(self.start + stop, self.stop))

    def read(self, start: int, size: int) -> bytes:
        with self.file.open("rb") as file:
            file.seek(self.start + start)
            return file.read(max(0, min(size, len(self) - start)))

    def blocks(self, size: int, start: int = 0) -> Iterator[list[Piece]]:
        """Of about `size` bytes. The pieces are the same whatever that is, and from whichever of them one starts."""
        while start < len(self):
            data, place, pieces = self.read(start, size + _LONGEST_PIECE + 1), 0, []
            while place < min(size, len(data)):
                stop, closes = _end_of_piece(data, place)
                pieces.append(Piece(data[place:stop].decode(), closes, start + stop + closes))
                place = stop + closes
            yield pieces
            start += place

    def sample(self, size: int) -> Iterator[str]:
        """About `size` bytes, from all parts alike."""
        if len(self) <= size:
            yield from (piece.text for block in self.blocks(size) for piece in block)
            return
        count = size // _SHORTEST_PIECE
        for number in range(count):
            parts = self.read(number * len(self) // count, _SHORTEST_PIECE).split(END)
            yield from (part.decode(errors="ignore") for part in parts)  # the ends may lie within a character


def joined(pieces: Iterable[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def _end_of_piece(data: bytes, start: int) -> tuple[int, bool]:
    limit = start + _LONGEST_PIECE
    if (end := data.find(END, start, limit)) >= 0:
        return end, True
    if len(data) <= limit:
        return len(data), False
    return next(found.end() for cut in _CUTS if (found := cut.search(data, start + _SHORTEST_PIECE, limit))), False
