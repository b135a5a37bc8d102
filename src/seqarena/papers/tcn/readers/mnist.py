"""MNIST (LeCun, Cortes and Burges, 1998), from IDX files or Parquet."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Int64, UInt8

from seqarena.core.provenance import Provenance
from seqarena.datasets.greyscale import grey_rows
from seqarena.datasets.io.parquet import is_parquet
from seqarena.datasets.io.reading import DataError, open_bytes, reading
from seqarena.datasets.prepared import prepare, read_json, write_json
from seqarena.datasets.store import DataStore
from seqarena.utils.hashing import fingerprint

_SHAPE = (28, 28)


@dataclass(frozen=True)
class Digits:
    pixels: UInt8[np.ndarray, "images 784"]
    labels: Int64[np.ndarray, " images"]
    provenance: Provenance

    def __len__(self) -> int:
        return len(self.labels)


def load_mnist(store: DataStore, split: str) -> Digits:
    files = store.locate("mnist", split)

    def build(folder: Path) -> None:
        pixels, labels = _read(files.paths)
        np.save(folder / "pixels.npy", pixels)
        np.save(folder / "labels.npy", labels)
        write_json(folder / "fingerprint.json", fingerprint(pixels, labels))

    folder = prepare(store.cache, f"mnist/{split}", files.paths, build)
    # Copy-on-write, since torch warns about arrays that it cannot write to.
    pixels, labels = np.load(folder / "pixels.npy", mmap_mode="c"), np.load(folder / "labels.npy")
    return Digits(pixels, labels, files.provenance(read_json(folder / "fingerprint.json"), len(labels)))


def _read(paths: Sequence[Path]) -> tuple[UInt8[np.ndarray, "images 784"], Int64[np.ndarray, " images"]]:
    if is_parquet(paths[0]):
        rows = list(grey_rows(paths, "image", _SHAPE[0]))
        images = np.array([np.frombuffer(pixels, np.uint8) for pixels, _ in rows])
        labels = np.array([label for _, label in rows])
    else:
        images, labels = _read_idx(paths[0], _SHAPE), _read_idx(paths[1], ())
    if len(images) != len(labels) or not len(labels):
        raise DataError(paths[-1], f"it has {len(labels):,} labels for {len(images):,} images")
    if not np.isin(labels, range(10)).all():
        raise DataError(paths[-1], "it has labels other than 0 to 9")
    return images.reshape(len(images), -1), labels.astype(np.int64)


def _read_idx(path: Path, shape: tuple[int, ...]) -> UInt8[np.ndarray, "items ..."]:
    with reading(path), open_bytes(path) as file:
        content = file.read()
        rank = 1 + len(shape)
        header = 4 + 4 * rank
        if len(content) < header or content[:4] != bytes([0, 0, 8, rank]):
            raise ValueError(f"it is not an IDX file of {'images' if shape else 'labels'}")
        count, *found = struct.unpack_from(f">{rank}I", content, 4)
        if tuple(found) != shape:
            raise ValueError(f"its images are {found[0]}×{found[1]}, not 28×28")
        if len(content) != (promised := header + count * math.prod(shape)):
            raise ValueError(f"it holds {len(content):,} bytes where its header promises {promised:,}")
        return np.frombuffer(content, np.uint8, offset=header).reshape(count, *shape)
