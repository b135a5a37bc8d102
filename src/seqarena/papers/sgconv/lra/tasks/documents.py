"""Long Range Arena's tasks on documents read as bytes (Tay et al., 2021)."""

from functools import cached_property

from pydantic import Field

from seqarena.core.config import Config
from seqarena.core.prompting import Answerable, Prompt
from seqarena.papers.sgconv.common.classification import TokenClassification, part_of
from seqarena.papers.sgconv.common.examples import Examples, ExampleSource
from seqarena.papers.sgconv.lra.readers.archive import load_pairs
from seqarena.papers.sgconv.lra.readers.imdb import load_reviews


class ReviewConfig(Config):
    length: int = Field(4096, ge=1, le=16_384)
    """The bytes of a review that are read."""


class Reviews(TokenClassification[ReviewConfig], Answerable):
    """Whether an IMDb review is positive, from its bytes. A fixed tenth of the training reviews is for validation."""

    config_class = ReviewConfig
    classes = ("negative", "positive")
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
