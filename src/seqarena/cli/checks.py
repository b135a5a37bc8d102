"""The command that checks a model for faults."""

from typing import Annotated

from typer import Argument, Exit, Option

import seqarena
from seqarena.cli import options
from seqarena.cli.output import answer


def check(
    model: Annotated[str, Argument(metavar="MODEL", help="A built-in, or a layer such as my.py:build.")],
    fields: Annotated[
        list[str] | None, Option("--set", metavar="FIELD=VALUE", help="A field under model.; repeatable.")
    ] = None,
    length: Annotated[
        int | None,
        Option(metavar="N", help="The longest input. Default: 256, or 32 for a built-in with no causal form."),
    ] = None,
    skip: Annotated[list[str] | None, Option(metavar="A,B", help="Checks to leave out, such as copying.")] = None,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Check a model for leaks from the future, padding faults and more, in seconds."""
    document = answer(
        lambda: seqarena.check(model, set=fields, length=length, skip=skip or (), device=device, show=not json), json
    )
    if not document["passed"]:
        raise Exit(1)
