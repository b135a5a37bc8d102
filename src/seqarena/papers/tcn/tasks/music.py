"""Polyphonic music on the splits of Boulanger-Lewandowski et al. (2012)."""

from functools import partial

from seqarena.datasets.audio.piano_rolls import PianoRolls, read_piano_rolls
from seqarena.datasets.store import DataStore
from seqarena.tasks.music import Music
from seqarena.utils.hashing import fingerprint


def _load(name: str, store: DataStore, split: str) -> PianoRolls:
    files = store.locate(name, split)
    pieces = read_piano_rolls(files.paths[0], split)
    return PianoRolls(pieces, files.provenance(fingerprint(*pieces), sum(map(len, pieces))))


load_jsb, load_nottingham = partial(_load, "jsb"), partial(_load, "nottingham")


class JsbChorales(Music):
    longest = 160

    def open(self, name: str) -> PianoRolls:
        return load_jsb(self.store, name)


class Nottingham(Music):
    longest = 1793

    def open(self, name: str) -> PianoRolls:
        return load_nottingham(self.store, name)
