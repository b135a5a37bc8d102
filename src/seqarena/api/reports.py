"""`report`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from seqarena.api.documents import Document, comparison_result
from seqarena.study import options
from seqarena.study.options import Flag, Location, positional, switch
from seqarena.utils.errors import InputError, unknown_name
from seqarena.utils.files import require_writable

FORMATS = ("html", "md", "tex", "csv", "json", "pdf", "svg")
_SYNONYMS = {"markdown": "md", "latex": "tex"}


def report(
    folder: Annotated[Location, positional("Every run below it is included.")] = "runs",
    *,
    out: Annotated[Location | None, Flag("DIR", "Where the report goes. Default: the folder.")] = None,
    formats: Annotated[
        str | Sequence[str] | None,
        Flag("A,B", "Of md, tex, csv, json, pdf and svg; or html, for the page alone. Default: all.", list),
    ] = None,
    models: Annotated[
        str | Sequence[str] | Mapping[str, str] | None,
        Flag("A,B", "The models to show, in this order. NEW=OLD renames one. Default: all.", list),
    ] = None,
    overwrite: options.Overwrite = False,
    all_versions: Annotated[bool, switch("Include the runs of a model's older code, each in its own row.")] = False,
    show: bool = False,
) -> Document:
    """Write the verdicts, tables, figures and audit of stored runs. It needs no torch and no data.

    `report.html` is always written. `formats`, as "md,csv" or a list, limits what goes into `report-files` beside it:
    by default md, tex, csv, json, and the figures as pdf and svg. A file that seqarena did not write is replaced only
    with `overwrite`. Where a model's code has changed, only its newest version is shown, unless `all_versions` is set.
    `models` selects, orders and renames: "Ours=mine,lstm", a list, or a map from new names to stored ones. The models
    that it leaves out are named, and still count in the correction of the p-values.
    """
    from seqarena.analysis.analysis import analyse
    from seqarena.analysis.versions import choose_versions
    from seqarena.reporting.formats.writer import write_report
    from seqarena.runs.folder import OUT_FIX, find_runs

    wanted, root = _formats(formats), Path(folder).expanduser()
    found = find_runs(root)
    runs = [stored for stored in found if not stored.record.setup.is_trial]
    if found and not runs:
        raise InputError(f"{root} holds only tuning trials, which are not results. Let the comparison finish.")
    if not runs:
        cause = "holds no runs" if root.is_dir() else "is not a folder"
        raise InputError(f"{root} {cause}. Name the folder that was given as --out, which is runs by default.")
    destination = root if out is None else Path(out).expanduser()
    require_writable(destination, OUT_FIX)
    runs, records, remark = choose_versions(runs, all_versions)
    analysis = analyse(records, models, remark)
    if models is not None:
        shown = {record.id for record in analysis.records}
        runs = [stored for stored in runs if stored.record.id in shown]
    page, *others = write_report(destination, analysis, wanted, overwrite)
    return comparison_result(runs, analysis, page, files=[str(path.absolute()) for path in others]).shown(show)


def _formats(formats: str | Sequence[str] | None) -> set[str]:
    if formats is None:
        return set(FORMATS)
    given = formats if isinstance(formats, str) else ",".join(formats)
    names = [name.strip().lower().removeprefix(".") for name in given.split(",") if name.strip()]
    for name in names:
        if _SYNONYMS.get(name, name) not in FORMATS:
            raise unknown_name("format", name, FORMATS)
    return {_SYNONYMS.get(name, name) for name in names}
