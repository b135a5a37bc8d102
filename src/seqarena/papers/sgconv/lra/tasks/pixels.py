"""Long Range Arena's tasks on grey pictures, read one pixel at a time in row order (Tay et al., 2021)."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float32, UInt8
from numpy import ndarray
from pydantic import Field, model_validator

from seqarena.core.batch import Batch, Scored
from seqarena.core.config import Config, S
from seqarena.core.prompting import Answerable, Prompt
from seqarena.core.signature import Classes, Signature, Vectors
from seqarena.datasets.greyscale import read_grey_image
from seqarena.papers.sgconv.common.classification import Classification, SourceConfig, TwoSources, left_out, part_of
from seqarena.papers.sgconv.common.examples import Examples, ExampleSource
from seqarena.papers.sgconv.lra.catalog import PATHFINDER_FOLDERS
from seqarena.papers.sgconv.lra.generators.pathfinder import GeneratedPathfinder
from seqarena.papers.sgconv.lra.readers import cifar
from seqarena.papers.sgconv.lra.readers.pathfinder import load_pathfinder
from seqarena.papers.sgconv.lra.tasks.disc_distance import distance_rule
from seqarena.tasks.base import Indices, fixed_permutation


class Pixels(Classification[S], Answerable):
    side: ClassVar[int]
    centre: ClassVar[float]
    scale: ClassVar[float]
    input_form = "the path of a picture, such as a PNG"

    @property
    def signature(self) -> Signature:
        return Signature(Vectors(1), Classes(len(self.classes)), self.side**2, causal=False, pooled=True)

    def batch(self, split: str, indices: Indices) -> Batch:
        rows, labels = self.examples(split).take(indices)
        return Batch(self._as_sequences(np.stack(rows)), labels)

    def _as_sequences(self, pixels: UInt8[ndarray, "batch pixel"]) -> Float32[ndarray, "batch pixel 1"]:
        return ((pixels.astype(np.float32) - self.centre) / self.scale)[..., None]

    def prompt(self, text: str) -> Prompt:
        if (picture := read_grey_image(text, self.side)) is None:
            raise self.unreadable(text)
        return Prompt(self._as_sequences(picture.reshape(1, -1))[0])


class GreyCifar(Pixels[Config]):
    """CIFAR-10 in grey, as 1,024 standardised pixels. A fixed tenth of the training images is for validation."""

    classes = cifar.CLASSES
    side, centre, scale = cifar.SIDE, 122.6, 61.0
    baseline = "always answer airplane, as a tenth of the images are"

    @cached_property
    def _training(self) -> Examples:
        return cifar.load_cifar(self.store, "train")

    def open(self, name: str) -> ExampleSource:
        return cifar.load_cifar(self.store, "test") if name == "test" else part_of(self._training, name)


class PathfinderConfig(SourceConfig):
    train_size: int = Field(160_000, ge=1, le=2_000_000)
    """Distinct training examples to generate."""
    eval_size: int = Field(20_000, ge=1, le=1_000_000)
    """Examples to generate for the validation split, and for the test split."""
    dashes: int = Field(14, ge=2, le=14)
    """In each of the two curves; fewer are easier. The official files have 6, 9 or 14, and the benchmark is 14."""
    distractors: int = Field(5, ge=0, le=20)
    """Curves of a third that length that are generated around them, where there is room."""
    skip_unreadable: bool = False
    """Leave out official pictures that cannot be read, and say how many, instead of stopping."""

    official_only = ("skip_unreadable",)
    for_both = ("dashes",)

    @model_validator(mode="after")
    def _published(self) -> Self:
        if self.source == "official" and self.dashes not in PATHFINDER_FOLDERS:
            raise ValueError(f"The official files have no task.dashes={self.dashes}. Set it to 14, or to 6 or 9")
        return self


class PathXConfig(PathfinderConfig):
    distractors: int = Field(8, ge=0, le=20)
    """Curves of a third that length that are generated around them, where there is room."""


class Pathfinder(TwoSources[PathfinderConfig], Pixels[PathfinderConfig]):
    """Whether a dashed curve joins two discs, from 32×32 pixels scaled to −1 to 1."""

    config_class: ClassVar[type[Config]] = PathfinderConfig
    classes = ("apart", "joined")
    side, centre, scale = 32, 127.5, 127.5

    @property
    def baseline(self) -> str:  # type: ignore[override]
        if self.settings.source == "generated":
            return "answer from the distance between the discs alone"
        return "always answer apart, as half the pairs of discs are"

    def batch(self, split: str, indices: Indices) -> Batch:
        batch, source = super().batch(split, indices), self.examples(split)
        if isinstance(source, GeneratedPathfinder):
            return replace(batch, facts={"distance": source.distances(indices)})
        return batch

    def baseline_scores(self, batch: Batch) -> Scored:
        if self.settings.source == "generated":
            return distance_rule(self.side, self.settings.dashes).scores(batch)
        return super().baseline_scores(batch)

    @cached_property
    def _official(self) -> Examples:
        return load_pathfinder(self.store, self.side, self.settings.dashes, self.settings.skip_unreadable)

    def read(self, split: str) -> ExampleSource:
        # No split is published, only these shares.
        order = fixed_permutation(len(self._official), key=0)
        tenth = max(1, len(order) // 10)
        parts = {"test": order[:tenth], "valid": order[tenth : 2 * tenth], "train": order[2 * tenth :]}
        return self._official.select(parts[split])

    def generate(self, split: str, size: int) -> ExampleSource:
        return GeneratedPathfinder(split, size, self.side, self.settings.dashes, self.settings.distractors)

    def warnings(self, split: str) -> list[str]:
        skipped = self._official.skipped if self.settings.source == "official" else ()
        return super().warnings(split) + left_out("pictures", skipped)


class PathX(Pathfinder):
    """Pathfinder at 128×128: 16,384 pixels."""

    config_class = PathXConfig
    side = 128
