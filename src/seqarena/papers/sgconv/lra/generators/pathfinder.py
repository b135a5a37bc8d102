"""Generated Pathfinder images. Only their geometry is kept, and they are painted when a batch needs them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex64, Float32, Int64
from numpy import ndarray

from seqarena.papers.sgconv.common.examples import Row
from seqarena.papers.sgconv.lra.generators.base import Generated
from seqarena.papers.sgconv.lra.generators.curves import STYLES, Dashes, add_distractors, two_curves
from seqarena.tasks.base import Indices


class Scene(NamedTuple):
    dashes: Complex64[ndarray, "dash 2"]
    discs: Complex64[ndarray, " 2"]
    """At the start of one curve, and at the end of the same one (label 1) or of the other (label 0)."""
    label: int


class GeneratedPathfinder(Generated[Scene]):
    block_size = 1024

    def __init__(self, split: str, size: int, side: int, dashes: int, distractors: int) -> None:
        super().__init__(split, size)
        self.style, self.dashes, self.distractors = STYLES[side], dashes, distractors

    def draw(self, generator: np.random.Generator, count: int) -> list[Scene]:
        margins = generator.choice(np.array(self.style.margins, np.float32), count)
        curves = two_curves(self.style, generator, margins, self.dashes)
        dashes = add_distractors(self.style, generator, margins, curves, self.distractors, max(1, self.dashes // 3))
        # The label is drawn last, so nothing but the discs can depend on it.
        labels, starts = generator.integers(2, size=(2, count))
        ends, rows = np.where(labels == 1, starts, 1 - starts), np.arange(count)
        discs = np.stack([curves[rows, starts * self.dashes, 0], curves[rows, (ends + 1) * self.dashes - 1, 1]], axis=1)
        return list(map(Scene, dashes, discs, labels.tolist()))

    def present(self, items: Sequence[Scene]) -> tuple[list[Row], Int64[ndarray, " example"]]:
        style = self.style
        dashes, discs = np.stack([scene.dashes for scene in items]), np.stack([scene.discs for scene in items])
        pixels = np.zeros((len(items), style.side, style.side), np.float32)
        _paint(pixels, dashes[:, : 2 * self.dashes], style.dash_length, style.thickness, style.curve_contrast)
        _paint(pixels, dashes[:, 2 * self.dashes :], style.dash_length, style.thickness, style.distractor_contrast)
        _paint(pixels, np.stack([discs, discs], axis=2), 0, 2 * style.disc_radius, 1)
        rows = np.rint(255 * pixels.clip(max=1)).astype(np.uint8).reshape(len(items), -1)
        return list(rows), np.array([scene.label for scene in items], np.int64)

    def distances(self, indices: Indices) -> Float32[ndarray, " example"]:
        """Between the discs, in pixels."""
        return np.array([abs(scene.discs[0] - scene.discs[1]) for scene in self.items(indices)], np.float32)

    def lengths(self, indices: Indices) -> Int64[ndarray, "example 1"]:
        return np.full((len(indices), 1), self.style.side**2)


def _paint(
    pixels: Float32[ndarray, "image side side"], dashes: Dashes, length: float, thickness: float, contrast: float
) -> None:
    """Strokes with round ends. A pixel is lit by the share of its width that the stroke covers."""
    images, slots = np.nonzero(~np.isnan(dashes[..., 0]))
    tails, heads = dashes[images, slots].T[..., None]
    reach = math.ceil((length + thickness) / 2 + 0.5)
    steps = np.arange(-reach, reach + 1, dtype=np.float32)
    points = np.round((tails + heads) / 2) + (steps + 1j * steps[:, None]).ravel()
    along = ((points - tails) * np.conj(heads - tails)).real.clip(0, length**2) / (length**2 or 1)
    cover = (thickness / 2 + 0.5 - np.abs(points - tails - along * (heads - tails))).clip(0, min(1, thickness))
    x, y, side = points.real.astype(np.int64), points.imag.astype(np.int64), pixels.shape[1]
    lit = (cover > 0) & (x >= 0) & (x < side) & (y >= 0) & (y < side)
    np.maximum.at(pixels.reshape(-1), ((images[:, None] * side + y) * side + x)[lit], contrast * cover[lit])
