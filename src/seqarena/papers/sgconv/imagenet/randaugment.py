"""RandAugment (Cubuk et al., 2020), in the form that ConvNeXt was trained with: timm's `rand-mM-mstd0.5-inc1`.

Each operation takes a strength from −1 to 1. Those that have no direction use its size.
"""

from collections.abc import Callable

import numpy as np
from PIL import ImageEnhance, ImageOps
from PIL.Image import Image, Resampling, Transform

MAX_MAGNITUDE = 10

_OPERATIONS_DRAWN = 2
_CHANCE = 0.5
_MAGNITUDE_STD = 0.5
_FILL = (124, 116, 104)  # ImageNet's mean colour
_LEVELS = np.arange(256)

Operation = Callable[[Image, float], Image]


def _affine(image: Image, shear: tuple[float, float] = (0, 0), shift: tuple[float, float] = (0, 0)) -> Image:
    matrix = (1, shear[0], shift[0] * image.width, shear[1], 1, shift[1] * image.height)
    return image.transform(image.size, Transform.AFFINE, matrix, Resampling.BICUBIC, fillcolor=_FILL)


def _posterise(image: Image, strength: float) -> Image:
    dropped = 4 + int(4 * abs(strength))
    return image.point((_LEVELS >> dropped << dropped).tolist() * 3)


def _lift_shadows(image: Image, strength: float) -> Image:
    return image.point(np.where(_LEVELS < 128, _LEVELS + int(110 * abs(strength)), _LEVELS).tolist() * 3)


OPERATIONS: dict[str, Operation] = {
    "autocontrast": lambda image, _: ImageOps.autocontrast(image),
    "equalise": lambda image, _: ImageOps.equalize(image),
    "invert": lambda image, _: ImageOps.invert(image),
    "rotate": lambda image, strength: image.rotate(30 * strength, Resampling.BICUBIC, fillcolor=_FILL),
    "posterise": _posterise,
    "solarise": lambda image, strength: ImageOps.solarize(image, 256 - int(256 * abs(strength))),
    "solarise-add": _lift_shadows,
    "colour": lambda image, strength: ImageEnhance.Color(image).enhance(1 + 0.9 * strength),
    "contrast": lambda image, strength: ImageEnhance.Contrast(image).enhance(1 + 0.9 * strength),
    "brightness": lambda image, strength: ImageEnhance.Brightness(image).enhance(1 + 0.9 * strength),
    "sharpness": lambda image, strength: ImageEnhance.Sharpness(image).enhance(1 + 0.9 * strength),
    "shear-x": lambda image, strength: _affine(image, shear=(0.3 * strength, 0)),
    "shear-y": lambda image, strength: _affine(image, shear=(0, 0.3 * strength)),
    "shift-x": lambda image, strength: _affine(image, shift=(0.45 * strength, 0)),
    "shift-y": lambda image, strength: _affine(image, shift=(0, 0.45 * strength)),
}


def randaugment(image: Image, magnitude: float, generator: np.random.Generator) -> Image:
    operations = list(OPERATIONS.values())
    for choice in generator.integers(len(operations), size=_OPERATIONS_DRAWN):
        if generator.random() < _CHANCE:
            size = min(max(generator.normal(magnitude, _MAGNITUDE_STD), 0), MAX_MAGNITUDE) / MAX_MAGNITUDE
            image = operations[choice](image, size if generator.random() < 0.5 else -size)
    return image
