"""The command that writes an archive for GLUE's server."""

from typing import Annotated

from typer import Argument, Option, echo

import seqarena
from seqarena.cli import options
from seqarena.cli.output import answer


def submission(
    runs: Annotated[list[str], Argument(help="GLUE runs, or folders of them.")],
    to: Annotated[str, Option(metavar="FILE", help="The zip archive to write.")],
    data_dir: options.DataDir = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Predict GLUE's hidden test sets, and write the archive that its server takes."""
    document = answer(
        lambda: seqarena.submission(runs, to, data_dir=data_dir, device=device, overwrite=overwrite), json
    )
    if not json:
        echo(f"Wrote {', '.join(name for name, run in document['files'].items() if run)} to {document['path']}")
