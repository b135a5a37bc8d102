"""An archive of predictions on GLUE's hidden test sets, as its server takes them."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from seqarena.core.model import ModelInput
from seqarena.core.registry import TASKS
from seqarena.papers.sgconv.glue.tasks import HIDDEN, Glue
from seqarena.presets.library import suites
from seqarena.runs.folder import StoredRun, find_runs
from seqarena.runs.versions import ages
from seqarena.study.request import EvalConfig, EvalRequest
from seqarena.study.trained.evaluation import Trained, open_trained
from seqarena.tasks.base import in_order
from seqarena.utils.console import note, progress, warn
from seqarena.utils.errors import InputError, NeedsOtherCommand
from seqarena.utils.files import atomic, require_ours, require_writable

_FROM_MEMORY = 0o600 << 16  # the attributes that `writestr` gives


def write_submission(
    folders: Sequence[Path], to: Path, scope: EvalConfig, device: str | None, overwrite: bool
) -> dict[str, str | None]:
    """Gives each file that the server wants, with the run that made it, or None if the archive lacks it."""
    if to.suffix.lower() != ".zip" or to.is_dir():
        raise InputError(f"The server takes a zip archive, and {to} is not the name of one. Try --to glue.zip.")
    if not overwrite:
        require_ours(to, _is_ours, "Give --to another name")
    runs = _one_for_each_task(folders)
    require_writable(to.parent, "Choose another with --to.")
    made: dict[str, str | None] = dict.fromkeys(_server_files())
    with atomic(to) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
        for run in runs:
            with open_trained(str(run.folder.path), EvalRequest(scope=scope, device=device)) as trained:
                for name, text in _files(trained):
                    archive.writestr(name, text)
                    made[name] = str(run.folder.path.absolute())
    if lacking := [name for name, run in made.items() if run is None]:
        warn(f"The server wants every task, and the archive lacks {', '.join(lacking)}. Train those tasks too.")
    return made


def _server_files() -> list[str]:
    return [name for task in suites()["glue"].tasks for name in TASKS[task].load().server_files]


def _is_ours(path: Path) -> bool:
    """A submission that the user zipped has the same names, but its entries were files on a disk."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        entries, names = archive.infolist(), _server_files()
    return bool(entries) and all(each.filename in names and each.external_attr == _FROM_MEMORY for each in entries)


def _one_for_each_task(folders: Sequence[Path]) -> list[StoredRun]:
    by_task: dict[str, list[StoredRun]] = {}
    for folder in folders:
        runs = [
            run
            for run in find_runs(folder)
            if run.record.spec.task.name in suites()["glue"].tasks and run.folder.weights.exists()
            and run.record.status == "done"
        ]  # fmt: skip
        if not runs:
            raise NeedsOtherCommand(
                f"{folder} holds no finished GLUE run. Train one with: seqarena run glue-sst2 MODEL"
            )
        for run, age in zip(runs, ages([run.record for run in runs]), strict=True):
            if not age:
                by_task.setdefault(run.record.spec.task.name, []).append(run)
    chosen = []
    for task, runs in by_task.items():
        if len(models := sorted({run.record.label for run in runs})) > 1:
            raise InputError(
                f"There are runs of {' and '.join(models)} on {task}. Name one run's folder for each task."
            )
        chosen.append(max(runs, key=lambda run: run.record.results["valid"].metrics[run.record.scoring.metric]))
        if len(runs) > 1:
            note(f"{task}: taking {chosen[-1].folder.path.name}, the best of {len(runs)} runs on validation")
    return chosen


def _files(trained: Trained) -> Iterator[tuple[str, str]]:
    task, predictor = trained.plan.task, trained.predictor()
    assert isinstance(task, Glue)
    for name, part in task.server_files.items():
        size, found, answers = task.size(HIDDEN + part), task.examples(HIDDEN + part).provenance, []
        if found.origin != "official":
            warn(f"The server will refuse {name}: its test file is not the official one ({found.note}).")
        with progress(f"predicting {name}", size) as bar, torch.no_grad():
            for indices in in_order(size, trained.plan.recipe.batch_size, None):
                hidden = predictor(ModelInput.of(task.batch(HIDDEN + part, indices), trained.device)).hidden
                answers.append(predictor.head.answer(hidden).cpu().numpy())
                bar.advance(len(indices))
        lines = (f"{index}\t{label}\n" for index, label in enumerate(task.spell_for_server(np.concatenate(answers))))
        yield name, "index\tprediction\n" + "".join(lines)
