"""Scores every run below a folder in one way, so that their scores can be compared."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from seqarena.models.lineup import Model
from seqarena.runs.alignment import aligned
from seqarena.runs.folder import RunFolder, StoredRun, find_runs
from seqarena.runs.record import Cost, RunRecord
from seqarena.runs.searches import settled
from seqarena.runs.versions import ages
from seqarena.study.recording import inherited_setup
from seqarena.study.request import EvalRequest
from seqarena.study.trained.evaluation import open_trained, score
from seqarena.utils import torchrun
from seqarena.utils.console import note, warn
from seqarena.utils.errors import CheckFailed, InputError


def training_runs(root: Path) -> list[StoredRun]:
    """Those with each model's newest code, without trials, evaluations and predictions that were made elsewhere."""
    found, _ = settled([run for run in find_runs(root) if not run.record.setup.is_trial])
    trained = [run for run in found if not (run.record.trained_as or run.record.external)]
    trained = [run for run in trained if run.record.history or run.record.status != "done"]  # not a hub model's score
    trained = [run for run in trained if not run.record.is_shipped]
    newest = [run for run, age in zip(trained, ages([run.record for run in trained]), strict=True) if not age]
    if not newest:
        raise InputError(f"{root} holds no training runs. Name a run's folder, or the folder that was given as --out.")
    if older := len(trained) - len(newest):
        note(f"Left out, since their model's code has changed since: {older:,} of the {len(trained):,} runs.")
    return newest


def score_all(runs: Sequence[StoredRun], request: EvalRequest) -> tuple[list[StoredRun], dict[Path, str]]:
    """The evaluations, and for each run that could not be scored, why. One such run costs the others nothing."""
    scored: list[tuple[StoredRun, StoredRun]] = []
    faults: list[tuple[StoredRun, InputError | CheckFailed]] = []
    for run in (run for run in runs if run.record.status != "diverged"):
        try:
            scored.append((run, _score(run, request)))
        except (InputError, CheckFailed) as error:
            faults.append((run, error))
    if not scored:
        raise faults[0][1] if faults else InputError("Every run diverged, so there are no weights to score.")
    for run, fault in faults:
        warn(f"{run.folder.path} has no score. {fault}")
    lost = [(run, str(fault)) for run, fault in faults] + [(r, "") for r in runs if r.record.status == "diverged"]
    stand_ins = [found for run, cause in lost if (found := _stand_in(run, cause, scored, request.out))]
    return [each for _, each in scored] + stand_ins, {run.folder.path: str(fault) for run, fault in faults}


def _score(run: StoredRun, request: EvalRequest) -> StoredRun:
    """`--model` is for the runs whose layer cannot be found without it."""

    def with_model(model: Model | None) -> StoredRun:
        # On one device, since all go into one table.
        with open_trained(str(run.folder.path), replace(request, model=model), may_take_mps=False) as trained:
            return score(trained, request)

    try:
        return with_model(None)
    except InputError:
        if request.model is None or not (run.record.model_reference is None or ":" in run.record.spec.model.name):
            raise
    return with_model(request.model)


def _stand_in(
    run: StoredRun, cause: str, scored: Sequence[tuple[StoredRun, StoredRun]], out: Path | None
) -> StoredRun | None:
    """A record of the missing score, in its rivals' table. Without it, a model's worst seeds would vanish."""
    source = run.record
    peer = next((each.record for other, each in scored if _same_task(other.record, source)), None)
    if peer is None:
        return None
    scored_as = {name: getattr(peer.spec, name) for name in ("task", "data", "split", "limit")}
    neutral = [name for name in source.spec.neutral if not name.startswith("task.")]
    neutral += [name for name in peer.spec.neutral if name.startswith("task.")]
    spec = source.spec.updated(**scored_as, neutral=neutral, weights_from=source.id)
    record: RunRecord = source.updated(
        id=spec.id, spec=spec, trained_as=source.spec, scoring=peer.scoring, setup=inherited_setup(source, spec),
        other_setups=[], status="failed" if cause else "diverged", message=cause or source.message, history=[],
        selected_step=None, results={}, failed_sets={}, trace=None, influence=None, state_bytes=None, cost=Cost(),
    )  # fmt: skip
    folder = RunFolder.of(out or run.folder.evaluations, record)
    if not torchrun.rank():
        with folder.claimed():
            folder.write(record)
    return StoredRun(folder, record)


def _same_task(*records: RunRecord) -> bool:
    first, second = aligned(records)
    return first.spec.task == second.spec.task
