"""Language modelling on a user's text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field

from seqarena.core.config import Config
from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.core.task import Resources, Task
from seqarena.datasets.text.copies import Copies, Span, find_copies, without
from seqarena.datasets.text.corpora import CorpusText
from seqarena.datasets.text.vocabulary import END_OF_LINE, OTHER_CHARACTER, UNKNOWN, Vocabulary
from seqarena.metrics.language import BITS_PER_BYTE
from seqarena.own_data.examples.corpus import CuttingConfig, corpus_files, holds_fasta, load_corpus
from seqarena.own_data.rules import RULES, repeated_lines
from seqarena.own_data.splits.splitting import COPIES_LEFT_OUT, WITH_COPIES, marked
from seqarena.own_data.tables.folders import SplitFiles
from seqarena.tasks.text.language_modelling import CharacterModelling, LanguageConfig, LanguageModelling, WordModelling
from seqarena.tasks.text.tokenizers import Lexicon, Stream, TrainingLexicon, symbols_in
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

_ENOUGH_LEFT = 1000  # characters
_FEWEST_LEFT = 50

_find_copies = lru_cache(maxsize=4)(find_copies)  # every model and seed of a comparison asks


class CorpusConfig(LanguageConfig, CuttingConfig):
    vocabulary: int = Field(20_000, ge=2, le=1_000_000)
    """The most words that are kept, of those that training has at least twice. The others become <unk>."""


class OwnCorpus(LanguageModelling):
    config_class: ClassVar[type[Config]] = CorpusConfig
    version = 2
    settings: CorpusConfig

    def __init__(self, settings: CorpusConfig, resources: Resources, files: SplitFiles | None = None) -> None:
        super().__init__(settings, resources)
        self._files = files or corpus_files(self._path, settings)
        self._earlier: LanguageModelling | None = None
        self._met: dict[str, Sequence[str]] = {}
        """For splits of this text: those of the earlier one that they must not repeat."""
        if not settings.strict or holds_fasta(self._files, settings):  # not the file's bytes
            self.metrics = [metric for metric in self.metrics if metric is not BITS_PER_BYTE]

    def after(self, earlier: Task[Any], scored: str | None, *, as_stored: bool = True) -> Self:
        """The text is scored as it stands, however it was read for the weights, less what they have met."""
        if not isinstance(earlier, LanguageModelling):
            return self
        is_same = earlier.resources.path == self._path
        settings = self.settings.changed(rules=RULES)
        if holds_fasta(self._files, settings) != holds_fasta(self._files, self.settings):
            settings = self.settings  # the weights read a FASTA file's headers too
        task = type(self)(settings, self.resources, self._files if is_same else None)
        task._earlier = earlier
        task._met = {"valid": SPLITS[:1], "test": SPLITS[:2]} | ({scored: SPLITS[:2]} if scored and not is_same else {})
        return task

    def overlap(self, earlier: Task[Any], split: str) -> list[str]:
        return []  # it is among the task's own warnings

    def text_at_hand(self, split: str) -> str:
        return self._texts[split]

    @property
    def _path(self) -> Path:
        assert self.resources.path is not None
        return self.resources.path

    @cached_property
    def _texts(self) -> dict[str, str]:
        return load_corpus(self._path, CuttingConfig.among(dict(self.settings)), self._files)

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        return {split: fingerprint(text) for split, text in self._texts.items()}

    @cached_property
    def _seen_elsewhere(self) -> dict[str, Copies]:
        """By a split's fingerprint: what the weights have met in other texts. It is stored with them."""
        found = {key: Copies(**stored) for key, stored in (self.resources.fitted or {}).get("seen", {}).items()}
        learnt = {split: self._earlier.text_at_hand(split) for split in SPLITS[:2]} if self._earlier else {}
        if any(text != self._texts[split] for split, text in learnt.items()):
            for split, earlier in self._met.items():
                if (copies := _find_copies(self._texts[split], tuple(learnt[name] for name in earlier))).spans:
                    found[self._fingerprints[split]] = copies | found.get(self._fingerprints[split], Copies())
        return found

    @cached_property
    def _copies(self) -> dict[str, Copies]:
        """For each split: the passages that an earlier one has too, or that the weights have met."""
        found = {}
        for number, split in enumerate(SPLITS):
            text, earlier = self._texts[split], tuple(self._texts[name] for name in SPLITS[:number])
            search = _find_copies if self.settings.strict else repeated_lines
            own = search(text, earlier) if earlier else Copies()
            found[split] = own | self._seen_elsewhere.get(self._fingerprints[split], Copies())
        return found

    def _copied(self, split: str) -> int:
        return sum(end - start for start, end in self._copies[split].spans)

    def _leaves(self, split: str, enough: int) -> bool:
        size = len(self._texts[split])
        return size - self._copied(split) >= min(enough, size / 2)

    @cached_property
    def _left_out(self) -> dict[str, Sequence[Span]]:
        """A text that says the same over and over has no new part to be scored on, and stays whole."""
        return {
            split: copies.spans
            for split, copies in (self._copies if self.settings.parts_copies else {}).items()
            if copies.spans and (not copies.by_nature or self._leaves(split, _ENOUGH_LEFT))
        }

    def _text(self, name: str) -> str:
        if name not in self._left_out:
            return self._texts[name.removesuffix(WITH_COPIES)]
        text = without(self._texts[name], self._left_out[name])
        if not (self._leaves(name, _FEWEST_LEFT) and text.strip()):
            raise InputError(
                f"{self._copied(name):,} of the {len(self._texts[name]):,} characters of the {name} split of "
                f"{self._path.name} are copies of text that the model learns from, which leaves too little to score. "
                "Give text that it has not seen, or score what it remembers with --set task.copies=keep."
            )
        return text

    @cached_property
    def lexicon(self) -> Lexicon:
        if self.resources.tokenizer is not None or self.resources.fitted:
            return super().lexicon
        counts: Counter[str] = Counter()
        for symbols in symbols_in(self._texts["train"], self.unit):
            counts.update(symbols)
        if self.unit == "character":
            return TrainingLexicon(Vocabulary.from_counts({OTHER_CHARACTER: 0, **counts}, self.unit, "\n"))
        ranked = sorted((word for word in counts if counts[word] > 1), key=lambda word: (-counts[word], word))
        kept = Counter({word: counts[word] for word in (*ranked[: self.settings.vocabulary], END_OF_LINE)})
        kept[UNKNOWN] += counts.total() - kept.total()
        return TrainingLexicon(Vocabulary.from_counts(kept, self.unit, END_OF_LINE))

    def provenance(self, split: str) -> Provenance:
        whole = Provenance(origin="own", fingerprint=self._fingerprints[split.removesuffix(WITH_COPIES)])
        return marked(whole, self._copied(split) if split in self._left_out else 0)

    def stream(self, split: str) -> Stream:
        if isinstance(self.lexicon, TrainingLexicon) and (unit := self.lexicon.vocabulary.unit) != self.unit:
            raise InputError(f"The model reads by {unit}. Add --set task.unit={unit}.")
        if split not in self._streams:
            self._streams[split] = self.lexicon.stream_of(CorpusText(self._text(split), self.provenance(split)))
        return self._streams[split]

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        return (*super().eval_sets(split, limit), *[split + WITH_COPIES] * (split in self._left_out))

    def protocol(self) -> dict[str, Any]:
        if not self._left_out:
            return super().protocol()
        # Weights from different texts have met different passages, and are then not scored on the same.
        passages = {"passages": fingerprint(repr(self._left_out))[:6]} if self.settings.strict else {}
        return super().protocol() | COPIES_LEFT_OUT | passages

    def fitted(self) -> dict[str, Any]:
        seen = {key: asdict(copies) for key, copies in self._seen_elsewhere.items()}
        return super().fitted() | ({"seen": seen} if seen else {})

    def warnings(self, split: str) -> list[str]:
        own, size = [], len(self._texts[split])
        if replaced := self.stream(split).replaced:
            cost = "its spelling, which perplexity leaves out" if self.unit == "word" else "its bytes"
            own.append(
                f"{replaced:,} {self.unit}s of the {split} split are outside the vocabulary. Each costs the unknown "
                f"symbol and {cost}"
            )
        if self._earlier and not self._earlier.text_at_hand("train"):
            own.append(f"{self._earlier.corpus}, which the run was trained on, is not here to search for copies")
        if not (copied := self._copied(split)):
            return own
        share = f"{copied:,} of the {size:,} {split} characters ({copied / size:.1%})"
        fate = "are left out of the score" if split in self._left_out else "are scored, which flatters the score"
        return [*own, f"{share} are duplicates of text that the model learns from, and {fate}"]

    def inactive(self) -> dict[str, str]:
        unused = dict.fromkeys(("test_share", "valid_share")[: len(self._files) - 1], "a text without such a file")
        learnt = self.unit == "word" and self.resources.tokenizer is None
        unused |= {} if learnt else {"vocabulary": "task.unit=word, and no pretrained model"}
        return super().inactive() | unused

    def training_only(self, split: str) -> Sequence[str]:
        return () if self.resources.tokenizer else (*CuttingConfig.model_fields.keys() - {"copies"}, "vocabulary")


class OwnCharacters(OwnCorpus, CharacterModelling):
    pass


class OwnWords(OwnCorpus, WordModelling):
    pass
