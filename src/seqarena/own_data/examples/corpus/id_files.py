"""Files of token ids: nanoGPT's and llm.c's .bin, and NumPy's .npy."""

import io
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Int, Shaped, UInt32
from numpy import ndarray

from seqarena.datasets.io.reading import BLOCK_BYTES, DataError, open_bytes
from seqarena.datasets.io.text_file import wrap_read_errors
from seqarena.datasets.text.characters import MOST_IDS

Ids = Int[ndarray, " token"]

USUAL_ENDS = {50256: "GPT-2", 100257: "GPT-4", 128000: "Llama 3", 199999: "GPT-4o"}
"""The id that parts documents, and is the highest that plain text gets."""

_NPY = b"\x93NUMPY"
_HEADER_BYTES = 1024
_LLMC = {(20240520, 1): "<u2", (20240801, 7): "<u4"}
_SAVE = "Save the ids as uint16 or uint32, with numpy's tofile or save."
_AS_NPY = "Save it with numpy.save, which records the type."
_FEWEST, _FEWEST_KINDS, _SMOOTH = 500, 16, 0.3


def is_binary(file: Path) -> bool:
    with wrap_read_errors(file), open_bytes(file) as opened:
        head = opened.read(1 << 16)
    return b"\0" in head or "\ufffd" in head.decode(errors="replace")[:-1]


def read_ids(path: Path) -> Iterator[Ids]:
    """Block by block. The rows of a matrix follow one another."""
    with wrap_read_errors(path), open_bytes(path) as file:
        dtype, start, promised = _layout(path, file.read(1 << 16))
        file.seek(start)
        count = 0
        while block := file.read(BLOCK_BYTES):
            if len(block) % dtype.itemsize:
                raise DataError(path, f"it ends within a token id of {dtype.itemsize} bytes", "Write it again.")
            yield checked(ids := np.frombuffer(block, dtype), path)
            count += len(ids)
    if promised not in (None, count):
        raise DataError(path, f"its header promises {promised:,} token ids, and it has {count:,}", "Write it again.")


def checked(ids: Shaped[ndarray, " token"], where: Path | str) -> Ids:
    if len(ids) and not (ids.dtype.kind in "iu" and ids.min() >= 0 and ids.max() < MOST_IDS):
        cause = f"it holds other values than token ids, which are whole numbers from 0 to {MOST_IDS - 1:,}"
        raise DataError(where, cause, _SAVE)
    return ids


def _layout(path: Path, head: bytes) -> tuple[np.dtype, int, int | None]:
    """The type, where the ids start, and how many there should be."""
    if head.startswith(_NPY):
        dtype, start, shape = _npy_layout(path, head)
        return dtype, start, math.prod(shape)
    if head.startswith((b"PK\x03\x04", b"\x80\x02\x8a\x0a", b"\x80\x04\x95", b"\x80\x05\x95")):
        raise DataError(path, "it is a PyTorch file, an archive or a pickle", _SAVE)
    words = np.frombuffer(head[: len(head) // 8 * 8], "<u4")
    if (
        len(head) >= _HEADER_BYTES
        and (kind := tuple(words[:2].tolist()))[0] // 10_000 == 2024
        and not words[8:256].any()
    ):
        if kind not in _LLMC:
            raise DataError(path, f"its header {kind} is none of llm.c's for token ids", _SAVE)
        return np.dtype(_LLMC[kind]), _HEADER_BYTES, int(words[2])
    if len(words) and words.max() < MOST_IDS:  # as uint16, every other id would be below 16
        if not words[1::2].any():
            return np.dtype("<u8"), 0, None
        if words.max() < 1 << 16 or (np.median(words >> 16) < 2 and (words & 0xFFF0).any()):
            return np.dtype("<u4"), 0, None
    if len(words) >= _FEWEST and (other := _other_numbers(words)):
        raise DataError(path, f"it has no header, and seems to hold {other}, not uint16", _AS_NPY)
    return np.dtype("<u2"), 0, None


def _other_numbers(words: UInt32[ndarray, " word"]) -> str | None:
    exponents = words >> 23 & 0xFF
    if np.mean((exponents > 100) & (exponents < 150)) > 0.9:
        return "floats"
    low, high = (np.bincount(words.view(np.uint8)[start::2], minlength=256) / len(words) / 2 for start in (0, 1))
    if high[0xF0:].sum() > 0.25:
        return "signed numbers"
    return "single bytes" if np.abs(low - high).sum() < 0.3 and 0.02 < high.max() < 0.9 else None


def _npy_layout(path: Path, head: bytes) -> tuple[np.dtype, int, tuple[int, ...]]:
    file, header = io.BytesIO(head), np.lib.format
    try:
        read = header.read_array_header_1_0 if header.read_magic(file) == (1, 0) else header.read_array_header_2_0
        shape, by_column, dtype = read(file)
    except ValueError:
        raise DataError(path, "its header is damaged", "Write it again.") from None
    if dtype.kind not in "iu" or len(shape) not in (1, 2) or (by_column and min(shape) > 1 and len(shape) > 1):
        raise DataError(path, f"it holds {dtype} of shape {shape}, and no row or rows of token ids", _SAVE)
    if shape[1:] and 1 < shape[1] < _FEWEST_KINDS:
        raise DataError(path, f"its rows of {shape[1]} values are too short to be token ids", _SAVE)
    return dtype, file.tell(), shape


def usual_end(ids: Ids) -> int | None:
    return int(ids.max()) if len(ids) and ids.max() in USUAL_ENDS else None


def first_rows(path: Path) -> Int[ndarray, "row token"] | None:
    """Of a matrix."""
    with wrap_read_errors(path), open_bytes(path) as file:
        head = file.read(1 << 16)
    if not head.startswith(_NPY) or len(shape := _npy_layout(path, head)[2]) < 2 or not all(shape):
        return None
    ids = next(read_ids(path))
    return ids[: len(ids) // shape[1] * shape[1]].reshape(-1, shape[1])


def padding_of(rows: Int[ndarray, "row token"]) -> int | None:
    """The id, if any, that comes in runs at the rows' ends, or at their starts, and nowhere else."""
    for each in (rows, rows[:, ::-1]) if len(rows) > 1 and rows.shape[1] > 2 else ():
        if len(doubled := each[each[:, -1] == each[:, -2], -1]) > 1:
            pads = each == (pad := int(np.bincount(doubled.astype(np.int64)).argmax()))
            if not (pads[:, :-1] & ~pads[:, 1:]).any() and not pads.all():
                return pad
    return None


def may_be_tokens(ids: Ids) -> bool:
    """A measured series moves smoothly, or has few values. Ids jump about."""
    if len(ids) < _FEWEST or len(np.unique(ids)) < _FEWEST_KINDS:
        return False
    ranks = np.searchsorted(np.sort(ids), ids)
    return bool(abs(np.corrcoef(ranks[:-1], ranks[1:])[0, 1]) < _SMOOTH)
