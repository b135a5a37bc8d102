"""Sequential and permuted MNIST, as in Bai et al. (2018), but with a validation split and a fixed permutation."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Float32, Int64, UInt8
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.core.config import Config
from seqarena.core.prompting import Answerable, Prompt
from seqarena.core.provenance import Provenance
from seqarena.core.signature import Classes, Signature, Vectors
from seqarena.datasets.greyscale import read_grey_image
from seqarena.datasets.store import DataStore
from seqarena.metrics.classification import ACCURACY
from seqarena.metrics.language import NLL
from seqarena.papers.tcn.readers.mnist import Digits, load_mnist
from seqarena.tasks.base import IndexedTask, Indices, fixed_permutation, hold_out

SIDE = 28
PIXELS = SIDE * SIDE
MEAN, DEVIATION = 0.1307, 0.3081
COMMONEST_DIGIT = 1


class SequentialMnist(IndexedTask[Config], Answerable):
    """The 784 pixels in row order, standardised. A fixed tenth of the training images is the validation split."""

    metrics = (ACCURACY, NLL)
    baseline = "always answer 1, the commonest digit"
    input_form = "the path of a picture of one digit, such as a PNG, or 784 pixel values from 0 to 255"
    in_random_order = True
    order: Int64[ndarray, " pixel"] = np.arange(PIXELS)

    @property
    def signature(self) -> Signature:
        return Signature(Vectors(1), Classes(10), PIXELS)

    @property
    def reach(self) -> int:
        return PIXELS

    @cached_property
    def _training(self) -> Digits:
        return load_mnist(DataStore(self.resources.data_dir), "train")

    @cached_property
    def _test(self) -> Digits:
        return load_mnist(DataStore(self.resources.data_dir), "test")

    @cached_property
    def _members(self) -> dict[str, Indices]:
        return hold_out(len(self._training.labels))

    def _digits(self, split: str) -> Digits:
        return self._test if split == "test" else self._training

    def provenance(self, split: str) -> Provenance:
        return self._digits(split).provenance

    def size(self, name: str) -> int:
        return len(self._test.labels if name == "test" else self._members[name])

    def batch(self, split: str, indices: Indices) -> Batch:
        digits = self._digits(split)
        rows = indices if split == "test" else self._members[split][indices]
        return Batch(self._as_sequences(digits.pixels[rows]), digits.labels[rows])

    def _as_sequences(self, pixels: UInt8[ndarray, "batch pixel"]) -> Float32[ndarray, "batch pixel 1"]:
        return ((pixels.take(self.order, axis=1).astype(np.float32) / 255 - MEAN) / DEVIATION)[..., None]

    def baseline_scores(self, batch: Batch) -> Scored:
        return Scored(batch, np.full(len(batch.targets), math.log(10)), np.full_like(batch.targets, COMMONEST_DIGIT))

    def prompt(self, text: str) -> Prompt:
        values = text.replace(",", " ").split()
        if len(values) == PIXELS and all(value.isdecimal() and int(value) < 256 for value in values):
            pixels = np.array([int(value) for value in values], dtype=np.uint8)
        elif (picture := read_grey_image(text, SIDE)) is not None:
            pixels = picture.ravel()
        else:
            raise self.unreadable(text)
        on_white = np.median(pixels) > 127
        note = "The picture was inverted, since MNIST is light on dark." if on_white else ""
        return Prompt(self._as_sequences((255 - pixels if on_white else pixels)[None])[0], note=note)

    def reply(self, outputs: Float[ndarray, "1 10"]) -> dict[str, Any]:
        ranked = np.argsort(-outputs[0]).tolist()
        return {"answer": ranked[0], "probabilities": {str(d): math.exp(outputs[0, d]) for d in ranked[:3]}}


class PermutedMnist(SequentialMnist):
    """Sequential MNIST with one permutation of the pixels, the same for every image, run and seed."""

    order = fixed_permutation(PIXELS, key=1111)
