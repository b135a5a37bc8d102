"""ImageNet-1k (Russakovsky et al., 2015), trained and scored as ConvNeXt was (Liu et al., 2022)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Float, Float32
from numpy import ndarray
from pydantic import Field

from seqarena.core.batch import Batch, Scored
from seqarena.core.config import Config
from seqarena.core.prompting import Answerable, Prompt
from seqarena.core.signature import Classes, Images, Signature
from seqarena.core.task import BatchRequest, Preprocessor, Resources
from seqarena.metrics.classification import TOP1_ACCURACY, TOP5_ACCURACY
from seqarena.metrics.language import NLL
from seqarena.papers.sgconv.common.classification import left_out
from seqarena.papers.sgconv.imagenet.augmentation import AugmentationConfig, CentreCrop, Picture, augment, mix
from seqarena.papers.sgconv.imagenet.classes import CLASSES, Synsets
from seqarena.papers.sgconv.imagenet.decoding import decode_image, in_parallel
from seqarena.papers.sgconv.imagenet.reader import ImageSplit, find_synsets, load_images
from seqarena.tasks.base import Indices, shuffled
from seqarena.tasks.labels import likeliest
from seqarena.tasks.stored import StoredTask
from seqarena.utils.errors import InputError

_USUAL_PATCH = 16
_MIXED_TOGETHER = 128  # ConvNeXt's authors mix each GPU's share of a batch by itself
_AUGMENTING, _MIXING = 1, 2  # keep their random numbers apart, and apart from those of the epochs
_SEEN = "a pretrained model has usually seen the valid split, which is part of ImageNet's training images"


class ImageNetConfig(AugmentationConfig):
    resolution: int = Field(224, ge=8, le=1024)
    """The side of the square that a model is given."""
    crop: float = Field(0.875, ge=0.1, le=1)
    """The share of an image's short side that evaluation keeps."""
    held_out: float = Field(0.1, gt=0, le=0.5)
    """The share of the training images that is the valid split."""
    skip_unreadable: bool = False
    """Try every image first, leave out those that cannot be read, and say how many, instead of stopping."""


class ImageNet(StoredTask[ImageNetConfig, ImageSplit], Answerable):
    """Photographs in 1,000 classes. The test split is the official validation set; valid is held out of training."""

    config_class: ClassVar[type[Config]] = ImageNetConfig
    metrics = (TOP1_ACCURACY, TOP5_ACCURACY, NLL)
    baseline = "always answer the first class, tench, as one image in a thousand is"
    reads_outputs = True
    in_random_order = True
    hub_role = "image-classification"
    fits = "synsets"
    input_form = "the path of a picture, such as a JPEG"

    def __init__(self, settings: ImageNetConfig, resources: Resources) -> None:
        super().__init__(settings, resources)
        self.preprocessor: Preprocessor = resources.preprocessor or CentreCrop(settings.resolution, settings.crop)
        self._parts: dict[str, ImageSplit] = {}

    @cached_property
    def synsets(self) -> Synsets:
        if stored := (self.resources.fitted or {}).get(self.fits):
            return Synsets(tuple(stored["ids"]), tuple(stored["names"]))
        return find_synsets(self.store)

    def fitted(self) -> dict[str, Any]:
        return {self.fits: asdict(self.synsets)}

    @property
    def signature(self) -> Signature:
        size = self.preprocessor.size
        patches = math.ceil(size / _USUAL_PATCH) ** 2
        return Signature(Images(size), Classes(CLASSES, self.synsets.synonyms), patches, causal=False, pooled=True)

    def open(self, name: str) -> ImageSplit:
        if name == "test":
            return self._part("val")
        images = self._part("train")
        if len(images) < 2:
            raise InputError(f"{images.index.root} has one image, too few to train and validate on. Add more.")
        held = max(1, int(len(images) * self.settings.held_out))
        return images.select(slice(held) if name == "valid" else slice(held, None))

    def _part(self, part: str) -> ImageSplit:
        if part not in self._parts:
            synsets = self.synsets if self.synsets.ids or not self.resources.fitted else find_synsets(self.store)
            self._parts[part] = load_images(self.store, part, synsets, self.settings.skip_unreadable)
        return self._parts[part]

    def _stacked(self, count: int, picture: Callable[[int], Picture]) -> Float32[ndarray, "batch size size 3"]:
        pixels = np.empty((count, self.preprocessor.size, self.preprocessor.size, 3), np.float32)
        in_parallel(lambda row: np.copyto(pixels[row], picture(row)), range(count))
        return pixels

    def batch(self, split: str, indices: Indices) -> Batch:
        images = self.examples(split)
        pixels = self._stacked(len(indices), lambda row: self.preprocessor(images.image(indices[row])))
        return Batch(pixels, images.labels[indices])

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        if not self.settings.augment:
            return super().train_batches(request)
        images = self.examples("train")
        indices = shuffled(request, len(images))

        def picture(row: int) -> Picture:
            # Each row has a generator of its own, so the threads' order does not matter.
            generator = np.random.default_rng([request.seed, request.step, _AUGMENTING, row])
            return augment(images.image(indices[row]), self.settings, self.preprocessor, generator)

        pixels = self._stacked(request.size, picture)
        generator = np.random.default_rng([request.seed, request.step, _MIXING])
        groups = math.ceil(request.size / _MIXED_TOGETHER)
        parts = zip(np.array_split(pixels, groups), np.array_split(images.labels[indices], groups), strict=True)
        return [Batch(pixels, np.concatenate([mix(*part, CLASSES, self.settings, generator) for part in parts]))]

    def baseline_scores(self, batch: Batch) -> Scored:
        outputs = np.full((len(batch.targets), CLASSES), -math.log(CLASSES))
        return Scored(batch, -outputs[:, 0], np.zeros_like(batch.targets), outputs)

    def inactive(self) -> dict[str, str]:
        fixed = ("resolution", "crop") if self.resources.preprocessor else ()
        return super().inactive() | dict.fromkeys(fixed, "a model that does not prepare images in its own way")

    def training_only(self, split: str) -> Sequence[str]:
        own = () if self.resources.preprocessor else ("resolution",)
        return (*AugmentationConfig.model_fields, "held_out", *own)

    def protocol(self) -> dict[str, Any]:
        return {}

    def context(self) -> dict[str, Any]:
        return {"images": self.preprocessor.description}

    def selection(self) -> str:
        return f"Checkpoints are chosen on held-out images, and {_SEEN}." if self.resources.preprocessor else ""

    def warnings(self, split: str) -> list[str]:
        self.examples(split)
        own = [_SEEN] if split == "valid" and self.resources.preprocessor else []
        return own + left_out("images", [name for part in self._parts.values() for name in part.skipped])

    def prompt(self, text: str) -> Prompt:
        try:
            image = decode_image(Path(text).expanduser().read_bytes(), upright=True)
        except (OSError, ValueError, RuntimeError):
            raise self.unreadable(text) from None
        return Prompt(self.preprocessor(image))

    def reply(self, outputs: Float[ndarray, "1 classes"]) -> dict[str, Any]:
        return likeliest(outputs, self.synsets.title, 5)
