"""Polyphonic music on the splits of Boulanger-Lewandowski et al. (2012)."""

from seqarena.datasets.audio.piano_rolls import PianoRolls
from seqarena.papers.tcn.readers.music import load_jsb, load_nottingham
from seqarena.tasks.music import Music


class JsbChorales(Music):
    longest = 160

    def open(self, name: str) -> PianoRolls:
        return load_jsb(self.store, name)


class Nottingham(Music):
    longest = 1793

    def open(self, name: str) -> PianoRolls:
        return load_nottingham(self.store, name)
