"""Pretrained classifiers of images, with their own preprocessing."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float32, UInt8
from numpy import ndarray
from PIL import Image
from torch import Tensor

from seqarena.core.config import Config
from seqarena.core.model import ModelInput, Predictor
from seqarena.core.signature import Classes, Signature
from seqarena.models.hub.source import HubSource
from seqarena.papers.sgconv.imagenet.classes import WORDNET_ID, are_official_ids, are_official_names
from seqarena.papers.sgconv.pretrained.classifier import Classifier, HubClassifier, plain
from seqarena.utils.errors import InputError, NeedsOtherCommand
from seqarena.utils.hashing import fingerprint

_SORTED = "sorted"
_SHARE_IN_PLACE = 0.95  # lists in circulation respell a few names, such as the two cranes


class HubPreprocessor:
    def __init__(self, source: HubSource, what: str) -> None:
        with source.opening(f"{what}, saved with its image processor,") as transformers:
            # Pillow's resizing, whether or not torchvision is installed. Version 5 renamed the argument.
            self._processor = transformers.AutoImageProcessor.from_pretrained(
                source.location, trust_remote_code=False, use_fast=False, backend="pil"
            )
            shapes = {self(Image.new("RGB", size)).shape for size in ((64, 48), (40, 90))}
        self.size: int = min(shapes)[0]
        if shapes != {(self.size, self.size, 3)}:
            raise InputError(f"{source.name} does not make every image one square in colour. Choose a model that does.")
        self.written: str = self._processor.to_json_string()
        self.description = f"{self.size}×{self.size} by a model's own processor [{fingerprint(self.written)[:6]}]"

    def __call__(self, image: Image.Image, **options: Any) -> Float32[ndarray, "size size 3"]:
        (pixels,) = self._processor(images=image, **options)["pixel_values"]
        return np.moveaxis(np.asarray(pixels, np.float32), 0, -1)

    def normalise(self, pixels: UInt8[ndarray, "size size 3"]) -> Float32[ndarray, "size size 3"]:
        uncropped = {"do_center_crop": False} if getattr(self._processor, "do_center_crop", False) else {}
        return self(Image.fromarray(pixels), do_resize=False, **uncropped)

    def defaults(self, task_fields: type[Config]) -> dict[str, Any]:
        """So that a record states the size that was used."""
        return {"task.resolution": self.size} if "resolution" in task_fields.model_fields else {}


def match_synsets(names: Sequence[str], classes: Classes) -> list[int] | None:
    """ImageNet's label for each of a model's names, or None if they do not tell.

    Names alone cannot tell the two cranes apart. So the model's order is accepted if its names bear it out.
    """
    in_order = list(range(classes.size))
    if len(names) != classes.size:
        return None
    ids = [synonyms[-1] for synonyms in classes.names]
    own_ids = [match[0] for name in names if (match := WORDNET_ID.search(name))]
    if sorted(own_ids) == ids if ids else are_official_ids(sorted(own_ids)):
        return np.argsort(np.argsort(own_ids)).tolist()
    if are_official_names(names) and (not ids or are_official_ids(ids)):
        return in_order
    whole: dict[str, set[int]] = defaultdict(set)
    loose: dict[str, set[int]] = defaultdict(set)
    for label, (name, *_) in enumerate(classes.names):
        whole[plain(name)].add(label)
        for synonym in (name, *name.split(",")):
            loose[plain(synonym)].add(label)
    exact = [whole[plain(name)] for name in names]
    if all(len(labels) == 1 for labels in exact) and len(set().union(*exact)) == classes.size:
        return [min(labels) for labels in exact]
    borne_out = [place in loose[plain(name)] for place, name in enumerate(names) if loose[plain(name)]]
    return in_order if all(borne_out) and len(borne_out) >= _SHARE_IN_PLACE * classes.size else None


class HubImageClassifier(HubClassifier):
    auto_class = "AutoModelForImageClassification"

    @cached_property
    def preprocessor(self) -> HubPreprocessor:
        return HubPreprocessor(self.source, self.what)

    @property
    def preparation(self) -> str:
        return self.preprocessor.written

    def defaults(self, task_fields: type[Config]) -> dict[str, Any]:
        return self.preprocessor.defaults(task_fields)

    def arguments(self, batch: ModelInput) -> dict[str, Tensor]:
        return {"pixel_values": batch.inputs.permute(0, 3, 1, 2).contiguous()}

    def match(self, names: Sequence[str], classes: Classes) -> list[int] | None:
        return match_synsets(names, classes)

    def build(self, settings: Config, signature: Signature) -> Predictor:
        size = signature.targets.size
        if getattr(settings, "labels", None) == (_SORTED,) and len(self.loaded.labels) == size:
            return Classifier(self.whole_model(), self.arguments, range(size))
        return super().build(settings, signature)

    def _unmatched(self, signature: Signature) -> InputError:
        if self.loaded.missing:
            return super()._unmatched(signature)
        names, size = self.loaded.labels, signature.targets.size
        own = f"{self.name} has {len(names):,} labels, such as '{names[0]}'"
        train = f"seqarena run imagenet {self.name}"
        if len(names) != size:
            return NeedsOtherCommand(
                f"{own}, and ImageNet has {size:,}. Choose another model, or fine-tune it with: {train}"
            )
        return InputError(
            f"{own}, which could not be matched to ImageNet's classes and are never matched by position. If they "
            f"follow the sorted WordNet ids, say so with --set model.labels={_SORTED}. Otherwise list each one's id "
            "in model.labels, or put synset_words.txt beside the images, so that names can be compared."
        )
