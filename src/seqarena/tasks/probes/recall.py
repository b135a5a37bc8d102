"""Recall from the context: MQAR (Arora et al. 2023, arXiv:2312.04927) and the two tasks of Mamba (arXiv:2312.00752)."""

from typing import Literal, TypeVar

import numpy as np
from jaxtyping import Int64
from numpy import ndarray
from numpy.random import Generator
from pydantic import Field

from seqarena.core.batch import Batch
from seqarena.core.prompting import Prompt
from seqarena.core.signature import Signature, Tokens
from seqarena.metrics.classification import ACCURACY, FULLY_CORRECT
from seqarena.tasks.lengths import LONGEST
from seqarena.tasks.probes.base import Example, Ids, Probe, ProbeConfig, unscored

MOST_TOKENS = 2**16
_GAP_EXPONENT = -0.99


class TokenConfig(ProbeConfig):
    length: int = Field(256, ge=1, le=LONGEST)
    """The positions of an example."""
    vocabulary: int = Field(16, ge=4, le=MOST_TOKENS)
    """The number of different tokens, blanks and markers included."""


T = TypeVar("T", bound=TokenConfig)


class TokenProbe(Probe[T]):
    """Its answers are tokens of its input, so the embedding can serve as the softmax's weights."""

    tests_recall = True

    @property
    def signature(self) -> Signature:
        return Signature(Tokens(self.settings.vocabulary), Tokens(self.settings.vocabulary), self.max_length)


class MqarConfig(TokenConfig):
    vocabulary: int = Field(8192, ge=4, le=MOST_TOKENS)
    """The lower half are the keys and the filler 0, and the upper half the values."""
    pairs: int | None = Field(None, ge=1)
    """Pairs of a key and its value. With none they number a quarter of the length, at the test lengths too."""
    filler: Literal["zeros", "random"] = "zeros"
    """What stands between the queries: zeros, or random tokens that are no key or value of the example."""

    def pairs_at(self, length: int) -> int:
        return self.pairs or max(1, length // 4)

    def obstacle(self, length: int) -> str | None:
        pairs = self.pairs_at(length)
        if length < 4 * pairs:
            return f"each of task.pairs takes four positions, so give at least {4 * pairs:,}"
        if self.vocabulary // 2 - 1 < pairs:
            return f"its {pairs:,} keys need task.vocabulary={2 * pairs + 2} or more. Raise that, or lower task.pairs"
        return None


class Mqar(TokenProbe[MqarConfig]):
    """Pairs of a key and a value, and then each key once more, in a random order. Its value is due at that position."""

    config_class = MqarConfig
    metrics = (ACCURACY, FULLY_CORRECT)
    baseline = "always answer the first value that was listed (1 / pairs)"

    def example(self, generator: Generator, length: int, training: bool) -> Example:
        size, pairs = self.settings.vocabulary, self.settings.pairs_at(length)
        keys = 1 + generator.choice(size // 2 - 1, pairs, replace=False)
        values = size // 2 + generator.choice(size - size // 2, pairs, replace=False)
        # The first to ring of these exponential clocks are a weighted draw without replacement.
        gaps = np.arange(1, (length - 2 * pairs) // 2 + 1)
        slots = np.argsort(generator.exponential(size=len(gaps)) / gaps**_GAP_EXPONENT)[:pairs]
        # Early draws are short gaps, so unshuffled, the order of the queries would hint at their answers.
        queries = 2 * pairs + 2 * generator.permutation(slots)
        inputs, targets = np.zeros(length, np.int64), unscored(length)
        if self.settings.filler == "random":
            inputs = generator.choice(np.delete(np.arange(size), np.concatenate([keys, values])), length)
        inputs[: 2 * pairs : 2], inputs[1 : 2 * pairs : 2] = keys, values
        inputs[queries], targets[queries] = keys, values
        return inputs, targets

    def trivial_answers(self, batch: Batch) -> Int64[ndarray, " target"]:
        return batch.inputs[batch.places[0], 1]


class CopyConfig(TokenConfig):
    tokens: int = Field(16, ge=1)
    """How many are to be copied."""

    def obstacle(self, length: int) -> str | None:
        if length <= 2 * self.tokens:
            return f"it should exceed twice task.tokens, which is {self.tokens:,}. Raise it, or lower that"
        return None


class SelectiveCopy(TokenProbe[CopyConfig]):
    """Tokens lie at random places among zeros. They are due in their order, at as many markers that end the row."""

    config_class = CopyConfig
    metrics = (ACCURACY, FULLY_CORRECT)
    baseline = "always answer 1 (1 / the number of tokens that can be copied)"
    input_form = 'the tokens among their blanks, without the markers, as in "0 7 0 0 3 0"'
    lowest = 1
    """The first of the tokens that can be copied, which are all but the blank and the marker."""

    @property
    def blank(self) -> int:
        return 0

    def cue(self, count: int) -> Ids:
        """What ends a row. The answers are due at its last `count` positions."""
        return np.full(count, self.settings.vocabulary - 1)

    def example(self, generator: Generator, length: int, training: bool) -> Example:
        count, targets = self.settings.tokens, unscored(length)
        cue = self.cue(count)
        inputs = np.full(length - len(cue), self.blank)
        targets[-count:] = self.lowest + generator.integers(self.settings.vocabulary - 2, size=count)
        inputs[np.sort(generator.choice(len(inputs), count, replace=False))] = targets[-count:]
        return np.concatenate([inputs, cue]), targets

    def trivial_answers(self, batch: Batch) -> int:
        return 1

    def prompt(self, text: str) -> Prompt:
        inputs = self.typed(text)
        copied = inputs[inputs != self.blank]
        if not len(copied) or copied.max() == self.settings.vocabulary - 1:
            raise self.unreadable(text)
        return Prompt(np.concatenate([inputs, self.cue(len(copied))]), len(copied), " ".join(map(str, copied)))


class InductionConfig(TokenConfig):
    def obstacle(self, length: int) -> str | None:
        return "the trigger, the answer and the trigger again need 3 positions" if length < 3 else None


class Induction(TokenProbe[InductionConfig]):
    """Random tokens, with the trigger 0 at one random place and at the end. What followed the first is due there."""

    config_class = InductionConfig
    baseline = "always answer 1 (1 / the number of tokens beside the trigger)"
    input_form = 'tokens as whole numbers, with the trigger 0 among them and at the end, as in "3 0 7 12 5 0"'

    def example(self, generator: Generator, length: int, training: bool) -> Example:
        inputs, targets = generator.integers(1, self.settings.vocabulary, size=length), unscored(length)
        first = int(generator.integers(length - 2))
        inputs[[first, -1]] = 0
        targets[-1] = inputs[first + 1]
        return inputs, targets

    def trivial_answers(self, batch: Batch) -> int:
        return 1
