"""The commands that train and score."""

from collections.abc import Iterable
from typing import Annotated

from typer import Argument, Exit, Option

import seqarena
from seqarena.api.documents import Document
from seqarena.cli import options
from seqarena.cli.output import answer


def run(
    task: Annotated[str, Argument(help="See `seqarena list tasks`, or give the path of your own data.")],
    model: Annotated[str, Argument(help="A name, your layer as file.py:build, hf:NAME, or a run to start from.")],
    preset: options.Preset = None,
    params: options.Params = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the initial weights, data order and dropout.")] = 0,
    steps: options.Steps = None,
    seconds: options.Seconds = None,
    flops: options.Flops = None,
    form: options.Form = None,
    trials: options.Trials = None,
    search: options.Search = None,
    fields: options.Set = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    out: options.Out = "runs",
    split: options.Split = "test",
    limit: options.Limit = None,
    device: options.Device = None,
    executor: options.Executor = None,
    workers: options.Workers = None,
    address: options.Address = None,
    slurm: options.Slurm = None,
    timeout: options.Timeout = None,
    force: options.Force = False,
    dry_run: options.DryRun = False,
    tensorboard: options.Tensorboard = False,
    save_predictions: options.SavePredictions = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Train one model on one task, and score it. Repeat the command to resume."""
    document = answer(
        lambda: seqarena.run(
            task, model, preset=preset, params=params, seed=seed, steps=steps, seconds=seconds, trials=trials,
            search=search, set=fields, config=config, data_dir=data_dir, out=out, split=split, limit=limit,
            device=device, force=force, dry_run=dry_run, tensorboard=tensorboard, save_predictions=save_predictions,
            overwrite=overwrite,
            executor=executor, workers=workers, address=address, slurm=slurm, timeout=timeout, show=not json,
            flops=flops, form=form,
        ),
        json,
    )  # fmt: skip
    _require_done([] if dry_run else [document])


def compare(
    tasks: Annotated[list[str], Argument(help="Tasks, suites or paths of your own data; or one study file.")],
    models: Annotated[
        list[str] | None, Option(metavar="A,B", help="Such as tcn,lstm,my.py:build, or small=tcn,big=tcn.")
    ] = None,
    preset: options.Preset = None,
    params: options.Params = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Runs of each model. Default: 3.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The first of those seeds. Default: 0.")] = None,
    steps: options.Steps = None,
    seconds: options.Seconds = None,
    flops: options.Flops = None,
    form: options.Form = None,
    trials: options.Trials = None,
    search: options.Search = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="FIELD=A,B", help="Repeat for each value, as in task.length=100,200,400.")
    ] = None,
    fields: options.Set = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Where runs and reports go. Default: runs.")] = None,
    split: Annotated[str | None, Option(metavar="NAME", help="The split to score. Default: test.")] = None,
    limit: options.Limit = None,
    device: options.Device = None,
    executor: options.Executor = None,
    workers: options.Workers = None,
    address: options.Address = None,
    slurm: options.Slurm = None,
    timeout: options.Timeout = None,
    force: options.Force = False,
    dry_run: options.DryRun = False,
    tensorboard: options.Tensorboard = False,
    json: options.Json = False,
) -> None:
    """Compare models with one size, recipe and search of the rate, over several seeds, and write an HTML report."""
    document = answer(
        lambda: seqarena.compare(
            tasks, ",".join(models) if models else None, preset=preset, params=params, seeds=seeds, seed=seed,
            steps=steps, seconds=seconds, trials=trials, search=search, sweep=sweep, set=fields, config=config,
            data_dir=data_dir, out=out, split=split, limit=limit, device=device, force=force, dry_run=dry_run,
            tensorboard=tensorboard, executor=executor, workers=workers, address=address, slurm=slurm, timeout=timeout,
            flops=flops, form=form, show=not json,
        ),
        json,
    )  # fmt: skip
    _require_done(document.get("runs", []))


def evaluate(
    run: Annotated[str, Argument(help="A run's folder, or a pretrained model as hf:NAME.")],
    task: Annotated[str | None, Option(metavar="NAME", help="Default: the task that the run trained on.")] = None,
    split: options.Split = "test",
    limit: options.Limit = None,
    fields: options.Set = None,
    config: options.Config = None,
    model: options.MovedModel = None,
    data_dir: options.DataDir = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Default: below the run's folder, or runs.")] = None,
    device: options.Device = None,
    force: options.Force = False,
    influence: Annotated[
        bool, Option("--influence", help="Also measure how much each earlier position moves the output.")
    ] = False,
    save_predictions: options.SavePredictions = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Score trained weights, perhaps on another split, length, context or task."""
    document = answer(
        lambda: seqarena.eval(
            run, task, split=split, limit=limit, set=fields, config=config, model=model, data_dir=data_dir,
            out=out, device=device, force=force, influence=influence, save_predictions=save_predictions,
            overwrite=overwrite, show=not json,
        ),
        json,
    )  # fmt: skip
    _require_done([document])


def _require_done(runs: Iterable[Document]) -> None:
    if any(document["status"] != "done" for document in runs):
        raise Exit(1)
