"""CIFAR-10 (Krizhevsky, 2009) in grey, from its binary form, its Python form or Parquet."""

import pickletools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from numpy import ndarray

from seqarena.datasets.greyscale import grey_rows
from seqarena.datasets.io.parquet import is_parquet
from seqarena.datasets.io.reading import open_bytes, reading
from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.common.examples import Example, Examples, prepare_examples

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
SIDE = 32
_VALUES = 3 * SIDE * SIDE
_LUMA = np.array([19595, 38470, 7471], np.uint32)  # ITU-R 601 in 65,536ths, as Pillow rounds it
_BOOKKEEPING = {"PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE", "FRAME", "GET", "BINGET", "LONG_BINGET", "PROTO", "GLOBAL"}

_Batch = tuple[UInt8[ndarray, "image 3072"], list[int]]


def load_cifar(store: DataStore, split: str) -> Examples:
    files = store.locate("cifar10", split)
    read = _from_parquet if is_parquet(files.paths[0]) else _from_batches
    return prepare_examples(store, split, files, lambda: read(files.paths))


def _from_batches(paths: Sequence[Path]) -> Iterator[Example]:
    for path in paths:
        with reading(path), open_bytes(path) as file:
            colours, labels = (_binary if path.suffix == ".bin" else _pickled)(file.read())
            if not set(labels) <= set(range(10)):
                raise ValueError("it has labels other than 0 to 9")
        grey = ((_LUMA @ colours.reshape(len(labels), 3, -1) + 0x8000) >> 16).astype(np.uint8)
        yield from (Example((row.tobytes(),), label) for row, label in zip(grey, labels, strict=True))


def _binary(content: bytes) -> _Batch:
    if not content or len(content) % (1 + _VALUES):
        raise ValueError(f"its {len(content):,} bytes are not a whole number of records of {1 + _VALUES:,}")
    records = np.frombuffer(content, np.uint8).reshape(-1, 1 + _VALUES)
    return records[:, 1:], records[:, 0].tolist()


def _pickled(content: bytes) -> _Batch:
    """The pickle is never loaded. Its constants are listed, and the pixels and labels are picked out of them."""
    labels: list[int] = []
    pixels, in_labels, flag, by_column = b"", False, False, False
    try:
        for operation, value, _ in pickletools.genops(content):
            if operation.name in ("NEWTRUE", "NEWFALSE"):
                flag = operation.name == "NEWTRUE"  # the last before an array's bytes says that it is in Fortran order
            elif operation.name in _BOOKKEEPING or value is None:
                continue
            elif isinstance(value, str | bytes | bytearray):
                text = value.encode("latin-1", "replace") if isinstance(value, str) else bytes(value)
                # Python 3 follows bytes with the name of their encoding when it writes for Python 2.
                in_labels = text == b"labels" or (in_labels and not labels and text == b"latin1")
                if len(text) > len(pixels):
                    pixels, by_column = text, flag
                by_column |= text == b"F"
            elif in_labels:
                labels.append(value)
    except ValueError:
        raise ValueError("it is cut off, or not one of CIFAR-10's Python batches") from None
    if not labels or len(pixels) != len(labels) * _VALUES:
        raise ValueError("it does not hold a list of labels and 3,072 bytes for each, as CIFAR-10's batches do")
    return np.frombuffer(pixels, np.uint8).reshape((-1, _VALUES), order="F" if by_column else "C"), labels


def _from_parquet(paths: Sequence[Path]) -> Iterator[Example]:
    return (Example((pixels,), label) for pixels, label in grey_rows(paths, "img", SIDE))
