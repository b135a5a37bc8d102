"""`submission`."""

import os
from collections.abc import Sequence
from pathlib import Path

from seqarena.api.documents import Document
from seqarena.experiment.request import EvalConfig, Location


def submission(
    runs: Location | Sequence[Location],
    to: Location,
    *,
    data_dir: Location | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Document:
    """Write the zip archive that GLUE's server takes, from runs or folders of them. Nothing is uploaded.

    Of several seeds on a task, the best on validation is taken. `files` gives each file's run, or None if it is absent.
    """
    from seqarena.inference.glue_submission import write_submission

    folders = [Path(run).expanduser() for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    path = Path(to).expanduser()
    files = write_submission(folders, path, EvalConfig.of(data_dir, "test", None), device, overwrite)
    return {"path": str(path.absolute()), "files": files}
