"""`submission`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from seqarena.api.documents import Document
from seqarena.plugins.dependencies import imports_restored
from seqarena.reporting.blocks import Paragraph
from seqarena.study import options
from seqarena.study.options import Flag, Location, positional
from seqarena.study.request import EvalConfig


@imports_restored()
def submission(
    runs: Annotated[Location | Sequence[Location], positional("GLUE runs, or folders of them.", list)],
    to: Annotated[Location, Flag("FILE", "The zip archive to write.")],
    *,
    data_dir: options.DataDir = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> Document:
    """Predict GLUE's hidden test sets, and write the archive that its server takes. Nothing is uploaded.

    Of several seeds on a task, the best on validation is taken. `files` gives each file's run, or None if it is absent.
    """
    from seqarena.papers.sgconv.glue.submission import write_submission

    folders = [Path(run).expanduser() for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    path = Path(to).expanduser()
    files = write_submission(folders, path, EvalConfig.of(data_dir, "test", None), device, overwrite)
    return {"path": str(path.absolute()), "files": files}


def show_submission(document: Document, arguments: Document) -> Iterator[Paragraph]:
    yield Paragraph(f"Wrote {', '.join(name for name, run in document['files'].items() if run)} to {document['path']}")
