"""`report`."""

from pathlib import Path

from seqarena.api.documents import Document, run_document
from seqarena.core.errors import InputError
from seqarena.core.files import require_writable
from seqarena.study.request import Location


def report(folder: Location = "runs", *, out: Location | None = None, show: bool = False) -> Document:
    """Write `report.html` for every run below `folder`, into `out` or else `folder`. Needs no torch and no data."""
    from seqarena.reporting.page import write_page
    from seqarena.reporting.summary import with_one_label_each
    from seqarena.reporting.terminal import show_report
    from seqarena.runs.folder import OUT_FIX, find_runs

    root = Path(folder).expanduser()
    runs = find_runs(root)
    if not runs:
        cause = "holds no runs" if root.is_dir() else "is not a folder"
        raise InputError(f"{root} {cause}. Name the folder that was given as --out, which is runs by default.")
    destination = root if out is None else Path(out).expanduser()
    require_writable(destination, OUT_FIX)
    records, page = with_one_label_each([stored.record for stored in runs]), destination / "report.html"
    write_page(page, records)
    if show:
        show_report(records, page)
    return {"runs": [run_document(stored) for stored in runs], "report": str(page.absolute())}
