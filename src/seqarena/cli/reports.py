"""The command that reports on stored runs."""

from typing import Annotated

from typer import Argument, Option

import seqarena
from seqarena.cli import options
from seqarena.cli.output import answer


def report(
    folder: Annotated[str, Argument(help="Every run below it is included.")] = "runs",
    out: Annotated[str | None, Option(metavar="DIR", help="Where the report goes. Default: the folder.")] = None,
    formats: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Of md, tex, csv, json, pdf and svg; or html, for the page alone. Default: all."),
    ] = None,
    all_versions: Annotated[
        bool, Option("--all-versions", help="Include the runs of a model's older code, each version in its own row.")
    ] = False,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write the verdict, tables, figures and audit of stored runs: an HTML page, and other formats."""
    answer(
        lambda: seqarena.report(
            folder, out=out, formats=formats, all_versions=all_versions, overwrite=overwrite, show=not json
        ),
        json,
    )
