"""JSB Chorales and Nottingham."""

from functools import partial

from seqarena.datasets.audio.piano_rolls import PianoRolls, read_piano_rolls
from seqarena.datasets.store import DataStore
from seqarena.utils.hashing import fingerprint


def _load(name: str, store: DataStore, split: str) -> PianoRolls:
    files = store.locate(name, split)
    pieces = read_piano_rolls(files.paths[0], split)
    return PianoRolls(pieces, files.provenance(fingerprint(*pieces), sum(map(len, pieces))))


load_jsb, load_nottingham = partial(_load, "jsb"), partial(_load, "nottingham")
