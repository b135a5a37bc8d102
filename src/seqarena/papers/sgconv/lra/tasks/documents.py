"""Long Range Arena's tasks on documents read as bytes (Tay et al., 2021)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import Field, PositiveInt

from seqarena.core.batch import Batch
from seqarena.core.config import Config, Probability
from seqarena.core.prompting import Answerable, Prompt
from seqarena.core.task import BatchRequest
from seqarena.papers.sgconv.common.classification import TokenClassification, part_of
from seqarena.papers.sgconv.common.examples import Examples, ExampleSource, Row
from seqarena.papers.sgconv.lra.readers.archive import load_pairs
from seqarena.papers.sgconv.lra.readers.imdb import load_reviews

_MASK = 0xFF  # UTF-8 never uses it


class ReviewConfig(Config):
    length: int = Field(4096, ge=1, le=16_384)
    """The bytes of a review that are read."""
    crop: PositiveInt | None = None
    """Train on at most this many of those bytes, from a random place; none for all of them."""
    masked_words: Probability = 0.0
    """The share of a training review's words whose bytes are hidden, drawn afresh each time."""


class Reviews(TokenClassification[ReviewConfig], Answerable):
    """Whether an IMDb review is positive, from its bytes. A fixed tenth of the training reviews is for validation."""

    config_class = ReviewConfig
    classes = ("negative", "positive")
    aids = ("crop", "masked_words")
    baseline = "always answer negative, as half the reviews are"
    input_form = 'the text of a review, as in "A dull plot, badly acted."'

    @property
    def max_length(self) -> int:
        return self.settings.length

    @cached_property
    def _training(self) -> Examples:
        return load_reviews(self.store, "train")

    def open(self, name: str) -> ExampleSource:
        return load_reviews(self.store, "test") if name == "test" else part_of(self._training, name)

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        generator = np.random.default_rng([0, request.seed, request.step, 1])
        rows, labels = self.examples("train").take(self.train_indices(request))
        return [self.padded([self._augmented(row[: self.max_length], generator) for row in rows], labels)]

    def _augmented(self, review: Row, generator: np.random.Generator) -> Row:
        size = min(len(review), self.settings.crop or len(review))
        kept = review[generator.integers(len(review) - size + 1) :][:size]
        spaces = kept == ord(" ")
        words = spaces.cumsum()
        hidden = generator.random(words[-1] + 1) < self.settings.masked_words
        return np.where(hidden[words] & ~spaces, _MASK, kept)

    def prompt(self, text: str) -> Prompt:
        if not text.strip():
            raise self.unreadable(text)
        return self.prompt_of(text.encode(errors="replace"))


class PairConfig(Config):
    length: int = Field(4000, ge=1, le=16_384)
    """The bytes of each paper that are read."""


class Citations(TokenClassification[PairConfig]):
    """Whether a citation links two papers. One model reads each alone, and a small network compares the results."""

    config_class = PairConfig
    classes = ("unrelated", "linked")
    paired = True
    baseline = "always answer unrelated"

    @property
    def max_length(self) -> int:
        return self.settings.length

    def open(self, name: str) -> ExampleSource:
        return load_pairs(self.store, "eval" if name == "valid" else name)
