"""Hashes the passages and lines of a text in one compiled pass, since a corpus may have billions."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numba
import numpy as np
from jaxtyping import Bool, Int64, UInt8, UInt64
from numpy import ndarray

from seqarena.datasets.text.characters import IS_BLANK, Codes, code_points
from seqarena.datasets.text.stored_text import END_IN_STRINGS
from seqarena.utils.rolling_hash import ODD, Hashes

_PIECE = 1 << 18
_BITS = 27  # of a hash, in a table of 16 MB
_END = ord(END_IN_STRINGS)
_RING = 64  # a power of two, and more than a passage has


class Found(NamedTuple):
    passages: Hashes
    starts: Int64[ndarray, " passage"]
    """Among the characters that are not blank."""
    lines: Hashes
    spans: Int64[ndarray, "line 2"]


def table_of(*hashes: Hashes) -> UInt8[ndarray, " byte"]:
    """A bit for the first bits of each, which spares nearly all other hashes a search."""
    table = np.zeros(1 << _BITS - 3, np.uint8)
    for first in (each >> np.uint64(64 - _BITS) for each in hashes):
        np.bitwise_or.at(table, first >> np.uint64(3), (np.uint64(1) << (first & np.uint64(7))).astype(np.uint8))
    return table


def hashed(
    blocks: Iterable[str], passage: int, line: int, table: UInt8[ndarray, " byte"] | None = None
) -> Iterator[Found]:
    """Each `passage` characters besides blanks, and each line of at least `line`; or only those that `table` may hold.

    A passage that seldom changes, such as a rule of dashes, recurs by nature and is left out. None spans two
    documents.
    """
    hashes, counts, ring = np.zeros(2, np.uint64), np.array([0, 0, -1, 0, 0]), np.zeros((2, _RING), np.uint64)
    oldest, table = np.uint64(pow(int(ODD), passage, 2**64)), np.zeros(0, np.uint8) if table is None else table
    pieces = (block[start : start + _PIECE] for block in blocks for start in range(0, len(block), _PIECE))
    for each in (pieces, ["\n"]):
        for codes in map(code_points, each):
            size, lines = len(codes), len(codes) // line + 1
            out = np.empty(size, np.uint64), np.empty(size, np.int64)
            of_lines = np.empty(lines, np.uint64), np.empty((lines, 2), np.int64)
            sizes = _scan(codes, IS_BLANK, passage, line, oldest, table, hashes, counts, ring, *out, *of_lines)
            yield Found(*(part[: sizes[0]].copy() for part in out), *(part[: sizes[1]].copy() for part in of_lines))


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _is_wanted(table: UInt8[ndarray, " byte"], value: np.uint64) -> bool:
    first = value >> np.uint64(64 - _BITS)
    return len(table) == 0 or bool(table[first >> np.uint64(3)] >> (first & np.uint64(7)) & np.uint64(1))


@numba.njit  # type: ignore[untyped-decorator]
def _scan(
    codes: Codes, is_blank: Bool[ndarray, " code"], passage: int, line: int, oldest: np.uint64,
    table: UInt8[ndarray, " byte"], hashes: UInt64[ndarray, " 2"], counts: Int64[ndarray, " 5"],
    ring: UInt64[ndarray, "2 ring"], passages: Hashes, starts: Int64[ndarray, " passage"], lines: Hashes,
    spans: Int64[ndarray, "line 2"],
) -> tuple[int, int]:  # fmt: skip
    """`hashes`, `counts` and `ring` go on to the next piece. The ring has the last characters, and their changes."""
    of_passage, of_line = hashes[0], hashes[1]
    place, seen, line_start, line_end, in_document = counts
    found = found_lines = 0
    for code in codes:
        if code == _END:
            seen, in_document = seen + 1, 0
            of_passage, ring[0] = np.uint64(0), 0
        if code != _END and (code >= len(is_blank) or not is_blank[code]):
            value, now, before = np.uint64(code), seen & _RING - 1, (seen - 1) & _RING - 1
            of_passage = of_passage * ODD + value - ring[0, (seen - passage) & _RING - 1] * oldest
            ring[0, now], ring[1, now] = value, ring[1, before] + np.uint64(ring[0, before] != value)
            seen, in_document = seen + 1, in_document + 1
            if in_document >= passage and 4 * np.int64(ring[1, now] - ring[1, (seen - passage) & _RING - 1]) > passage:
                passages[found], starts[found] = of_passage * ODD, seen - passage
                found += 1
            of_line = (of_line ^ value ^ of_line >> np.uint64(32)) * ODD
            line_start, line_end = place if line_start < 0 else line_start, place + 1
        elif code == 10 or code == 13 or code == _END:
            if line_start >= 0 and line_end - line_start >= line and _is_wanted(table, of_line):
                lines[found_lines], spans[found_lines, 0], spans[found_lines, 1] = of_line, line_start, place
                found_lines += 1
            of_line, line_start = np.uint64(0), -1
        place += 1
    hashes[0], hashes[1] = of_passage, of_line
    counts[0], counts[1], counts[2], counts[3], counts[4] = place, seen, line_start, line_end, in_document
    kept = 0
    for index in range(found):  # apart, and without a branch, so that the table's reads overlap
        passages[kept], starts[kept] = passages[index], starts[index]
        kept += _is_wanted(table, passages[index])
    return kept, found_lines
