"""Piano rolls, in the MATLAB and JSON forms of the data of Boulanger-Lewandowski, Bengio and Vincent (2012)."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Shaped, UInt8

from seqarena.core.provenance import Provenance
from seqarena.datasets.io.reading import read_text, reading
from seqarena.utils.errors import describe

_PITCHES = range(21, 109)  # the piano's 88 keys, as MIDI numbers


@dataclass(frozen=True)
class PianoRolls:
    pieces: list[UInt8[np.ndarray, "frames 88"]]
    provenance: Provenance

    def __len__(self) -> int:
        return len(self.pieces)


def read_piano_rolls(path: Path, split: str) -> list[UInt8[np.ndarray, "frames 88"]]:
    with reading(path):
        rolls = _read_json(path, split) if path.suffix == ".json" else _read_mat(path, split)
        if not rolls:
            raise ValueError(f"it has no {split} pieces")
        for number, roll in enumerate(rolls, start=1):
            if roll.shape[1:] != (len(_PITCHES),) or not ((roll == 0) | (roll == 1)).all():
                raise ValueError(f"{split} piece {number} is not a table of zeros and ones for 88 keys")
    return [np.ascontiguousarray(roll, np.uint8) for roll in rolls]


def _read_mat(path: Path, split: str) -> list[Shaped[np.ndarray, "..."]]:
    from scipy.io import loadmat

    try:
        variables = loadmat(path, variable_names=[f"{split}data"])
    except Exception as error:  # SciPy raises errors of many kinds on a damaged file
        raise ValueError(f"it is not a complete MATLAB file ({describe(error)})") from error
    return [np.asarray(cell) for cell in np.ravel(variables.get(f"{split}data", []))]


def _read_json(path: Path, split: str) -> list[UInt8[np.ndarray, "frames 88"]]:
    rolls = []
    try:
        for piece in json.loads(read_text(path)).get(split, []):
            rolls.append(np.zeros((len(piece), len(_PITCHES)), np.uint8))
            for frame, pitches in zip(rolls[-1], piece, strict=True):
                if not all(pitch in _PITCHES for pitch in pitches):
                    raise ValueError(f"{split} piece {len(rolls)} has a pitch outside 21 to 108")
                frame[[_PITCHES.index(pitch) for pitch in pitches]] = 1
    except (AttributeError, TypeError) as error:
        raise ValueError("it does not map each split to pieces, each a list of frames of MIDI numbers") from error
    return rolls
