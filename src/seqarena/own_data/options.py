"""The arguments of `score` and `export`, each declared once, and the limits on them."""

import os
import re
from collections.abc import Iterable, MutableSet, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Annotated, get_args

from seqarena.metrics.catalog import METRICS
from seqarena.own_data.tables.cells.spellings import Spellings, require_one_spelling
from seqarena.study import options
from seqarena.study.options import Flag, Location, positional
from seqarena.study.request import MAX_SEED
from seqarena.utils.errors import InputError, require_range, unknown_name

LABELS, PROBABILITIES, LOGITS, LOG_PROBS, LOSSES = KINDS = (
    "labels", "probabilities", "logits", "log-probabilities", "losses",
)  # fmt: skip
_SYNONYMS = {
    "acc": "accuracy", "bpc": "bits_per_character", "ppl": "perplexity", "mcc": "matthews", "log_loss": "nll",
    "cross_entropy": "nll", "exact_match": "fully_correct_output_rate", "auc": "auroc", "roc_auc": "auroc",
    "ap": "average_precision", "auprc": "average_precision", "r2_score": "r2",
}  # fmt: skip


def path_of(location: Location) -> Path:
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"A file's path is needed, not a {type(location).__name__}. Save it with numpy.savez first.")
    return Path(location).expanduser()


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    """Which examples of a task are meant."""

    preset: options.Preset = None
    split: options.Split = None
    limit: options.Limit = None
    set: options.Set = None
    config: options.ConfigFile = None
    data_dir: options.DataDir = None


@dataclass(frozen=True)
class ExportOptions(SplitOptions):
    task: Annotated[options.Task, positional("A task's name, or the path of your own data.")]
    to: Annotated[Location, Flag("FILE", "Ends in .jsonl for JSON Lines, or .npz for arrays.")]
    _: KW_ONLY
    overwrite: options.Overwrite = False


@dataclass(frozen=True, kw_only=True)
class _ByTask(SplitOptions):
    out: options.Out = None
    name: Annotated[str | None, Flag("NAME", "In reports. Default: the file's.")] = None
    seed: Annotated[int | None, Flag("N", "Files of one name and several seeds share a row.")] = None


@dataclass(frozen=True, kw_only=True)
class _ByMetric:
    targets: Annotated[Location | None, Flag("FILE", "Holds the targets; joined by id.")] = None
    target: Annotated[str | None, Flag("COLUMN", "If it has no usual name; or several.")] = None
    positive: Annotated[str | int | None, Flag("LABEL", "The one that f1, auroc or a lone score is of.")] = None
    classes: Annotated[str | Sequence[str | int] | None, Flag("A,B", "The scores' labels in order, or 1..10.")] = None
    series: Annotated[str | None, Flag("COLUMN", "Names each row's series, if it has no usual name.")] = None
    history: Annotated[Location | None, Flag("FILE", "For mase: each series' steps before the forecast.")] = None
    season: Annotated[int | None, Flag("N", "For mase: the steps of one season. Default: 1.")] = None


@dataclass(frozen=True)
class ScoreOptions(_ByTask, _ByMetric):
    file: Annotated[Location, positional("Predictions, as CSV, TSV, JSON, JSON Lines, NumPy or Parquet.")]
    metric: Annotated[
        str | Sequence[str] | None, Flag("A,B", "Such as accuracy, f1, mse, nll, perplexity or spearman.", list)
    ] = None
    _: KW_ONLY
    task: Annotated[options.Task | None, Flag("NAME", "Score under this task's protocol instead.")] = None
    against: Annotated[Location | None, Flag("FILE", "Rival predictions, for a paired test.")] = None
    prediction: Annotated[str | None, Flag("COLUMN", "If it has no usual name; or several models' columns.")] = None
    id: Annotated[str | None, Flag("COLUMN", "If it has no usual name.")] = None
    kind: Annotated[str | None, Flag("NAME", "labels, probabilities, logits, log-probabilities or losses.")] = None
    by: Annotated[str | None, Flag("COLUMN", "Also score each of its groups.")] = None
    spellings: Annotated[str | None, Flag("NAME", "same or different: for labels such as Yes and yes.")] = None

    def __post_init__(self) -> None:
        if bool(self.metric) == (self.task is not None):
            raise InputError("Give either --metric NAME, to score against your own targets, or --task TASK.")
        others, need = (_ByTask, "--task") if self.task is None else (_ByMetric, "--metric")
        for name in (field.name for field in fields(others)):
            if (value := getattr(self, name)) is not None and (name != "set" or value):
                raise InputError(f"--{name.replace('_', '-')} would have no effect: it needs {need}. Leave it out.")
        if self.kind not in (None, *KINDS):
            raise unknown_name("kind", str(self.kind), KINDS)
        if self.spellings not in (None, *get_args(Spellings)):
            raise unknown_name("value for --spellings", str(self.spellings), get_args(Spellings))
        if self.class_names is not None and len(set(self.class_names)) < max(2, len(self.class_names)):
            raise InputError("--classes needs two or more different labels, in the order of the scores: cat,dog.")
        if "mase" in self.metrics and self.history is None:
            raise InputError(
                "mase divides by the changes of each series before the forecast. Give those steps with --history FILE, "
                "and for seasonal data the length of a season with --season N."
            )
        if "mase" not in self.metrics and (self.history or self.season is not None):
            raise InputError("--history and --season would have no effect: they need the metric mase. Leave them out.")
        require_range("--season", 1 if self.season is None else self.season, 1, 1_000_000)
        require_range("--seed", self.seed or 0, 0, MAX_SEED)

    @cached_property
    def metrics(self) -> list[str]:
        parts = [self.metric] if isinstance(self.metric, str) else self.metric or ()
        names = [name.strip() for part in parts for name in part.split(",")]
        for name in (name for name in names if name not in METRICS):
            if ours := _SYNONYMS.get(name.lower()):
                raise InputError(f"Unknown metric '{name}'. Here it is called '{ours}'.")
            raise unknown_name("metric", name, METRICS)
        return list(dict.fromkeys(names))

    @cached_property
    def class_names(self) -> list[str] | None:
        if not isinstance(self.classes, str):
            return None if self.classes is None else list(map(str, self.classes))
        ends = re.fullmatch(r"(\d{1,6})\.\.(\d{1,6})", self.classes.strip())
        return list(map(str, range(int(ends[1]), int(ends[2]) + 1))) if ends else self.classes.split(",")

    @cached_property
    def used(self) -> MutableSet[str]:
        """Those of `kind`, `positive` and `classes` that made a difference."""
        return set()

    def require_one_spelling(self, names: Iterable[str], what: str, where: Path) -> None:
        if self.spellings in (None, "ask"):
            require_one_spelling(names, what, where, "--spellings ")

    def require_all_used(self) -> None:
        needs = {
            "kind": "a metric of labels or of probabilities",
            "positive": "f1, auroc, average_precision, or one probability or logit for two labels",
            "classes": "a score for each class",
        }
        for option, need in needs.items():
            if getattr(self, option) is not None and option not in self.used:
                raise InputError(f"--{option} would have no effect: it needs {need}. Leave it out.")
