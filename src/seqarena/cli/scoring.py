"""The commands for predictions that are made elsewhere."""

from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option

import seqarena
from seqarena.api.documents import Document
from seqarena.cli import options
from seqarena.cli.output import answer

_COLUMN = "COLUMN"
_KINDS = "labels, probabilities, logits, log-probabilities or losses."


def score(
    file: Annotated[str, Argument(help="Predictions, as CSV, TSV, JSON, JSON Lines, NumPy or Parquet.")],
    metric: Annotated[
        list[str] | None, Option(metavar="A,B", help="Such as accuracy, f1, mse, nll, perplexity or spearman.")
    ] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="Score under this task's protocol instead.")] = None,
    targets: Annotated[str | None, Option(metavar="FILE", help="Holds the targets; joined by id.")] = None,
    against: Annotated[str | None, Option(metavar="FILE", help="Rival predictions, for a paired test.")] = None,
    prediction: Annotated[str | None, Option(metavar=_COLUMN, help="If it has no usual name; or several.")] = None,
    target: Annotated[str | None, Option(metavar=_COLUMN, help="If it has no usual name; or several.")] = None,
    id: Annotated[str | None, Option(metavar=_COLUMN, help="If it has no usual name.")] = None,
    kind: Annotated[str | None, Option(metavar="NAME", help=f"What the predictions are: {_KINDS}")] = None,
    by: Annotated[str | None, Option(metavar=_COLUMN, help="Also score each of its groups.")] = None,
    positive: Annotated[str | None, Option(metavar="LABEL", help="The one that f1, or a lone score, is of.")] = None,
    classes: Annotated[str | None, Option(metavar="A,B", help="The scores' labels in order, or as 1..10.")] = None,
    preset: options.Preset = None,
    split: Annotated[str | None, Option(metavar="NAME", help="train, valid or test (the default).")] = None,
    limit: options.Limit = None,
    fields: options.Set = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Where a task's score is filed. Default: runs.")] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="In reports. Default: the file's.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Files of one name and several seeds share a row.")] = None,
    json: options.Json = False,
) -> None:
    """Score predictions that were made anywhere, with intervals."""
    document = answer(
        lambda: seqarena.score(
            file, metric, task=task, targets=targets, against=against, prediction=prediction, target=target, id=id,
            kind=kind, by=by, positive=positive, classes=classes, preset=preset, split=split, limit=limit, set=fields,
            config=config, data_dir=data_dir, out=out, name=name, seed=seed,
        ),
        json,
    )  # fmt: skip
    if not json:
        _show(document, against)


def export(
    task: Annotated[str, Argument(help="A task's name, or the path of your own data.")],
    to: Annotated[str, Option(metavar="FILE", help="Ends in .jsonl for JSON Lines, or .npz for arrays.")],
    preset: options.Preset = None,
    split: Annotated[str, Option(metavar="NAME", help="train, valid or test.")] = "test",
    limit: Annotated[int | None, Option(metavar="N", help="Only the first N examples.")] = None,
    fields: options.Set = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write a task's split with stable ids, for a model that is trained elsewhere."""
    document = answer(
        lambda: seqarena.export(
            task, to, preset=preset, split=split, limit=limit, set=fields, config=config, data_dir=data_dir,
            overwrite=overwrite,
        ),
        json,
    )  # fmt: skip
    if not json:
        from seqarena.reporting.console import say

        inputs, targets, sets = document["inputs"], document["targets"], len(document["sets"])
        say(
            f"{to}: {document['count']:,} examples of {document['task']}, {split} split"
            f"{f' in {sets} sets' * (sets > 1)}, {document['data']['origin']} data."
        )
        say(f"Inputs are {inputs['kind']} ({inputs['size']:,}), and targets {targets['kind']} ({targets['size']:,}).")
        if document["causal"]:
            say("A target must be predicted without the inputs that come after its position.")


def _show(document: Document, against: str | None) -> None:
    from seqarena.reporting.console import say, show_table

    parts = {"all": document} | document.get("groups", {})
    lead = ["group"] * (len(parts) > 1)
    trivial = next(iter(document["results"].values()))["baseline"] if "results" in document else None
    header = [*lead, "metric", "value", "95% interval", *["baseline"] * bool(trivial), "targets"]
    show_table(header, _values(parts, trivial), numeric=True)
    if "comparison" in document:
        say(f"\nAgainst {against}, on the same rows:")
        header = [*lead, "metric", "other", "difference", "95% interval", "p", "test"]
        show_table(header, _differences(parts), numeric=True)
    say("\nIntervals count the choice of test examples alone, and not how training varies with the seed.")
    if "results" in document:
        metric, (main, *others) = next(iter(document["metrics"])), document["results"].items()
        if others:
            say()
            rows = [[name, _number(each["metrics"][metric]), f"{each['count']:,}"] for name, each in others]
            show_table(["set", metric, "targets"], rows, numeric=True)
        flags = [word for word, key in (("at chance", "at_chance"), ("PARTIAL", "partial")) if main[1][key]]
        about = ", ".join([f"{main[0]} split", f"{document['data'][main[0]]['origin']} data", *flags])
        say(f"\n{document['task']}: {about}.\nFiled as external in {document['path']}")


def _number(value: float | None) -> str:
    from seqarena.runs.outcome import number

    return "–" if value is None else number(value)


def _range(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(_number, interval)) if interval else "–"


def _values(parts: dict[str, Document], trivial: dict[str, float] | None) -> Iterator[list[str]]:
    for group, part in parts.items():
        for name in parts["all"]["metrics"]:
            baseline = [_number(trivial.get(name)) if part is parts["all"] else ""] if trivial else []
            figures = [_number(part["metrics"].get(name)), _range(part["intervals"].get(name)), *baseline]
            yield [*[group] * (len(parts) > 1), name, *figures, f"{part['count']:,}"]


def _differences(parts: dict[str, Document]) -> Iterator[list[str]]:
    for group, part in parts.items():
        for name, found in part.get("comparison", {}).items():
            figures = [_number(found["other"]), _number(found["difference"]), _range(found["interval"])]
            yield [*[group] * (len(parts) > 1), name, *figures, f"{found['p_value']:.2g}", found["test"]]
