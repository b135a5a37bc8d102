"""The commands that train, score and report."""

from collections.abc import Iterable
from typing import Annotated

from typer import Argument, Exit, Option

import seqarena
from seqarena.api.documents import Document
from seqarena.cli import options
from seqarena.cli.output import answer


def run(
    task: Annotated[str, Argument(help="See `seqarena list tasks`.")],
    model: Annotated[str, Argument(help="A model's name, or a layer of your own as file.py:build.")],
    preset: options.Preset = None,
    params: options.Params = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the initial weights, data order and dropout.")] = 0,
    steps: options.Steps = None,
    fields: options.Set = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    out: options.Out = "runs",
    split: options.Split = "test",
    limit: options.Limit = None,
    device: options.Device = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Train one model on one task, and score it. Repeat the command to resume."""
    document = answer(
        lambda: seqarena.run(
            task, model, preset=preset, params=params, seed=seed, steps=steps, set=fields, config=config,
            data_dir=data_dir, out=out, split=split, limit=limit, device=device, force=force, show=not json,
        ),
        json,
    )  # fmt: skip
    _require_done([document])


def compare(
    tasks: Annotated[list[str], Argument(help="Tasks or suites.")],
    models: Annotated[
        list[str] | None, Option(metavar="A,B", help="Such as tcn,lstm,my.py:build, or small=tcn,big=tcn.")
    ] = None,
    preset: options.Preset = None,
    params: options.Params = None,
    seeds: Annotated[int, Option(metavar="N", help="Runs of each model.")] = 3,
    seed: Annotated[int, Option(metavar="N", help="The first of those seeds.")] = 0,
    steps: options.Steps = None,
    fields: options.Set = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    out: options.Out = "runs",
    split: options.Split = "test",
    limit: options.Limit = None,
    device: options.Device = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Compare models at equal size over several seeds, and write an HTML report."""
    document = answer(
        lambda: seqarena.compare(
            tasks, ",".join(models) if models else None, preset=preset, params=params, seeds=seeds, seed=seed,
            steps=steps, set=fields, config=config, data_dir=data_dir, out=out, split=split, limit=limit,
            device=device, force=force, show=not json,
        ),
        json,
    )  # fmt: skip
    _require_done(document["runs"])


def evaluate(
    run: Annotated[str, Argument(help="A run's folder, or a pretrained language model as hf:NAME.")],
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
    json: options.Json = False,
) -> None:
    """Score trained weights, perhaps on another split, length, context or task."""
    document = answer(
        lambda: seqarena.eval(
            run, task, split=split, limit=limit, set=fields, config=config, model=model, data_dir=data_dir,
            out=out, device=device, force=force, show=not json,
        ),
        json,
    )  # fmt: skip
    _require_done([document])


def report(
    folder: Annotated[str, Argument(help="Every run below it is included.")] = "runs",
    out: Annotated[str | None, Option(metavar="DIR", help="Where report.html goes. Default: the folder.")] = None,
    json: options.Json = False,
) -> None:
    """Make the tables and the HTML page from stored runs."""
    answer(lambda: seqarena.report(folder, out=out, show=not json), json)


def _require_done(runs: Iterable[Document]) -> None:
    if any(document["status"] != "done" for document in runs):
        raise Exit(1)
