"""A user's piano rolls, in a MATLAB file of the form in which Bai et al. (2018) keep JSB Chorales."""

from functools import cached_property
from pathlib import Path

from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.datasets.audio.music import PianoRolls, read_piano_rolls
from seqarena.datasets.tabular.matlab import variable_names
from seqarena.tasks.audio.music import Music
from seqarena.utils.console import note
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint


def holds_piano_rolls(path: Path) -> bool:
    return {f"{split}data" for split in SPLITS} <= variable_names(path, "cell")


class OwnMusic(Music):
    @cached_property
    def _splits(self) -> dict[str, PianoRolls]:
        path, found = self.resources.path, {}
        assert path is not None
        for split in SPLITS:
            pieces = read_piano_rolls(path, split)
            if min(map(len, pieces)) < 2:
                raise InputError(f"In {path}, a {split} piece has fewer than two frames. Delete it.")
            found[split] = PianoRolls(pieces, Provenance(origin="own", fingerprint=fingerprint(*pieces)))
        train, valid, test = (len(found[split].pieces) for split in SPLITS)
        note(
            f"{path.name}: piano rolls of 88 keys; {train:,} pieces to train on, {valid:,} to validate and "
            f"{test:,} to test."
        )
        return found

    def _rolls(self, split: str) -> PianoRolls:
        return self._splits[split]

    @property
    def longest(self) -> int:  # type: ignore[override]
        return max(len(piece) for rolls in self._splits.values() for piece in rolls.pieces)

    def warnings(self, split: str) -> list[str]:
        seen = {fingerprint(piece) for name in SPLITS[: SPLITS.index(split)] for piece in self._rolls(name).pieces}
        copies = sum(fingerprint(piece) in seen for piece in self._rolls(split).pieces)
        return [f"{copies:,} {split} pieces are copies of earlier splits', which flatters the score"] * bool(copies)
