"""What a user asked `score` for, and the limits on it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from seqarena.metrics.catalog import METRICS
from seqarena.own_data.scoring.columns import KINDS
from seqarena.own_data.scoring.prediction_file import PredictionFile
from seqarena.own_data.tables.cells.labels import Labels
from seqarena.own_data.tables.cells.spellings import Spellings, require_one_spelling
from seqarena.utils.errors import InputError, require_range, unknown_name

_SYNONYMS = {
    "acc": "accuracy", "bpc": "bits_per_character", "ppl": "perplexity", "mcc": "matthews", "log_loss": "nll",
    "cross_entropy": "nll", "exact_match": "fully_correct_output_rate", "auc": "auroc", "roc_auc": "auroc",
    "ap": "average_precision", "auprc": "average_precision", "r2_score": "r2",
}  # fmt: skip


@dataclass(frozen=True)
class ScoreConfig:
    file: Path
    metrics: Sequence[str] = ()
    targets: Path | None = None
    against: Path | None = None
    prediction: str | None = None
    target: str | None = None
    id: str | None = None
    kind: str | None = None
    by: str | None = None
    positive: str | None = None
    classes: Sequence[str] | None = None
    series: str | None = None
    history: Path | None = None
    season: int | None = None
    spellings: str = "ask"
    used: set[str] = field(default_factory=set)
    """Those of `kind`, `positive` and `classes` that made a difference."""

    def __post_init__(self) -> None:
        if self.kind not in (None, *KINDS):
            raise unknown_name("kind", str(self.kind), KINDS)
        if self.spellings not in get_args(Spellings):
            raise unknown_name("value for --spellings", self.spellings, get_args(Spellings))
        if self.classes is not None and len(set(self.classes)) < max(2, len(self.classes)):
            raise InputError("--classes needs two or more different labels, in the order of the scores: cat,dog.")
        if "mase" in self.metrics and self.history is None:
            raise InputError(
                "mase divides by the changes of each series before the forecast. Give those steps with --history FILE, "
                "and for seasonal data the length of a season with --season N."
            )
        if "mase" not in self.metrics and (self.history or self.season is not None):
            raise InputError("--history and --season would have no effect: they need the metric mase. Leave them out.")
        require_range("--season", 1 if self.season is None else self.season, 1, 1_000_000)

    def open(self, path: Path) -> PredictionFile:
        return PredictionFile(path, (self.prediction, self.target, self.by, self.series), self.id)

    def labels(self) -> Labels:
        return Labels(merges_spellings=self.spellings == "same")

    def require_one_spelling(self, names: Iterable[str], what: str, file: PredictionFile) -> None:
        if self.spellings == "ask":
            require_one_spelling(names, what, file.path, "--spellings ")

    def require_all_used(self) -> None:
        needs = {
            "kind": "a metric of labels or of probabilities",
            "positive": "f1, auroc, average_precision, or one probability or logit for two labels",
            "classes": "a score for each class",
        }
        for option, need in needs.items():
            if getattr(self, option) is not None and option not in self.used:
                raise InputError(f"--{option} would have no effect: it needs {need}. Leave it out.")


def read_classes(given: str) -> list[str]:
    """With commas, or as a range of numbers such as 1..10."""
    if ends := re.fullmatch(r"(\d{1,6})\.\.(\d{1,6})", given.strip()):
        return [str(number) for number in range(int(ends[1]), int(ends[2]) + 1)]
    return given.split(",")


def read_metrics(given: str | Sequence[str]) -> list[str]:
    names = [name.strip() for part in ([given] if isinstance(given, str) else given) for name in part.split(",")]
    for name in names:
        if name not in METRICS:
            if ours := _SYNONYMS.get(name.lower()):
                raise InputError(f"Unknown metric '{name}'. Here it is called '{ours}'.")
            raise unknown_name("metric", name, METRICS)
    return list(dict.fromkeys(names))
