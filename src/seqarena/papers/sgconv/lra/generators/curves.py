"""Where the dashes of Pathfinder (Linsley et al., 2018) lie, for many images at once. A point is x + iy.

A curve is a chain of equal links, each a dash with a margin at both ends. It turns by δ from one link to the next with
weight cos²(continuity · δ), and keeps clear of the border and of every other dash.

Departures: the published generator rounds to whole pixels and looks for room in a mask. Here points are not rounded,
and room is measured between the ends of dashes, so curves never touch. At a dead end it starts both curves again,
hundreds of times for an image; here the curve takes a few dashes back.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Complex64, Float, Float32
from numpy import ndarray

from seqarena.tasks.base import Indices

Dashes = Complex64[ndarray, "image dash 2"]
"""The tail and the head of each dash; NaN where there is none."""
Points = Complex64[ndarray, "image ..."]
Margins = Float32[ndarray, " image"]
Fits = Bool[ndarray, " image"]

_PADDING = 1
_CHOICES, _DISTRACTOR_ATTEMPTS = 12, 5
_MOST_UNDONE, _DEAD_ENDS = 7, 64


@dataclass(frozen=True)
class Style:
    """Lengths are in pixels."""

    side: int
    dash_length: float
    thickness: float
    margins: tuple[int, ...]
    """One is drawn for each image."""
    disc_radius: float
    seed_distance: float
    """Between the starts of the two curves."""
    continuity: float
    curve_contrast: float
    distractor_contrast: float


# From lra_benchmarks/data/pathfinder.py in google-research/long-range-arena.
STYLES = {
    32: Style(32, 2, 0.5, (1,), 1.5, 7, 1.0, 1.5, 2.0),
    128: Style(128, 5, 1.5, (2, 3), 3, 20, 1.8, 0.9, 0.9),
}


class Canvas:
    """A number of images. `start` and `extend` add a dash to each of `rows`, and say in which there was room."""

    def __init__(self, style: Style, generator: np.random.Generator, dashes: Dashes, margins: Margins) -> None:
        self.style, self.generator, self.dashes, self.margins = style, generator, dashes, margins

    def directions(self, *shape: int) -> Points:
        return _unit(2 * np.pi * self.generator.random(shape, np.float32))

    def places(self, border: float, *shape: int) -> Points:
        x, y = border + (self.style.side - 1 - 2 * border) * self.generator.random((2, *shape), np.float32)
        return x + 1j * y

    def start(self, rows: Indices, slots: Indices, tails: Points) -> Fits:
        directions = self.directions(len(rows), _CHOICES)
        return self._choose(rows, slots, self.dashes[rows], tails, directions, np.ones(directions.shape))

    def extend(self, rows: Indices, slots: Indices) -> Fits:
        """Continue from the dash in the slot before."""
        others = self.dashes[rows]
        tails, heads = others[np.arange(len(rows)), slots - 1].T[..., None]
        others[np.arange(len(rows)), slots - 1] = np.nan  # a curve's own last dash is nearer than any other may be
        # Evenly spaced turns from a random offset, so that each angle can occur.
        shares = (np.arange(_CHOICES, dtype=np.float32) + self.generator.random((len(rows), 1), np.float32)) / _CHOICES
        angles = np.pi * (shares - 0.5)
        before = (heads - tails) / self.style.dash_length
        after = before * _unit(angles / self.style.continuity)
        tails = heads + self.margins[rows, None] * (before + after)
        return self._choose(rows, slots, others, tails, after, np.cos(angles) ** 2)

    def erase(self, rows: Indices, starts: Indices, ends: Indices) -> None:
        slots = np.arange(self.dashes.shape[1])
        which, erased = np.nonzero((starts[:, None] <= slots) & (slots < ends[:, None]))
        self.dashes[rows[which], erased] = np.nan

    def _choose(
        self,
        rows: Indices,
        slots: Indices,
        others: Dashes,
        tails: Points,
        directions: Points,
        weights: Float[ndarray, "image choice"],
    ) -> Fits:
        """Draw one of the dashes that have room, in proportion to its weight."""
        ends = np.empty((len(rows), 2, _CHOICES), np.complex64)
        ends[:, 0], ends[:, 1] = tails, tails + self.style.dash_length * directions
        half, margins = self.style.side / 2, self.margins[rows, None]
        offsets = np.maximum(np.abs(ends.real + 0.5 - half), np.abs(ends.imag + 0.5 - half))
        blocked = offsets > (half - _PADDING - margins)[..., None]
        # Few ends are near enough to block any choice, and only those are measured against each.
        middles, points = ends[:, 0, _CHOICES // 2, None], others.reshape(len(rows), 2 * others.shape[1])
        reach = np.abs(ends - middles[..., None]).max(axis=(1, 2))[:, None] + 2 * margins
        near, which = np.nonzero(np.abs(points - middles) < reach)
        pairs, _, choices = np.nonzero(np.abs(ends[near] - points[near, which, None, None]) < 2 * margins[near, None])
        blocked[near[pairs], 0, choices] = True
        totals = (weights * ~(blocked[:, 0] | blocked[:, 1])).cumsum(axis=1)
        chosen = (totals > totals[:, -1:] * self.generator.random((len(rows), 1))).argmax(axis=1)
        fits: Fits = totals[:, -1] > 0
        self.dashes[rows[fits], slots[fits]] = ends[fits, :, chosen[fits]]
        return fits


def _unit(angles: Float32[ndarray, "..."]) -> Points:
    return np.cos(angles) + 1j * np.sin(angles)  # several times as fast as the complex exponential


def two_curves(style: Style, generator: np.random.Generator, margins: Margins, length: int) -> Dashes:
    """The first `length` slots hold one curve, and the rest the other. The shorter of the two grows next."""
    count = len(margins)
    canvas = Canvas(style, generator, np.full((count, 2 * length, 2), np.nan, np.complex64), margins)
    seeds = np.zeros((count, 2), np.complex64)
    grown, dead_ends = np.zeros((count, 2), np.int64), np.zeros(count, np.int64)
    fresh = np.arange(count)
    while len(rows := np.flatnonzero(grown.min(axis=1) < length)):
        seeds[fresh, 0] = canvas.places(2 * style.seed_distance, len(fresh))
        seeds[fresh, 1] = seeds[fresh, 0] + style.seed_distance * canvas.directions(len(fresh))
        curves = grown[rows].argmin(axis=1)
        slots, new = curves * length + grown[rows, curves], grown[rows, curves] == 0
        fits = np.empty(len(rows), bool)
        if new.any():
            fits[new] = canvas.start(rows[new], slots[new], seeds[rows[new], curves[new], None])
        fits[~new] = canvas.extend(rows[~new], slots[~new])
        grown[rows, curves] += fits

        rows, curves = rows[~fits], curves[~fits]
        grown[rows, curves] = (grown[rows, curves] - generator.integers(2, _MOST_UNDONE + 1, len(rows))).clip(min=0)
        canvas.erase(rows, curves * length + grown[rows, curves], (curves + 1) * length)
        dead_ends[rows] += 1
        fresh = rows[dead_ends[rows] % _DEAD_ENDS == 0]  # one curve has probably walled the other in
        grown[fresh], canvas.dashes[fresh] = 0, np.nan
    return canvas.dashes


def add_distractors(
    style: Style, generator: np.random.Generator, margins: Margins, curves: Dashes, count: int, length: int
) -> Dashes:
    """As published, a distractor for which a few attempts find no room is left out."""
    spare = np.full((len(curves), count * length, 2), np.nan, np.complex64)
    canvas = Canvas(style, generator, np.concatenate([curves, spare], axis=1), margins)
    firsts = np.full(len(curves), curves.shape[1])
    grown, attempts = np.zeros((2, len(curves)), np.int64)
    while len(rows := np.flatnonzero(firsts < canvas.dashes.shape[1])):
        slots, new = firsts[rows] + grown[rows], grown[rows] == 0
        fits = np.empty(len(rows), bool)
        fits[new] = canvas.start(rows[new], slots[new], canvas.places(_PADDING, int(new.sum()), _CHOICES))
        fits[~new] = canvas.extend(rows[~new], slots[~new])
        grown[rows] += fits

        stuck = rows[~fits]
        canvas.erase(stuck, firsts[stuck], firsts[stuck] + length)
        grown[stuck], attempts[stuck] = 0, attempts[stuck] + 1
        over = (grown == length) | (attempts == _DISTRACTOR_ATTEMPTS)
        firsts[over], grown[over], attempts[over] = firsts[over] + length, 0, 0
    return canvas.dashes
