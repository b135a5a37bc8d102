"""A user's piano rolls, in a MATLAB file of the form in which Bai et al. (2018) keep JSB Chorales."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar, Literal

from seqarena.core.config import Config
from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.datasets.audio.piano_rolls import PianoRolls, read_piano_rolls
from seqarena.own_data.rules import RULES
from seqarena.own_data.splits.duplicates import COPIES_LEFT_OUT, left_out, marked
from seqarena.own_data.splits.splitting import WITH_COPIES
from seqarena.own_data.tables.folders import refuse_unread, splits_in
from seqarena.own_data.tables.formats.matlab import variable_names
from seqarena.tasks.music import Music
from seqarena.utils.console import note
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

_NAMES = {f"{split}data" for split in SPLITS}


def holds_piano_rolls(path: Path) -> bool:
    return variable_names(path, "cell") >= _NAMES


class OwnMusicConfig(Config):
    copies: Literal["apart", "keep"] = "apart"
    """apart never scores a piece that an earlier split holds too; keep scores all."""
    rules: Literal[1, 2, 3] = RULES
    """1 and 2 read the file as earlier versions did, which their runs need. They can pass over a part of it."""


class OwnMusic(Music):
    config_class: ClassVar[type[Config]] = OwnMusicConfig
    settings: OwnMusicConfig

    @cached_property
    def _splits(self) -> dict[str, PianoRolls]:
        path, found = self.resources.path, {}
        assert path is not None
        further = sorted(filter(splits_in, variable_names(path, "cell") - _NAMES))
        refuse_unread(path, further, self.settings.rules > 2, "Add its pieces to a split's, or clear it.")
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

    @cached_property
    def _fresh(self) -> dict[str, PianoRolls]:
        """Each split, less the pieces that an earlier one has too."""
        found, seen = {}, set[str]()
        for split, rolls in self._splits.items():
            marks = [fingerprint(piece) for piece in rolls.pieces]
            pieces = list(compress(rolls.pieces, (mark not in seen for mark in marks)))
            if not pieces and self.settings.rules < RULES:
                pieces = list(rolls.pieces)
            if not pieces:
                raise InputError(
                    f"In {self.resources.path}, every piece of the {split} split repeats one of an earlier split. Give "
                    "pieces that are new, or score them all the same with --set task.copies=keep."
                )
            found[split] = PianoRolls(pieces, marked(rolls.provenance, len(marks) - len(pieces)))
            seen.update(marks if self.settings.copies == "apart" else ())
        return found

    def open(self, name: str) -> PianoRolls:
        return self._splits[name.removesuffix(WITH_COPIES)] if name.endswith(WITH_COPIES) else self._fresh[name]

    def _copies_in(self, split: str) -> int:
        return self.size(split + WITH_COPIES) - self.size(split)

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        return (split, split + WITH_COPIES) if self._copies_in(split) else (split,)

    def protocol(self) -> dict[str, Any]:
        return dict(COPIES_LEFT_OUT) if any(map(self._copies_in, SPLITS)) else {}

    @property
    def longest(self) -> int:  # type: ignore[override]
        return max(len(piece) for rolls in self._splits.values() for piece in rolls.pieces)

    def warnings(self, split: str) -> list[str]:
        seen = {fingerprint(piece) for name in SPLITS[: SPLITS.index(split)] for piece in self.examples(name).pieces}
        copies = sum(fingerprint(piece) in seen for piece in self.examples(split).pieces)
        kept = [f"{copies:,} {split} pieces are copies of earlier splits', which flatters the score"] * bool(copies)
        return kept + left_out(self._copies_in(split), self.size(split + WITH_COPIES), split, "pieces")
