"""A user's piano rolls, in a MATLAB file of the form in which Bai et al. (2018) keep JSB Chorales."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
from jaxtyping import Shaped
from numpy import ndarray

from seqarena.core.config import Config
from seqarena.core.registry import SPLITS
from seqarena.datasets.audio.piano_rolls import PianoRolls, read_piano_rolls
from seqarena.own_data.config import CopiesConfig
from seqarena.own_data.splits.leakage import RelatedExamples, require_new_examples
from seqarena.own_data.splits.splitting import Splits
from seqarena.own_data.tables.folders import refuse_unread, splits_in
from seqarena.own_data.tables.formats.arrays import matlab_cells
from seqarena.own_data.tasks.split_task import SplitTask
from seqarena.tasks.music import KEYS, Music
from seqarena.utils.console import note
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

_NAMES = {f"{split}data" for split in SPLITS}


def holds_piano_rolls(path: Path) -> bool:
    return matlab_cells(path) >= _NAMES


class OwnMusic(SplitTask[Config], Music):
    config_class: ClassVar[type[Config]] = CopiesConfig
    settings: CopiesConfig
    counted = "pieces"

    @cached_property
    def _given(self) -> dict[str, Sequence[ndarray]]:
        further = sorted(filter(splits_in, matlab_cells(self.path) - _NAMES))
        refuse_unread(self.path, further, self.settings.strict, "Add its pieces to a split's, or clear it.")
        given = {split: read_piano_rolls(self.path, split) for split in SPLITS}
        if short := next((split for split in SPLITS if min(map(len, given[split])) < 2), None):
            raise InputError(f"In {self.path}, a {short} piece has fewer than two frames. Delete it.")
        return dict(given)

    @cached_property
    def _pieces(self) -> list[ndarray]:
        return [piece for pieces in self._given.values() for piece in pieces]

    @cached_property
    def _hashes(self) -> Shaped[ndarray, " piece"]:
        return np.array(list(map(fingerprint, self._pieces)))

    @cached_property
    def splits(self) -> Splits:
        parts = np.repeat(np.arange(3, dtype=np.int8), list(map(len, self._given.values())))
        copies = RelatedExamples.of(self._hashes).copies(parts) & self.settings.parts_copies
        if self.settings.strict:
            require_new_examples(parts, copies, str(self.path))
        # Under earlier rules, a split of nothing but copies stays whole.
        splits = Splits(parts, "as the data says").leaving_out(copies & np.isin(parts, parts[~copies]))
        note(f"{self.path.name}: piano rolls of {KEYS} keys. {splits.describe('pieces')}")
        return splits

    def hashes(self, split: str) -> Shaped[ndarray, " piece"]:
        return self._hashes[self.splits.members(split)]

    def open(self, name: str) -> PianoRolls:
        content = fingerprint(*(self._pieces[index] for index in self.splits.whole(name)))
        pieces = [self._pieces[index] for index in self.splits.members(name)]
        return PianoRolls(pieces, self.splits.provenance(name, content))

    @property
    def longest(self) -> int:  # type: ignore[override]
        return max(map(len, self._pieces))
