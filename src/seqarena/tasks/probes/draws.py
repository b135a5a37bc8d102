"""What `Generator.integers` would draw from each of a batch's generators, for all of them at once."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Int64
from numpy import ndarray


class Draws:
    """A draw scales the next word of 32 bits (Lemire 2019, arXiv:1805.10941). A limit of 1 takes none."""

    def __init__(self, generators: Iterable[np.random.Generator], count: int) -> None:
        raw = np.array([each.bit_generator.random_raw((count + 1) // 2) for each in generators], "<u8")
        self._words, self._rows = raw.view("<u4").astype(np.int64), np.arange(len(raw))[:, None]
        self.may_differ = False
        """Whether NumPy might have rejected a word as biased. That is rare, and shifts all later ones."""

    def below(
        self, limit: int | Int64[ndarray, "batch 1"], places: Int64[ndarray, "... draw"]
    ) -> Int64[ndarray, "batch draw"]:
        """From the words at these places. The limit must be under 2³¹."""
        scaled = self._words[self._rows, places] * limit
        self.may_differ |= bool(((scaled & 0xFFFFFFFF) < limit).any())
        return scaled >> 32
