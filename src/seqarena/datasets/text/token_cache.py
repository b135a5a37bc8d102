"""A text's tokens, made once and memory-mapped. Memory holds one block, and a killed process loses no more."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, Int64
from numpy import ndarray

from seqarena.datasets.io.reading import BLOCK_BYTES
from seqarena.datasets.prepared import read_json, write_json
from seqarena.datasets.text.stored_text import Piece, Text
from seqarena.utils.console import progress

_BLOCK_BYTES = 1 << 22
_PLACE = "place.json"

Encode = Callable[[Sequence[str]], Sequence[Int[ndarray, " _token"]]]
Arrays = Mapping[str, ndarray]


@dataclass(frozen=True)
class Tokens:
    ids: Int[ndarray, " token"]
    documents: Int64[ndarray, " document"]
    """Where each ends, after its end-of-text token. Empty for running text."""
    counts: Int64[ndarray, " size"]


def tokenised(text: Text, key: object, encode: Encode, size: int, end: int) -> Tokens:
    """`key` stands for `encode`, whose ids are below `size`. `end` follows each document."""
    dtype = "<u2" if size <= 1 << 16 else "<u4"

    def build(folder: Path) -> None:
        done, tokens = _resumed(folder, np.dtype(dtype).itemsize)
        with (
            progress(f"Tokenising {len(text) / 1e6:,.1f} MB", len(text), done) as bar,
            (folder / "ids.bin").open("ab") as ids,
            (folder / "documents.bin").open("ab") as documents,
        ):
            for pieces in text.blocks(_BLOCK_BYTES, done):
                block, ends = _with_ends(pieces, encode([piece.text for piece in pieces]), end)
                ids.write(block.astype(dtype).data)
                documents.write((tokens + ends).astype("<i8").data)
                ids.flush()
                documents.flush()
                bar.advance(pieces[-1].stop - done)
                done, tokens = pieces[-1].stop, tokens + len(block)
                write_json(folder / f"{_PLACE}.new", [done, tokens, documents.tell()])
                (folder / f"{_PLACE}.new").replace(folder / _PLACE)
        _counts(folder / "ids.bin", dtype, size).tofile(folder / "counts.bin")

    folder = text.prepared("tokens", key, build, resumes=True)
    names = {"ids": dtype, "documents": "<i8", "counts": "<i8"}
    return Tokens(*(_mapped(folder / f"{name}.bin", kind) for name, kind in names.items()))


def _resumed(folder: Path, itemsize: int) -> tuple[int, int]:
    """The bytes and tokens that an earlier process has finished. What it wrote after those is dropped."""
    try:
        done, tokens, documents = read_json(folder / _PLACE)
    except (OSError, ValueError):
        done = tokens = documents = 0
    sizes = {folder / "ids.bin": tokens * itemsize, folder / "documents.bin": documents}
    is_whole = all(file.exists() and file.stat().st_size >= size for file, size in sizes.items())
    for file, size in sizes.items():
        with file.open("ab") as opened:
            opened.truncate(size * is_whole)
    return done * is_whole, tokens * is_whole


def _with_ends(
    pieces: Sequence[Piece], ids: Sequence[Int[ndarray, " _token"]], end: int
) -> tuple[Int64[ndarray, " token"], Int64[ndarray, " document"]]:
    """The pieces' ids with `end` after each document, and the places after those."""
    ends = np.cumsum([len(each) for each in ids])[[piece.closes for piece in pieces]]
    return np.insert(np.concatenate(ids, dtype=np.int64), ends, end), ends + np.arange(1, len(ends) + 1)


def _counts(file: Path, dtype: str, size: int) -> Int64[ndarray, " size"]:
    counts = np.zeros(size, "<i8")
    with file.open("rb") as opened:  # pages that are mapped would count as the process's memory
        while block := opened.read(4 * BLOCK_BYTES):
            counts += np.bincount(np.frombuffer(block, dtype), minlength=size)
    return counts


def stored_arrays(text: Text, key: object, blocks: Callable[[], Iterable[Arrays]]) -> Arrays:
    """Each array of `blocks`, joined. They are made from `text`, in the way that `key` stands for."""

    def build(folder: Path) -> None:
        with ExitStack() as stack:
            files: dict[str, Any] = {}
            for name, array in (item for block in blocks() for item in block.items()):
                dtype = "f8" if array.dtype.kind == "f" else "i4"
                if name not in files:
                    files[name] = stack.enter_context((folder / f"{name}.{dtype}").open("wb"))
                files[name].write(array.astype(f"<{dtype}").data)

    folder = text.prepared("facts", key, build)
    return {file.stem: _mapped(file, f"<{file.suffix[1:]}") for file in sorted(folder.glob("*.[fi][48]"))}


def _mapped(file: Path, dtype: str) -> ndarray:
    """As a plain array, which is quicker to index."""
    return np.asarray(np.memmap(file, dtype, mode="r")) if file.stat().st_size else np.zeros(0, dtype)
