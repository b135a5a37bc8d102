"""Sequential and permuted MNIST, as in Bai et al. (2018), but with a validation split and a fixed permutation."""

from typing import Any

import numpy as np
from jaxtyping import Float, Float32, Int64, UInt8
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.core.config import Config
from seqarena.core.prompting import Answerable, Prompt
from seqarena.core.signature import Classes, Signature, Vectors
from seqarena.datasets.greyscale import read_grey_image
from seqarena.metrics.classification import ACCURACY
from seqarena.metrics.language import NLL
from seqarena.papers.tcn.readers.mnist import Digits, load_mnist
from seqarena.tasks.base import Indices, fixed_permutation, hold_out
from seqarena.tasks.labels import guessing, likeliest
from seqarena.tasks.stored import StoredTask

SIDE = 28
PIXELS = SIDE * SIDE
MEAN, DEVIATION = 0.1307, 0.3081
COMMONEST_DIGIT = 1


class SequentialMnist(StoredTask[Config, Digits], Answerable):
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

    def open(self, name: str) -> Digits:
        if name == "test":
            return load_mnist(self.store, "test")
        digits = load_mnist(self.store, "train")
        rows = hold_out(len(digits))[name]
        return Digits(digits.pixels[rows], digits.labels[rows], digits.provenance)

    def batch(self, split: str, indices: Indices) -> Batch:
        digits = self.examples(split)
        return Batch(self._as_sequences(digits.pixels[indices]), digits.labels[indices])

    def _as_sequences(self, pixels: UInt8[ndarray, "batch pixel"]) -> Float32[ndarray, "batch pixel 1"]:
        return ((pixels.take(self.order, axis=1).astype(np.float32) / 255 - MEAN) / DEVIATION)[..., None]

    def baseline_scores(self, batch: Batch) -> Scored:
        return guessing(batch, 10, COMMONEST_DIGIT)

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
        return likeliest(outputs, int)


class PermutedMnist(SequentialMnist):
    """Sequential MNIST with one permutation of the pixels, the same for every image, run and seed."""

    order = fixed_permutation(PIXELS, key=1111)
