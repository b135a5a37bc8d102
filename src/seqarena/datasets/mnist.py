"""MNIST (LeCun, Cortes and Burges, 1998)."""

import gzip
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Int64, UInt8

from seqarena.core.provenance import Provenance, fingerprint
from seqarena.datasets.store import DataStore


@dataclass(frozen=True)
class Digits:
    pixels: UInt8[np.ndarray, "images 784"]
    labels: Int64[np.ndarray, " images"]
    provenance: Provenance


def load_mnist(store: DataStore, split: Literal["train", "test"]) -> Digits:
    prefix, official = {"train": ("train", 60_000), "test": ("t10k", 10_000)}[split]
    images = gzip.decompress(store.find("mnist", [f"{prefix}-images-idx3-ubyte.gz"]).read_bytes())
    classes = gzip.decompress(store.find("mnist", [f"{prefix}-labels-idx1-ubyte.gz"]).read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784).copy()
    labels = np.frombuffer(classes, np.uint8, offset=8).astype(np.int64)
    return Digits(pixels, labels, Provenance.counted(fingerprint(pixels, labels), len(labels), official, "images"))
