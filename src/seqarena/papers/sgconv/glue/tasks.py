"""The GLUE benchmark (Wang et al., 2019).

Its test labels are hidden, so `test` is the official development set, and `valid` a fixed tenth of the training set.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Shaped
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.core.metric import Metric
from seqarena.core.provenance import Provenance
from seqarena.core.signature import Classes, Vectors
from seqarena.metrics.classification import ACCURACY, F1, MATTHEWS
from seqarena.metrics.correlation import PEARSON, SPEARMAN
from seqarena.metrics.language import NLL
from seqarena.metrics.regression import MSE, unscaled
from seqarena.papers.sgconv.glue.catalog import TASKS
from seqarena.papers.sgconv.glue.reader import HIGHEST_SIMILARITY, LAYOUTS, load_glue
from seqarena.tasks.base import hold_out
from seqarena.tasks.labels import guessing
from seqarena.tasks.text.base import TextConfig, Texts, TextTask
from seqarena.utils.hashing import fingerprint

HIDDEN = "hidden/"
"""Leads the name of a set whose labels only the GLUE server has."""

_ENTAILS, _DOES_NOT_ENTAIL = ("entailment", "entails"), ("not_entailment", "non-entailment", "no entailment")


class Glue(TextTask[TextConfig]):
    metrics: Sequence[Metric] = (ACCURACY, NLL)
    key: ClassVar[str]
    names: ClassVar[tuple[tuple[str, ...], ...]]
    commonest: ClassVar[int]
    """In the official training set."""
    development: ClassVar[Mapping[str, str]] = {"test": "dev"}
    """Each set of the test split, with its part of the data."""
    server_files: ClassVar[Mapping[str, str]]
    """Each file of a submission, with its part of the data."""
    in_random_order = True

    def __init_subclass__(cls) -> None:
        if "server_files" not in vars(cls):
            cls.server_files = {f"{TASKS[cls.key][0]}.tsv": "test"}
        if "commonest" in vars(cls):
            cls.baseline = f"always answer {cls.names[cls.commonest][0]}"

    @property
    def targets(self) -> Classes | Vectors:
        return Classes(len(self.names), self.names)

    @property
    def sides(self) -> int:
        return len(LAYOUTS[self.key].in_parquet)

    @cached_property
    def _training(self) -> Texts:
        return load_glue(self.store, f"{self.key}/train")

    def open(self, name: str) -> Texts:
        if name in ("train", "valid"):
            return self._training.select(hold_out(len(self._training))[name].tolist())
        return load_glue(self.store, f"{self.key}/{self.development.get(name, name.removeprefix(HIDDEN))}")

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        return tuple(self.development) if split == "test" else (split,)

    def provenance(self, split: str) -> Provenance:
        found = [self.examples(name).provenance for name in self.eval_sets(split, None)]
        worst = next((each for each in found if each.origin != "official"), found[0])
        return worst.model_copy(update={"fingerprint": fingerprint(*(each.fingerprint for each in found))})

    def baseline_scores(self, batch: Batch) -> Scored:
        return guessing(batch, len(self.names), self.commonest)

    def spell_for_server(self, answers: Shaped[ndarray, "example ..."]) -> list[str]:
        return [LAYOUTS[self.key].labels[answer] for answer in answers.tolist()]


class Cola(Glue):
    """Whether an English sentence is grammatical (Warstadt et al.)."""

    key, metrics = "cola", (MATTHEWS, ACCURACY, NLL)
    names, commonest = (("unacceptable", "ungrammatical"), ("acceptable", "grammatical")), 1


class Sst2(Glue):
    """The sentiment of a sentence from a film review (Socher et al.). It trains on phrases, which overlap."""

    key = "sst2"
    names, commonest = (("negative", "neg"), ("positive", "pos")), 1


class Mrpc(Glue):
    """Whether two sentences from the news are paraphrases (Dolan and Brockett). F1 is that of `equivalent`."""

    key, metrics = "mrpc", (F1, ACCURACY, NLL)
    names, commonest = (("not_equivalent", "not paraphrase"), ("equivalent", "paraphrase")), 1


class Stsb(Glue):
    """How alike two sentences are, from 0 to 5 (Cer et al.)."""

    key, metrics = "stsb", (PEARSON, SPEARMAN, MSE)
    baseline = "always answer 2.5"

    @property
    def targets(self) -> Vectors:
        return Vectors(1)

    def fitted(self) -> dict[str, Any]:
        return super().fitted() | unscaled(1)

    def baseline_scores(self, batch: Batch) -> Scored:
        answers = np.full_like(batch.targets, HIGHEST_SIMILARITY / 2)
        return Scored(batch, np.square(answers - batch.targets, dtype=np.float64)[:, 0], answers)

    def spell_for_server(self, answers: Shaped[ndarray, "example 1"]) -> list[str]:
        return [f"{answer:.4f}" for answer in answers[:, 0].clip(0, HIGHEST_SIMILARITY)]


class Qqp(Glue):
    """Whether two questions on Quora ask the same (Iyer et al.). F1 is that of `duplicate`."""

    key, metrics = "qqp", (ACCURACY, F1, NLL)
    names, commonest = (("not_duplicate", "not paraphrase"), ("duplicate", "paraphrase")), 0


class Mnli(Glue):
    """Whether a premise entails or contradicts a hypothesis (Williams et al.). `test` is the matched genres."""

    key = "mnli"
    names, commonest = (_ENTAILS, ("neutral",), ("contradiction", "contradicts")), 2
    development: ClassVar = {"test": "dev_matched", "test/genres=mismatched": "dev_mismatched"}
    server_files: ClassVar = {"MNLI-m.tsv": "test_matched", "MNLI-mm.tsv": "test_mismatched", "AX.tsv": "test_ax"}


class Qnli(Glue):
    """Whether a sentence from Wikipedia answers a question (Rajpurkar et al.)."""

    key = "qnli"
    names, commonest = (_ENTAILS, _DOES_NOT_ENTAIL), 0


class Rte(Glue):
    """Whether a text entails a sentence (Dagan et al., and the later challenges)."""

    key = "rte"
    names, commonest = (_ENTAILS, _DOES_NOT_ENTAIL), 0


class Wnli(Glue):
    """Whether a sentence follows once a pronoun is resolved (Levesque et al.). Few models beat the baseline."""

    key = "wnli"
    names, commonest = (_DOES_NOT_ENTAIL, _ENTAILS), 0
