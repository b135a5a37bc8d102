"""How ConvNeXt's authors prepare images (facebookresearch/ConvNeXt): one crop for scoring, and many for training."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float32, Int64, UInt8
from numpy import ndarray
from numpy.random import Generator
from PIL.Image import Image, Resampling, Transpose
from pydantic import Field

from seqarena.core.config import Config, Fraction, Probability
from seqarena.core.task import Preprocessor
from seqarena.papers.sgconv.imagenet.randaugment import MAX_MAGNITUDE, randaugment

Picture = Float32[ndarray, "size size 3"]

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_CROP_ASPECT = 4 / 3
_ERASED_AREA, _ERASED_ASPECT = (0.02, 1 / 3), 1 / 0.3
_ATTEMPTS = 10


class AugmentationConfig(Config):
    augment: bool = True
    """False trains on the evaluation crop and the plain labels."""
    min_area: float = Field(0.08, gt=0, le=1)
    """The least share of an image that a training crop covers."""
    flip: bool = True
    """Mirror half of the training crops."""
    randaugment: float | None = Field(9.0, ge=0, le=MAX_MAGNITUDE)
    """RandAugment's magnitude, up to 10; none for no RandAugment."""
    erasing: Fraction = 0.25
    """The share of the crops in which a rectangle is replaced by noise."""
    mixup: float = Field(0.8, ge=0, le=100)
    """Mixup's alpha; 0 for none. With CutMix too, a batch gets one or the other."""
    cutmix: float = Field(1.0, ge=0, le=100)
    """CutMix's alpha; 0 for none."""
    smoothing: Probability = 0.1
    """The share of each training label that is spread over all classes."""

    def inactive(self) -> dict[str, str]:
        others = (name for name in AugmentationConfig.model_fields if name != "augment")
        return {} if self.augment else dict.fromkeys(others, "task.augment=true")


@dataclass(frozen=True)
class CentreCrop:
    """Scale the short side to `size / share`, and keep the middle."""

    size: int
    share: float

    @property
    def description(self) -> str:
        return f"{self.size}×{self.size} from the middle of a short side of {int(self.size / self.share)}"

    def __call__(self, image: Image) -> Picture:
        short = int(self.size / self.share)
        scaled = [short * side // min(image.size) for side in image.size]
        corner = [round((side - self.size) / 2) for side in scaled]
        # Only the part that is kept is computed.
        left, top, right, bottom = (
            (start + step) * own / side
            for step in (0, self.size)
            for start, own, side in zip(corner, image.size, scaled, strict=True)
        )
        crop = image.resize((self.size, self.size), Resampling.BICUBIC, (left, top, right, bottom))
        return self.normalise(np.asarray(crop))

    def normalise(self, pixels: UInt8[ndarray, "size size 3"]) -> Picture:
        # By whole rows, since NumPy is slow to broadcast over three values.
        scale, shift = np.tile(1 / (255 * _DEVIATION), self.size), np.tile(_MEAN / _DEVIATION, self.size)
        return (pixels.reshape(self.size, -1) * scale - shift).reshape(pixels.shape)


def augment(image: Image, settings: AugmentationConfig, preprocessor: Preprocessor, generator: Generator) -> Picture:
    size = preprocessor.size
    box = _rectangle(image.size, (settings.min_area, 1), _CROP_ASPECT, generator) or _middle(*image.size)
    crop = image.crop(box).resize((size, size), Resampling.BICUBIC)
    if settings.flip and generator.random() < 0.5:
        crop = crop.transpose(Transpose.FLIP_LEFT_RIGHT)
    if settings.randaugment is not None:
        crop = randaugment(crop, settings.randaugment, generator)
    pixels = preprocessor.normalise(np.asarray(crop))
    if generator.random() < settings.erasing and (
        erased := _rectangle((size, size), _ERASED_AREA, _ERASED_ASPECT, generator)
    ):
        left, top, right, bottom = erased
        pixels[top:bottom, left:right] = generator.standard_normal((bottom - top, right - left, 3), np.float32)
    return pixels


def _rectangle(
    within: tuple[int, int], shares: tuple[float, float], aspect: float, generator: Generator
) -> tuple[int, int, int, int] | None:
    """Of a uniform share of the area, and a log-uniform shape up to `aspect` either way. None if none fitted."""
    for _ in range(_ATTEMPTS):
        area, shape = math.prod(within) * generator.uniform(*shares), aspect ** generator.uniform(-1, 1)
        width, height = round(math.sqrt(area * shape)), round(math.sqrt(area / shape))
        if 0 < width <= within[0] and 0 < height <= within[1]:
            left, top = (int(generator.integers(room + 1)) for room in (within[0] - width, within[1] - height))
            return left, top, left + width, top + height
    return None


def _middle(width: int, height: int) -> tuple[int, int, int, int]:
    across, down = min(width, round(height * _CROP_ASPECT)), min(height, round(width * _CROP_ASPECT))
    left, top = (width - across) // 2, (height - down) // 2
    return left, top, left + across, top + down


def mix(
    images: Float32[ndarray, "batch size size 3"],
    labels: Int64[ndarray, " batch"],
    classes: int,
    settings: AugmentationConfig,
    generator: Generator,
) -> Float32[ndarray, "batch classes"]:
    """Mix each image, in place, with its counterpart from the other end, and give the smoothed targets."""
    own = 1.0
    if settings.cutmix and (not settings.mixup or generator.random() < 0.5):
        size = images.shape[1]
        half = int(size * math.sqrt(1 - generator.beta(settings.cutmix, settings.cutmix))) // 2
        rows, columns = (slice(max(0, at - half), at + half) for at in generator.integers(size, size=2).tolist())
        patch = images[::-1, rows, columns].copy()
        images[:, rows, columns] = patch
        own = 1 - patch.shape[1] * patch.shape[2] / size**2  # the edges may have cut it short
    elif settings.mixup:
        own = float(generator.beta(settings.mixup, settings.mixup))
        others = images[::-1] * (1 - own)
        images *= own
        images += others
    targets = np.full((len(labels), classes), settings.smoothing / classes, np.float32)
    for share, each in ((own, labels), (1 - own, labels[::-1])):
        targets[np.arange(len(labels)), each] += share * (1 - settings.smoothing)
    return targets
