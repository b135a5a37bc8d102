"""A score under a task's protocol, and the record through which it joins a report."""

import math
import platform
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from seqarena.datasets.io.reading import checksum_of
from seqarena.metrics.bootstrap import estimate_metric
from seqarena.metrics.catalog import METRICS
from seqarena.own_data.config import ShareConfig
from seqarena.own_data.export.eval_split import EvalSplit
from seqarena.own_data.scoring.by_task.file_model import FileModel
from seqarena.own_data.scoring.by_task.score_task import OtherIdsError, ScoredSet, score_sets
from seqarena.own_data.scoring.config import ScoreConfig
from seqarena.own_data.scoring.summary import Document, Grouping, summarise
from seqarena.runs.folder import OUT_FIX, RunFolder, StoredRun, placed
from seqarena.runs.record import Component, RunRecord, Scoring, Spec
from seqarena.runs.result import Result
from seqarena.tasks.resolve import FoundTask
from seqarena.utils.console import warn
from seqarena.utils.files import require_writable
from seqarena.utils.version import __version__

_ROUNDING = 1e-6


@dataclass(frozen=True)
class ExternalEntry:
    """Where a score is filed, and as whose."""

    out: Path
    name: str
    seed: int
    preset: str


def score_under_task(
    config: ScoreConfig, found: FoundTask, eval_split: EvalSplit, entry: ExternalEntry
) -> tuple[Document, StoredRun]:
    """Ids carry the data's fingerprint, so they show if examples were exported under the earlier rules of reading."""
    try:
        return _score(config, found, eval_split, entry)
    except OtherIdsError:
        task = eval_split.task
        if isinstance(task.settings, ShareConfig) and task.settings.rules > 2:
            earlier = found.kind(task.settings.model_copy(update={"rules": 2}), task.resources)
            with suppress(OtherIdsError):
                scored = _score(config, found, replace(eval_split, task=earlier), entry)
                warn(f"{found.name} is read as it was when these examples were exported, with task.rules=2.")
                return scored
        raise


def _score(
    config: ScoreConfig, found: FoundTask, eval_split: EvalSplit, entry: ExternalEntry
) -> tuple[Document, StoredRun]:
    model = FileModel(config.file, eval_split, config)
    grouping = Grouping(model.file, config.by, config) if config.by else None
    config.require_all_used()
    scored_sets = score_sets(eval_split, model)
    main, rival = scored_sets[eval_split.split], None
    if config.against:
        rival = score_sets(eval_split, FileModel(config.against, eval_split, config))[eval_split.split]
    document: Document = {"rows": len(main.rows["file_row"]), "intervals": {}}
    if shared := _metrics_with_intervals(main):
        document = summarise(shared, main.rows)
    if rival and (both := [name for name in _metrics_with_intervals(rival) if name in shared]):
        document["comparison"] = summarise(both, main.rows, rival.rows)["comparison"]
    if grouping and shared:
        compared = rival.rows if rival and both == shared else None
        document["groups"] = grouping.summarise(shared, main.rows, compared, main.rows["file_row"])
    elif grouping or (rival and not both):
        warn("None of this task's metrics can be had row by row, so there are no groups and no paired test.")
    document |= {"count": main.result.count, "metrics": main.result.metrics}
    record = _record(found, eval_split, entry, config.file, {name: each.result for name, each in scored_sets.items()})
    require_writable(entry.out, OUT_FIX)
    record = placed(record, entry.out)
    folder = RunFolder.of(entry.out, record)
    with folder.claimed():
        folder.write(record)
    return document, StoredRun(folder, record)


def _metrics_with_intervals(scored_set: ScoredSet) -> list[str]:
    """The task's metrics that are the plain ones of their names, as their values show, and so have intervals."""
    return [
        name
        for name, value in scored_set.result.metrics.items()
        if name in METRICS
        and all(key in scored_set.rows for key in METRICS[name].reads)
        and math.isclose(
            estimate_metric(METRICS[name], scored_set.rows)[0], value, rel_tol=_ROUNDING, abs_tol=_ROUNDING**2
        )
    ]


def _record(
    found: FoundTask, eval_split: EvalSplit, entry: ExternalEntry, file: Path, results: dict[str, Result]
) -> RunRecord:
    task, primary = eval_split.task, eval_split.task.metrics[0]
    spec = Spec(
        task=Component(name=found.name, version=found.version, settings=task.settings.model_dump(mode="json")),
        model=Component(name=entry.name, version="external", settings={}),
        train={},
        seed=entry.seed,
        data={eval_split.split: task.provenance(eval_split.split)},
        split=eval_split.split,
        limit=eval_split.limit,
        weights_hash=checksum_of(file)[:16],
    )
    scoring = Scoring(
        metric=primary.name,
        higher_is_better=primary.higher_is_better,
        baseline=task.baseline_to_beat,
        protocol=task.protocol(),
        context={"history": "unknown"} if task.context() else {},
        max_length=task.signature.max_length,
        training_range=task.training_range(),
        selection="",
        reach=task.reach,
    )
    return RunRecord(
        id=spec.id,
        status="done",
        label=entry.name,
        preset=entry.preset,
        spec=spec,
        model_reference=None,
        task_reference=found.reference,
        external=True,
        parameters=0,
        receptive_field=None,
        warnings=task.warnings(eval_split.split),
        scoring=scoring,
        results=results,
        environment={"seqarena": __version__, "python": platform.python_version(), "numpy": np.__version__},
    )
