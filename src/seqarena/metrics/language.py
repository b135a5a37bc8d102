"""The negative log-likelihood, perplexities and bits. Each divides a summed loss by another count."""

import math
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.metrics.classification import correct, exact_matches
from seqarena.metrics.ratios import Proportion, Ratio, examples, fact, targets


def _cost_of_tokens(scored: Scored) -> Float64[ndarray, " target"]:
    """With the nats that say which character an unknown symbol stands for."""
    return scored.loss + scored.batch.facts.get("escape", 0)


def _cost_of_text(scored: Scored) -> Float64[ndarray, " target"]:
    """With the nats that spell out what words or subwords leave open."""
    return _cost_of_tokens(scored) + scored.batch.facts.get("spelling", 0)


def _per(unit: str, metric: Ratio, name: str) -> Ratio:
    return replace(metric, name=name, numerator=_cost_of_text, denominator=fact(unit), reads=("loss", unit))


def _whole_words_correct(scored: Scored) -> Bool[ndarray, " target"]:
    return exact_matches(scored, ~correct(scored) | scored.batch.facts["unknown"])


NLL = Ratio("nll", False, 0.0, _cost_of_tokens, targets, needs="loss", reads=("loss",), count_key="tokens")
PERPLEXITY = replace(NLL, name="perplexity", perfect=1.0, transform=np.exp)
PERPLEXITY_PER_WORD = _per("words", PERPLEXITY, "perplexity_per_word")
BITS_PER_CHARACTER = _per("characters", replace(NLL, transform=lambda nats: nats / math.log(2)), "bits_per_character")
BITS_PER_BYTE = _per("bytes", BITS_PER_CHARACTER, "bits_per_byte")
UNKNOWN_RATE = Ratio("unknown_rate", False, 0.0, fact("unknown"), targets)

# For batches in which each row's targets are the pieces of one word.
LAST_WORD_PERPLEXITY = replace(PERPLEXITY, denominator=examples, needs=None)
LAST_WORD_ACCURACY = Proportion("accuracy", True, 1.0, _whole_words_correct, examples)
LAST_WORD_UNKNOWN_RATE = replace(UNKNOWN_RATE, denominator=examples)
