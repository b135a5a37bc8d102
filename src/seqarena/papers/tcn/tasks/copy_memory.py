"""The copy memory task, as in Bai et al. (2018)."""

import math
import re
from typing import Any

import numpy as np
from jaxtyping import Float, Int64
from pydantic import Field

from seqarena.core.batch import Batch, Scored
from seqarena.core.prompting import Answerable, Prompt
from seqarena.core.signature import Classes, Signature, Vectors
from seqarena.metrics.classification import ACCURACY, accuracy_where
from seqarena.metrics.language import NLL
from seqarena.tasks.base import Indices
from seqarena.tasks.lengths import GradedConfig, GradedTask

RECALLED = 10
DIGITS = 8
MARKER = 9


class CopyMemoryConfig(GradedConfig):
    length: int = Field(1000, ge=1, le=100_000)
    """The wait, T. A sequence has T + 20 positions."""


class CopyMemory(GradedTask[CopyMemoryConfig], Answerable):
    """Ten digits from 1 to 8, T − 1 blanks and eleven 9s, as one channel. The last ten outputs repeat the digits.

    `nll` and `accuracy` cover every position, blanks included, as in the paper; `recall_accuracy` covers the ten.
    """

    config_class = CopyMemoryConfig
    metrics = (NLL, accuracy_where("recall_accuracy", "recalled"), ACCURACY)
    baseline = "no memory: blanks, then a guess"
    input_form = "ten digits from 1 to 8, as in 3141582653"

    @property
    def signature(self) -> Signature:
        return Signature(Vectors(1), Classes(MARKER + 1), self.max_length)

    def positions(self, length: int) -> int:
        return length + 2 * RECALLED

    @property
    def reach(self) -> int:
        return self.max_length - RECALLED + 1

    def batch(self, split: str, indices: Indices) -> Batch:
        digits = np.stack([g.integers(1, DIGITS + 1, RECALLED) for g in self.generators(split, indices)])
        return self._lay_out(digits, self.length_of(split))

    def _lay_out(self, digits: Int64[np.ndarray, "batch 10"], length: int) -> Batch:
        shape = (len(digits), self.positions(length))
        inputs, targets = np.zeros(shape, dtype=np.float32), np.zeros(shape, dtype=np.int64)
        inputs[:, :RECALLED] = targets[:, -RECALLED:] = digits
        inputs[:, -RECALLED - 1 :] = MARKER
        flat = targets.ravel()
        return Batch(inputs[..., None], flat, scored=np.ones(shape, dtype=bool), facts={"recalled": flat > 0})

    def baseline_scores(self, batch: Batch) -> Scored:
        recalled = batch.facts["recalled"]
        return Scored(batch, recalled * math.log(DIGITS), recalled.astype(np.int64))

    def prompt(self, text: str) -> Prompt:
        digits = re.sub(r"[\s,]", "", text)
        if not re.fullmatch(f"[1-{DIGITS}]{{{RECALLED}}}", digits):
            raise self.unreadable(text)
        batch = self._lay_out(np.array([list(map(int, digits))]), self.settings.length)
        return Prompt(batch.inputs[0], RECALLED, expected=digits)

    def reply(self, outputs: Float[np.ndarray, "10 10"]) -> dict[str, Any]:
        return {"answer": "".join(map(str, outputs.argmax(axis=1)))}
