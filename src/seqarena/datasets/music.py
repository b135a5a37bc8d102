"""JSB Chorales and Nottingham as piano rolls (Boulanger-Lewandowski, Bengio and Vincent, 2012)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import UInt8

from seqarena.core.provenance import Provenance, fingerprint
from seqarena.datasets.store import DataStore

_FILES = {"jsb": ("jsb_chorales", "JSB_Chorales.mat"), "nottingham": ("nottingham", "Nottingham.mat")}
_FRAMES = {
    "jsb": {"train": 13_807, "valid": 4_602, "test": 4_725},
    "nottingham": {"train": 176_561, "valid": 45_513, "test": 44_463},
}


@dataclass(frozen=True)
class PianoRolls:
    pieces: list[UInt8[np.ndarray, "frames 88"]]
    provenance: Provenance


def load_piano_rolls(
    store: DataStore, name: Literal["jsb", "nottingham"], split: Literal["train", "valid", "test"]
) -> PianoRolls:
    from scipy.io import loadmat

    folder, file = _FILES[name]
    cells = loadmat(store.find(folder, [file]))[f"{split}data"]
    pieces = [np.ascontiguousarray(piece, np.uint8) for piece in cells.ravel()]
    frames = sum(map(len, pieces))
    return PianoRolls(pieces, Provenance.counted(fingerprint(*pieces), frames, _FRAMES[name][split], "frames"))
