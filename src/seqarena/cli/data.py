"""The command that looks after data sets."""

from typing import Annotated, Any, cast

from typer import Argument, Exit

import seqarena
from seqarena.cli import options
from seqarena.cli.output import answer
from seqarena.reporting.console import say, show_table


def data(
    action: Annotated[str, Argument(help="status (what is here), fetch (download) or verify (read and count).")],
    name: Annotated[str | None, Argument(help="A data set, or a task that reads it. Default: all.")] = None,
    data_dir: options.DataDir = None,
    json: options.Json = False,
) -> None:
    """See, download or verify the data sets."""
    rows = answer(lambda: seqarena.data(cast(Any, action), name, data_dir=data_dir), json)
    if not json:
        show_table(["data set", "state", "detail"], ([row["name"], row["state"], row["detail"]] for row in rows))
        if name is not None:
            for row in rows:
                say(f"\nLicence: {row['licence']}\nCite: {row['citation']}")
    if not all(row["ok"] for row in rows):
        raise Exit(1)
