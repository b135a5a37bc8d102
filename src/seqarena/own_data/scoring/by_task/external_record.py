"""A score under a task's protocol, and the record through which it joins a report."""

import math
import platform
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from seqarena.api.documents import Document, run_document
from seqarena.datasets.io.reading import checksum_of
from seqarena.metrics.bootstrap import estimate_metric
from seqarena.metrics.catalog import METRICS
from seqarena.own_data.export.eval_split import EvalSplit, open_split
from seqarena.own_data.options import ScoreOptions, path_of
from seqarena.own_data.rules import EARLIER_RULES, RULES
from seqarena.own_data.scoring.by_task.file_model import FileModel
from seqarena.own_data.scoring.by_task.score_task import ScoredSet, score_sets
from seqarena.own_data.scoring.prediction_file import PredictionFile
from seqarena.own_data.scoring.summary import Grouping, summarise
from seqarena.presets.library import DEFAULT_PRESET
from seqarena.runs.folder import OUT_FIX, RunFolder, StoredRun, placed
from seqarena.runs.record import RunRecord, Scoring
from seqarena.runs.result import Result
from seqarena.runs.spec import Component, Spec
from seqarena.tasks.resolve import FoundTask, TaskName, data_path
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError
from seqarena.utils.files import require_writable
from seqarena.utils.version import __version__

_ROUNDING = 1e-6


def score_under_task(task: TaskName, options: ScoreOptions) -> Document:
    file = PredictionFile(options.file, options)
    found, eval_split = _as_exported(task, options, file)
    model, grouping = FileModel(file, eval_split, options), Grouping(file, options.by, options) if options.by else None
    options.require_all_used()
    scored_sets, rival = score_sets(eval_split, model), None
    if options.against:
        other = FileModel(PredictionFile(options.against, options), eval_split, options)
        rival = score_sets(eval_split, other)[eval_split.split]
    document = _summary(scored_sets[eval_split.split], rival, grouping)
    record = _record(found, eval_split, options, file.path, {name: each.result for name, each in scored_sets.items()})
    require_writable(out := path_of(options.out or "runs"), OUT_FIX)
    record = placed(record, out)
    folder = RunFolder.of(out, record)
    with folder.claimed():
        folder.write(record)
    return document | run_document(StoredRun(folder, record))


def _as_exported(task: TaskName, options: ScoreOptions, file: PredictionFile) -> tuple[FoundTask, EvalSplit]:
    """Ids carry the data's fingerprint, so they show if an earlier release exported it, and read it in another way."""
    for rules in (RULES, *EARLIER_RULES) if file.id and data_path(task) else ():
        with suppress(InputError):  # unless earlier rules read the data, it is raised again below
            found, eval_split = open_split(task, options, rules=rules)
            if f":{eval_split.id_hash}:" in str(file.table.sample(str(file.id))[0]):
                if rules != RULES:
                    warn(f"{found.name} is read as it was when an earlier seqarena exported these examples.")
                return found, eval_split
    return open_split(task, options)


def _summary(main: ScoredSet, rival: ScoredSet | None, grouping: Grouping | None) -> Document:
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
    return document | {"count": main.result.count, "metrics": main.result.metrics}


def _metrics_with_intervals(scored_set: ScoredSet) -> list[str]:
    """The task's metrics that are the plain ones of their names, as their values show, and so have intervals."""
    rows, values = scored_set.rows, scored_set.result.metrics
    at_hand = [name for name in values if name in METRICS and rows.keys() >= set(METRICS[name].reads)]
    is_close = partial(math.isclose, rel_tol=_ROUNDING, abs_tol=_ROUNDING**2)
    return [name for name in at_hand if is_close(estimate_metric(METRICS[name], rows)[0], values[name])]


def _record(
    found: FoundTask, eval_split: EvalSplit, options: ScoreOptions, file: Path, results: dict[str, Result]
) -> RunRecord:
    task = eval_split.task
    name = (file.name.partition(".")[0] if options.name is None else options.name.strip()) or "external"
    spec = Spec.on(
        task,
        found.name,
        found.version,
        [eval_split.split],
        model=Component(name=name, version="external", settings={}),
        train={},
        seed=options.seed or 0,
        split=eval_split.split,
        limit=eval_split.limit,
        weights_hash=checksum_of(file)[:16],
    )
    context, longest = {"history": "unknown"} if task.context() else {}, task.signature.max_length
    scoring = Scoring.of(task, context=context, max_length=longest, training_range=task.training_range(), selection="")
    return RunRecord(
        id=spec.id,
        status="done",
        label=name,
        preset=options.preset or DEFAULT_PRESET,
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
