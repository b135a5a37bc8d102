"""Language modelling on a user's corpus."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from seqarena.core.config import Config
from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.core.task import Resources, Task
from seqarena.datasets.io.formats import FASTA, known_format
from seqarena.datasets.text.corpora import keep_only
from seqarena.datasets.text.stored_text import Text
from seqarena.datasets.text.vocabulary import END_OF_LINE, END_OF_TEXT, OTHER_CHARACTER, Vocabulary, count_symbols
from seqarena.metrics.language import BITS_PER_BYTE, BITS_PER_CHARACTER, NLL, PERPLEXITY, PERPLEXITY_PER_WORD
from seqarena.own_data.examples.corpus.fields import CuttingConfig
from seqarena.own_data.examples.corpus.files import CorpusFiles, corpus_files
from seqarena.own_data.examples.corpus.loading import Corpus, describe, load_corpus
from seqarena.own_data.rules import RULES
from seqarena.own_data.splits.splitting import WITH_COPIES, marked
from seqarena.own_data.splits.text_copies import TextCopies
from seqarena.tasks.text.corpora import CharacterModelling, WordModelling
from seqarena.tasks.text.fields import LanguageConfig, SubwordConfig
from seqarena.tasks.text.language_modelling import LanguageModelling
from seqarena.tasks.text.tokenizers import Stream, TrainingLexicon
from seqarena.utils.errors import InputError

_OF_SCORING_TOO = {"copies", "held_out", "text", "goal", "separator", "unit"}


class CorpusConfig(LanguageConfig, CuttingConfig):
    vocabulary: int = Field(20_000, ge=2, le=1_000_000)
    """The most words that are kept, of those that training has at least twice. The others become <unk>."""


class IdsConfig(CorpusConfig):
    unit: Literal["token"] = "token"


class TokensConfig(SubwordConfig, IdsConfig):
    unit: Literal["token"] = "token"


class OwnCorpus(LanguageModelling):
    config_class: ClassVar[type[Config]] = CorpusConfig
    version = 2
    settings: CorpusConfig

    def __init__(self, settings: CorpusConfig, resources: Resources, files: CorpusFiles | None = None) -> None:
        super().__init__(settings, resources)
        assert resources.path is not None
        if (files := files or corpus_files(resources.path, settings)) is None:
            raise InputError(f"The folder {resources.path} holds no corpus. Name one file in it.")
        self._files = files
        self._earlier: LanguageModelling | None = None
        self._met: dict[str, Sequence[str]] = {}
        """For splits of this text: those of the earlier one that they must not repeat."""
        if not settings.strict or files.form == "fasta":  # not the file's bytes
            first = BITS_PER_CHARACTER if self.metrics[0] is BITS_PER_BYTE else self.metrics[0]
            self.metrics = [first, *(metric for metric in self.metrics if metric not in (first, BITS_PER_BYTE))]

    def after(self, earlier: Task[Any], scored: str | None, *, as_stored: bool = True) -> Self:
        """The text is scored as it stands, however it was read for the weights, less what they have met."""
        if not isinstance(earlier, LanguageModelling):
            return self
        is_same, settings = earlier.resources.path == self.resources.path, self.settings
        read_headers = self._files.form != "fasta" and known_format(self._files.all[0]) == FASTA
        if not (settings.strict or read_headers):
            settings = settings.changed(rules=RULES, **{"separator": None, "held_out": None} if is_same else {})
        files = self._files.as_split(self.settings.strict) if is_same else None
        task = type(self)(settings, self.resources, files)
        task._earlier = earlier
        task._met = {"valid": SPLITS[:1], "test": SPLITS[:2]} | ({scored: SPLITS[:2]} if scored and not is_same else {})
        return task

    def overlap(self, earlier: Task[Any], split: str) -> list[str]:
        return []  # it is among the task's own warnings

    def text_at_hand(self, split: str) -> Text:
        return self._corpus.texts[split]

    @cached_property
    def _corpus(self) -> Corpus:
        corpus = load_corpus(self._files, CuttingConfig.among(dict(self.settings)), self._end_among_ids)
        describe(corpus, self._modelled)
        return corpus

    @property
    def _end_among_ids(self) -> int | None:
        return None

    @property
    def _modelled(self) -> str:
        if self.weights_bring_symbols:
            return "read in the model's own symbols"
        if self.reads_subwords:
            return f"modelled in tokens of {self.settings.tokenizer} (or --set task.tokenizer=NAME)"
        other = "word" if self.unit == "character" else "character"
        return f"modelled by {self.unit} (or --set task.unit={other}, or task.tokenizer=bpe:2048)"

    @cached_property
    def _copies(self) -> TextCopies:
        earlier, stored = self._earlier, (self.resources.fitted or {}).get("seen", {})
        learnt = {split: text for split in SPLITS[:2] if earlier and (text := earlier.text_at_hand(split))}
        symbols = "tokens" if self.reads_ids else "characters"
        return TextCopies(self._files.path, self._corpus.texts, symbols, self.settings, stored, learnt, self._met)

    def learnt_vocabulary(self) -> Vocabulary:
        training = self._corpus.texts["train"]
        counts, documents = count_symbols(training, self.unit), self._corpus.has_documents
        if self.unit == "character":
            counts = Counter({OTHER_CHARACTER: 0, **counts})
        else:
            ranked = sorted((word for word in counts if counts[word] > 1), key=lambda word: (-counts[word], word))
            counts = keep_only(counts, ranked[: self.settings.vocabulary])
        if documents:
            counts[END_OF_TEXT] = training.about.documents
        line_end = "\n" if self.unit == "character" else END_OF_LINE
        return Vocabulary.from_counts(counts, self.unit, END_OF_TEXT if documents else line_end)

    @property
    def spaced_as(self) -> None:
        return None

    def training_text(self) -> Text:
        return self._corpus.texts["train"]

    def provenance(self, split: str) -> Provenance:
        text = self._corpus.texts[split.removesuffix(WITH_COPIES)]
        return marked(Provenance(origin="own", fingerprint=text.about.fingerprint), self._copies.left_out_of(split))

    def open_stream(self, split: str) -> Stream:
        if isinstance(self.lexicon, TrainingLexicon) and (unit := self.lexicon.vocabulary.unit) != self.settings.unit:
            raise InputError(f"The model reads by {unit}. Add --set task.unit={unit}.")
        return self.lexicon.stream_of(self._copies.text(split), self.provenance(split))

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        return (*super().eval_sets(split, limit), *[split + WITH_COPIES] * bool(self._copies.left_out_of(split)))

    def protocol(self) -> dict[str, Any]:
        return super().protocol() | self._copies.protocol()

    def fitted(self) -> dict[str, Any]:
        seen = {key: asdict(copies) for key, copies in self._copies.seen_elsewhere.items()}
        return super().fitted() | ({"seen": seen} if seen else {})

    def warnings(self, split: str) -> list[str]:
        own, earlier = [], self._earlier
        if whole := self._corpus.shortened.get(split):
            share = len(self._corpus.texts[split]) / whole
            own.append(f"only the first {share:.1%} of the {split} split is scored; task.held_out=none scores all")
        if replaced := self.stream(split).replaced:
            cost = "its spelling, which perplexity leaves out" if self.unit == "word" else "its bytes"
            own.append(
                f"{replaced:,} {self.unit}s of the {split} split are outside the vocabulary. Each costs the unknown "
                f"symbol and {cost}"
            )
        if earlier and earlier.text_at_hand("train") is None:
            own.append(f"{earlier.corpus}, which the run was trained on, is not here to search for copies")
        elif earlier and earlier.reads_ids != self.reads_ids:
            own.append("token ids are not searched for copies of a text, so the run may have learnt from this split")
        return [*own, *self.lost_by_tokeniser(split), *self._copies.warnings(split)]

    def inactive(self) -> dict[str, str]:
        given = self._corpus.given
        unused = dict.fromkeys(("test_share", "valid_share")[: given - 1], "a text without such a file")
        unused |= {} if self._files.form == "rows" else {"text": "a table"}
        learnt = self.settings.unit == "word" and self.resources.tokenizer is None
        unused |= {} if learnt else {"vocabulary": "task.unit=word, and no pretrained model"}
        return super().inactive() | unused

    def training_only(self, split: str) -> Sequence[str]:
        fields = CuttingConfig.model_fields.keys() - _OF_SCORING_TOO
        return () if self.resources.tokenizer else (*fields, "vocabulary")


class OwnCharacters(OwnCorpus, CharacterModelling):
    pass


class OwnWords(OwnCorpus, WordModelling):
    pass


class OwnTokens(OwnCorpus):
    config_class = TokensConfig
    unit = "character"
    metrics = (BITS_PER_BYTE, PERPLEXITY, BITS_PER_CHARACTER, PERPLEXITY_PER_WORD, NLL)
    metrics_compare = True
