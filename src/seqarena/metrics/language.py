"""Perplexities and bits. Each divides the same summed loss by another count."""

import math
import sys

from jaxtyping import Bool
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.metrics.exact import Proportion, flawless_rows
from seqarena.metrics.ratios import Amount, Ratio, correct, examples, fact, losses, targets


def _exp(nats: float) -> float:
    return math.inf if nats > math.log(sys.float_info.max) else math.exp(nats)


def _perplexity(name: str, per: Amount) -> Ratio:
    return Ratio(name, False, 1.0, losses, per, _exp)


def _bits(name: str, per: Amount) -> Ratio:
    return Ratio(name, False, 0.0, losses, per, lambda nats: nats / math.log(2))


def _whole_words_right(scored: Scored) -> Bool[ndarray, " target"]:
    return flawless_rows(scored, ~correct(scored) | scored.batch.facts["unknown"])


PERPLEXITY = _perplexity("perplexity", targets)
PERPLEXITY_PER_WORD = _perplexity("perplexity_per_word", fact("words"))
BITS_PER_CHARACTER = _bits("bits_per_character", fact("characters"))
BITS_PER_BYTE = _bits("bits_per_byte", fact("bytes"))
UNKNOWN_RATE = Ratio("unknown_rate", False, 0.0, fact("unknown"), targets)

# For batches in which each row's targets are the pieces of one word.
LAST_WORD_PERPLEXITY = _perplexity("perplexity", examples)
LAST_WORD_ACCURACY = Proportion("accuracy", True, 1.0, _whole_words_right, examples)
LAST_WORD_UNKNOWN_RATE = Ratio("unknown_rate", False, 0.0, fact("unknown"), examples)
