"""Polyphonic music as piano rolls, scored as in Bai et al. (2018)."""

import re
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Float, Float32, Float64, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch, Scored, pad_rows
from seqarena.core.config import Config
from seqarena.core.prompting import Continuable, Prompt
from seqarena.core.signature import Bits, Signature, Vectors
from seqarena.datasets.audio.piano_rolls import PianoRolls
from seqarena.metrics.language import NLL
from seqarena.tasks.base import Indices
from seqarena.tasks.stored import StoredTask

KEYS = 88
VOICES = 4
LOWEST_NOTE = 21  # as a MIDI number
REST = "-"


class Music(StoredTask[Config, PianoRolls], Continuable):
    """Each frame of 88 keys predicts the next. `nll` sums over the keys and averages over all predicted frames."""

    metrics = (NLL,)
    baseline = "each key's frequency in training"
    input_form = 'frames of MIDI notes from 21 to 108, with - for a rest, as in "60,64,67 - 62,65,69"'
    reads_answers = False
    longest: ClassVar[int]
    """Frames in the longest official piece: a constant, so that a model's shape does not depend on the files."""

    @property
    def signature(self) -> Signature:
        return Signature(Vectors(KEYS), Bits(KEYS, VOICES / KEYS), self.longest, next_step=True)

    def batch(self, split: str, indices: Indices) -> Batch:
        pieces = [self.examples(split).pieces[index].astype(np.float32) for index in indices]
        inputs, lengths = pad_rows([piece[:-1] for piece in pieces])
        scored = np.arange(inputs.shape[1]) < lengths[:, None]
        return Batch(inputs, np.concatenate([piece[1:] for piece in pieces]), scored, lengths)

    @cached_property
    def _frequencies(self) -> Float64[ndarray, " key"]:
        frames = np.concatenate(self.examples("train").pieces)
        return (frames.sum(axis=0, dtype=np.float64) + 1) / (len(frames) + 2)

    def baseline_scores(self, batch: Batch) -> Scored:
        chances = np.where(batch.targets > 0, self._frequencies, 1 - self._frequencies)
        return Scored(batch, -np.log(chances).sum(axis=1))

    def prompt(self, text: str) -> Prompt:
        frames = re.sub(r"\s*,\s*", ",", text).split()
        roll = np.zeros((len(frames), KEYS), dtype=np.float32)
        for row, frame in zip(roll, frames, strict=True):
            for note in frame.split(",") if frame != REST else ():
                if not note.isdecimal() or not 0 <= int(note) - LOWEST_NOTE < KEYS:
                    raise self.unreadable(text)
                row[int(note) - LOWEST_NOTE] = 1
        if not frames:
            raise self.unreadable(text)
        return Prompt(roll)

    def reply(self, outputs: Float[ndarray, "1 key"]) -> dict[str, Any]:
        likeliest = np.argsort(-outputs[0])[: 2 * VOICES]
        chances = {str(key + LOWEST_NOTE): float(outputs[0, key]) for key in likeliest}
        return {"answer": self.spell(outputs > 0.5).strip(), "probabilities": chances}

    def draw(
        self, output: Float[ndarray, " key"], temperature: float, generator: np.random.Generator
    ) -> Float32[ndarray, " key"]:
        chances = output.clip(1e-12, 1 - 1e-12)
        return (np.log(chances / (1 - chances)) > temperature * generator.logistic(size=KEYS)).astype(np.float32)

    def spell(self, elements: Shaped[ndarray, "length key"]) -> str:
        return "".join(f" {','.join(map(str, np.flatnonzero(frame) + LOWEST_NOTE)) or REST}" for frame in elements)
