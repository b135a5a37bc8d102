"""The command that measures cost."""

from typing import Annotated

from typer import Exit, Option

import seqarena
from seqarena.api.profiling import LENGTHS
from seqarena.cli import options
from seqarena.cli.output import answer


def profile(
    models: Annotated[list[str], Option(metavar="A,B", help="Such as sgconv,transformer,my.py:build.")],
    lengths: Annotated[str, Option(metavar="N,M", help="The sequence lengths.")] = LENGTHS,
    params: Annotated[str | None, Option(metavar="SIZE", help="Each model's size. Default: 100k.")] = None,
    batch_size: Annotated[int, Option(metavar="N", help="Sequences in a batch.")] = 8,
    bidirectional: Annotated[bool, Option("--bidirectional", help="Build that form, not the causal one.")] = False,
    fields: Annotated[
        list[str] | None, Option("--set", metavar="FIELD=VALUE", help="A field under model.; repeatable.")
    ] = None,
    config: options.Config = None,
    memory: Annotated[
        float | None, Option(metavar="GB", help="What a point may use. Default: most of what is free.")
    ] = None,
    timeout: Annotated[float, Option(metavar="SECONDS", help="How long a point may take.")] = 300,
    out: options.Out = "runs",
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Measure time, memory and FLOPs against the length, and plot them."""
    document = answer(
        lambda: seqarena.profile(
            ",".join(models), lengths, params=params, batch_size=batch_size, bidirectional=bidirectional, set=fields,
            config=config, memory=memory, timeout=timeout, out=out, device=device, show=not json,
        ),
        json,
    )  # fmt: skip
    if any(point["status"] == "failed" for model in document["models"] for point in model["points"]):
        raise Exit(1)
