"""Shares a text's words, characters and bytes out between its tokens."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from jaxtyping import Int64, Shaped
from numpy import ndarray

from seqarena.datasets.text.characters import Codes, are_blank, code_points, utf8_sizes
from seqarena.datasets.text.stored_text import Piece
from seqarena.datasets.text.vocabulary import Unit
from seqarena.tasks.text.spelling import Encoded

Ids = Int64[ndarray, " token"]
Facts = dict[str, Shaped[ndarray, " token"]]


def _words(codes: Codes, spaced_as: Unit | None) -> Int64[ndarray, " character"]:
    """How many words each character counts for. A line end counts as one, as `<eos>` does."""
    line_ends = codes == ord("\n")
    if spaced_as is not None:
        # Our word corpora put a space before each word and each line end; character corpora only between words.
        return (codes == ord(" ")) + 2 * (line_ends & (spaced_as == "character"))
    blank, line_ends = are_blank(codes), line_ends | ((codes == ord("\r")) & ~np.r_[line_ends[1:], False])
    return (line_ends | (~blank & np.r_[True, blank[:-1]])).astype(np.int64)


def sizes_of(text: str, ends: Int64[ndarray, " token"], spaced_as: Unit | None = None) -> Facts:
    """Share all of `text` out between tokens that end at `ends`."""
    codes = code_points(text)
    amounts = {"words": _words(codes, spaced_as), "bytes": utf8_sizes(codes)}
    bounds = np.concatenate([[0], np.maximum.accumulate(ends[:-1]), [len(text)]])
    totals = {name: np.concatenate([[0], np.cumsum(each)]) for name, each in amounts.items()}
    return {"characters": np.diff(bounds)} | {name: np.diff(total[bounds]) for name, total in totals.items()}


def by_document(pieces: Sequence[Piece], encode: Callable[[str], tuple[Ids, Ids]]) -> list[Encoded]:
    """`encode` gives a text's ids, and where each ends."""
    found, first = [], 0
    for stop in [number for number, piece in enumerate(pieces, 1) if piece.closes or number == len(pieces)]:
        texts, first = [piece.text for piece in pieces[first:stop]], stop
        ids, ends = zip(*map(encode, texts), strict=True)
        shifted = [each + start for each, start in zip(ends, np.cumsum([0, *map(len, texts)]), strict=False)]
        found.append(Encoded("".join(texts), np.concatenate(ids), np.concatenate(shifted)))
    return found


def joined(parts: Iterable[Facts], closes: bool) -> Facts:
    """Each has a last entry for what follows its last token. Where no end of a document does, that token takes it."""
    listed = list(parts)
    facts = {name: np.concatenate([part[name] for part in listed]) for name in listed[0]}
    for each in () if closes else facts.values():
        each[-2:-1] += each[-1]
    return {name: each[: len(each) - (not closes)] for name, each in facts.items()}


def document_sizes(document: Encoded, spaced_as: Unit | None = None) -> Facts:
    return sizes_of(document.text, np.r_[document.ends, len(document.text)], spaced_as)
