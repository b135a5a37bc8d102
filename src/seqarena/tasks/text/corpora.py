"""The house's corpora as tasks, and the bases of those that are read by word or by character."""

from seqarena.metrics import language
from seqarena.tasks.text.fields import SubwordConfig
from seqarena.tasks.text.language_modelling import LanguageModelling


class WordModelling(LanguageModelling):
    unit = "word"
    metrics = (
        language.PERPLEXITY, language.BITS_PER_BYTE, language.PERPLEXITY_PER_WORD, language.BITS_PER_CHARACTER,
        language.NLL, language.UNKNOWN_RATE,
    )  # fmt: skip


class CharacterModelling(LanguageModelling):
    unit = "character"
    metrics = (
        language.BITS_PER_CHARACTER,
        language.PERPLEXITY_PER_WORD,
        language.PERPLEXITY,
        language.BITS_PER_BYTE,
        language.NLL,
    )


class WikiText103(WordModelling):
    corpus = "wikitext-103"


class PtbChar(CharacterModelling):
    corpus = "ptb-char"


class Enwik8(LanguageModelling):
    config_class = SubwordConfig
    corpus = "enwik8"
    unit = "character"
    metrics = (language.BITS_PER_BYTE, language.PERPLEXITY, language.NLL)
    metrics_compare = True
