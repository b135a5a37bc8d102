"""A corpus of any size and form, as one file of UTF-8 in the cache, which is read a piece at a time."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, UInt8
from numpy import ndarray

from seqarena.datasets.io.reading import BLOCK_BYTES
from seqarena.datasets.prepared import prepare, read_json, recorded_checksum, write_json
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

END = b"\xff"
"""Follows each document. UTF-8 never uses this byte."""
END_IN_STRINGS = END.decode(errors="surrogateescape")

_SHORTEST_PIECE, _LONGEST_PIECE = 1 << 14, 1 << 15  # bytes; tokenisers slow down on longer strings
_CUTS = (
    re.compile(rb"(?<=\S)(?= \S)"),  # no token spans the first two kinds of place, so a cut there changes none
    re.compile(rb"(?<=\S\n)(?=\S)"),
    re.compile(rb"(?<=\n)"),
    re.compile(rb"(?<=\S)(?=\s)"),
    re.compile(rb"(?=[^\x80-\xbf])"),
)

Mark = Callable[[UInt8[ndarray, " byte"]], Bool[ndarray, " byte"]]


def begins_character(data: UInt8[ndarray, " byte"]) -> Bool[ndarray, " byte"]:
    return (data & 0xC0 != 0x80) & (data != END[0])


class Continuation(str):
    """Cut from within a document, so a tokeniser must not put before it what it puts before a text."""


class Piece(NamedTuple):
    text: str
    closes: bool = False
    """Whether a document ends with it."""
    stop: int = 0
    """Where the next begins, in bytes from the start of the text."""


class About(NamedTuple):
    fingerprint: str
    characters: int
    documents: int
    is_blank: bool


@dataclass(frozen=True)
class Text:
    """The bytes of `file` from `start` to `stop`. What is prepared from them lies beside it, and goes with it."""

    cache: Path
    file: Path
    start: int
    stop: int
    checksum: str | None
    """Of the file, which another command writes anew if its sources have changed."""

    @classmethod
    def whole(cls, cache: Path, file: Path) -> "Text":
        return cls(cache, file, 0, file.stat().st_size, recorded_checksum(file))

    @property
    def is_current(self) -> bool:
        return recorded_checksum(self.file) == self.checksum

    def _require_current(self) -> None:
        if not self.is_current:
            raise InputError(
                "The corpus was changed, or its cache deleted, while this command was using it. Repeat the command, "
                "and leave both as they are until it ends."
            )

    def __len__(self) -> int:
        return self.stop - self.start

    def part(self, start: int, stop: int) -> "Text":
        return replace(self, start=self.start + start, stop=min(self.start + stop, self.stop))

    def prepared(self, what: str, key: object, build: Callable[[Path], None], resumes: bool = False) -> Path:
        """`key` is all else that the result depends on."""
        self._require_current()
        name = f"{what}-{fingerprint(repr((self.file.name, self.start, self.stop, key)))}"
        return prepare(self.cache, (self.file.parent / name).relative_to(self.cache / "prepared"), (), build, resumes)

    def remembered(self, what: str, key: object, work_out: Callable[[], Any]) -> Any:
        """The same for a result in JSON."""
        return read_json(
            self.prepared(what, key, lambda folder: write_json(folder / "it.json", work_out())) / "it.json"
        )

    def read(self, start: int, size: int) -> bytes:
        self._require_current()
        with self.file.open("rb") as file:
            file.seek(self.start + start)
            return file.read(max(0, min(size, len(self) - start)))

    def chunks(self) -> Iterator[bytes]:
        return (self.read(start, BLOCK_BYTES) for start in range(0, len(self), BLOCK_BYTES))

    @cached_property
    def about(self) -> About:
        def work_out() -> About:
            digest, characters, documents, is_blank = hashlib.sha256(f"{len(self)}:".encode()), 0, 0, True
            for chunk in self.chunks():
                digest.update(chunk)
                characters += int(np.count_nonzero(begins_character(np.frombuffer(chunk, np.uint8))))
                documents += chunk.count(END)
                is_blank = is_blank and not chunk.decode(errors="ignore").strip()
            return About(digest.hexdigest()[:16], characters, documents, is_blank)

        return About(*self.remembered("about", None, work_out))

    def place_of(self, mark: Mark, number: int) -> int:
        """Of the marked byte that has `number` such bytes before it; or the text's end."""
        for index, chunk in enumerate(self.chunks()):
            marked = mark(np.frombuffer(chunk, np.uint8))
            if number < (count := int(np.count_nonzero(marked))):
                return index * BLOCK_BYTES + int(np.flatnonzero(marked)[number])
            number -= count
        return len(self)

    def blocks(self, size: int = BLOCK_BYTES, start: int = 0) -> Iterator[list[Piece]]:
        """Of about `size` bytes. The pieces are the same whatever that is, and from whichever of them one starts."""
        closes = not start or self.read(start - 1, 1) == END
        while start < len(self):
            data, place, pieces = self.read(start, size + _LONGEST_PIECE + 4), 0, []
            while place < min(size, len(data)):
                kind = str if closes else Continuation
                stop, closes = _end_of_piece(data, place)
                pieces.append(Piece(kind(data[place:stop], "utf-8"), closes, start + stop + closes))
                place = stop + closes
            yield pieces
            start += place

    def strings(self) -> Iterator[str]:
        return ("".join(piece.text + END_IN_STRINGS * piece.closes for piece in block) for block in self.blocks())

    def sample(self, size: int) -> Iterator[str]:
        """About `size` bytes, from all parts alike."""
        if len(self) <= size:
            yield from (piece.text for block in self.blocks() for piece in block)
            return
        count = size // _SHORTEST_PIECE
        for number in range(count):
            parts = self.read(number * len(self) // count, _SHORTEST_PIECE).split(END)
            yield from (part.decode(errors="ignore") for part in parts)  # the ends may lie within a character


def _end_of_piece(data: bytes, start: int) -> tuple[int, bool]:
    limit = start + _LONGEST_PIECE
    if (end := data.find(END, start, limit)) >= 0:
        return end, True
    if len(data) <= limit:
        return len(data), False
    return next(found.end() for cut in _CUTS if (found := cut.search(data, start + _SHORTEST_PIECE, limit))), False
