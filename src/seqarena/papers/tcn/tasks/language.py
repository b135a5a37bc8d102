"""The corpora of running text that only this paper uses."""

from seqarena.tasks.text.corpora import CharacterModelling, WordModelling


class PtbWord(WordModelling):
    corpus = "ptb-word"


class Text8(CharacterModelling):
    corpus = "text8"
