"""`run`, `compare` and `eval`. What needs torch is imported on the first call."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from seqarena.api.documents import Document, run_document
from seqarena.experiment import arguments
from seqarena.experiment.config import ExperimentConfig
from seqarena.experiment.request import EvalConfig, Location, Model, Models, Overrides, user_overrides
from seqarena.utils import torchrun
from seqarena.utils.errors import InputError

Task = Location | Callable[..., Any]


def run(
    task: Task,
    model: Model | Location,
    *,
    preset: str | None = None,
    params: int | str | None = None,
    seed: int = 0,
    steps: int | None = None,
    seconds: float | None = None,
    flops: float | None = None,
    form: str | None = None,
    trials: int | None = None,
    search: Overrides | None = None,
    set: Overrides | None = None,
    config: Location | None = None,
    data_dir: Location | None = None,
    out: Location = "runs",
    split: str = "test",
    limit: int | None = None,
    device: str | None = None,
    executor: str | None = None,
    workers: int | None = None,
    address: str | None = None,
    slurm: Overrides | None = None,
    timeout: float | None = None,
    force: bool = False,
    dry_run: bool = False,
    tensorboard: bool = False,
    save_predictions: Location | None = None,
    overwrite: bool = False,
    show: bool = False,
) -> Document:
    """Train one model on one task, select on validation, and score `split` once.

    `model` is a name, "file.py:build", "package.module:Class", a function `build(width, causal)`, "hf:NAME", or the
    folder of a run to start from. `set` holds fields, as `{"task.length": 100}` or `["task.length=100"]`, and `search`
    what `trials` may vary, as `{"train.lr": "log:1e-4..1e-2"}`. `show` prints the result's table. A finished run is
    returned as it is and an unfinished one is resumed, unless `force` is given. `dry_run` gives the plan instead.
    """
    experiment = arguments.single_run(
        task, model, preset=preset, params=params, seed=seed, steps=steps, seconds=seconds, trials=trials,
        search=search, set=set, config=config, data_dir=data_dir, out=out, split=split, limit=limit, device=device,
        force=force, tensorboard=tensorboard, flops=flops, form=form,
        executor=executor, workers=workers, address=address, slurm=slurm, timeout=timeout,
    )  # fmt: skip
    if dry_run:
        return _forecast(experiment, show)
    from seqarena.experiment.compare import run_all
    from seqarena.inference.evaluation import open_trained
    from seqarena.reporting.terminal import show_run

    path = _savable(save_predictions, task, overwrite)
    (stored,) = run_all(experiment)
    if path is not None and stored.record.status == "done" and not torchrun.rank():
        from seqarena.inference import prediction_files

        own = task if callable(task) else None
        with open_trained(
            str(stored.folder.path), own, [], experiment.scope, model if callable(model) else None, device
        ) as trained:
            prediction_files.save_predictions(trained, path, overwrite)
    if show and not torchrun.rank():
        show_run(stored)
    return run_document(stored)


def _savable(given: Location | None, task: Task | None, overwrite: bool) -> Path | None:
    if given is None:
        if overwrite:
            raise InputError("--overwrite would have no effect: it needs --save-predictions. Leave it out.")
        return None
    from seqarena.inference.prediction_files import require_savable
    from seqarena.tasks.resolve import data_path

    require_savable(Path(given).expanduser(), data_path(task), overwrite)
    return Path(given).expanduser()


def _forecast(experiment: ExperimentConfig, show: bool) -> Document:
    from seqarena.experiment.dry_run.estimate import estimate_cost
    from seqarena.reporting.dry_run import show_estimate

    document = estimate_cost(experiment)
    if show and not torchrun.rank():
        show_estimate(document)
    return document


def compare(
    tasks: Task | Sequence[Task],
    models: Models | None = None,
    *,
    preset: str | None = None,
    params: int | str | None = None,
    seeds: int | None = None,
    seed: int | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    flops: float | None = None,
    form: str | None = None,
    trials: int | None = None,
    search: Overrides | None = None,
    sweep: Overrides | None = None,
    set: Overrides | None = None,
    config: Location | None = None,
    data_dir: Location | None = None,
    out: Location | None = None,
    split: str | None = None,
    limit: int | None = None,
    device: str | None = None,
    executor: str | None = None,
    workers: int | None = None,
    address: str | None = None,
    slurm: Overrides | None = None,
    timeout: float | None = None,
    force: bool = False,
    dry_run: bool = False,
    tensorboard: bool = False,
    show: bool = False,
) -> Document:
    """Run every model on every task or suite for `seeds` seeds (3), counting from `seed` (0), and write one HTML page.

    `tasks` may instead be a study file, which the other arguments override. `models` is "a,b", a list, or a map from
    labels to models; a suite has its own to fall back on. Fields under `models.LABEL.` apply to one entrant. `sweep`
    repeats it all for each value of a field, as in `{"task.length": [100, 200]}`. Every entrant gets the same
    recipe and a search of the learning rate, which `trials=0` switches off. `form` is "layers" or "networks". The rest
    are as for `run`.
    """
    experiment, names = arguments.comparison(
        tasks, models, preset=preset, params=params, seeds=seeds, seed=seed, steps=steps, seconds=seconds,
        trials=trials, search=search, sweep=sweep, set=set, config=config, data_dir=data_dir, out=out, split=split,
        limit=limit, device=device, force=force, tensorboard=tensorboard, flops=flops, form=form,
        executor=executor, workers=workers, address=address, slurm=slurm, timeout=timeout,
    )  # fmt: skip
    if dry_run:
        return _forecast(experiment, show)
    from seqarena.experiment.compare import planning_device, run_all
    from seqarena.reporting.formats.html import comparison_page
    from seqarena.reporting.formats.json_document import verdicts
    from seqarena.reporting.terminal import show_report
    from seqarena.training.runtime.distributed import DistContext

    runs = run_all(experiment)
    records = [stored.record for stored in runs]
    page = DistContext.join(planning_device(experiment)).on_main(
        lambda: comparison_page(experiment.out, names, records)
    )
    if show and not torchrun.rank():
        show_report(records, page)
    documents = [run_document(stored) for stored in runs]
    return {"runs": documents, "verdicts": verdicts(records), "report": str(page.absolute())}


def evaluate(
    run: Location,
    task: Task | None = None,
    *,
    split: str = "test",
    limit: int | None = None,
    set: Overrides | None = None,
    config: Location | None = None,
    model: Model | None = None,
    data_dir: Location | None = None,
    out: Location | None = None,
    device: str | None = None,
    force: bool = False,
    influence: bool = False,
    save_predictions: Location | None = None,
    overwrite: bool = False,
    show: bool = False,
) -> Document:
    """Score a finished run's weights, or the pretrained model "hf:NAME", without training.

    `task`, `split` and fields under `task.` may differ from the run's. `model` says where a plug-in now lies. The
    score gets its own record: in `out`, or else below the run's folder ("runs" for a pretrained model).
    `influence` also measures how much each earlier position moves the output.
    """
    scope, layers = EvalConfig.of(data_dir, split, limit), user_overrides(config, set, None, None)

    from seqarena.inference.evaluation import open_trained, score
    from seqarena.reporting.terminal import show_run

    task = os.fspath(task) if isinstance(task, os.PathLike) else task
    with open_trained(os.fspath(run), task, layers, scope, model, device) as trained:
        path = _savable(save_predictions, trained.plan.task.resources.path, overwrite)
        stored = score(trained, None if out is None else Path(out).expanduser(), force, influence)
        if path is not None and stored.record.status == "done" and not torchrun.rank():
            from seqarena.inference import prediction_files

            prediction_files.save_predictions(trained, path, overwrite)
    if show and not torchrun.rank():
        show_run(stored)
    return run_document(stored)
