"""`seqarena data`: what is on disk, fetching it, and checking it."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from seqarena.study import options
from seqarena.study.options import positional
from seqarena.utils.errors import InputError, unknown_name

if TYPE_CHECKING:
    from seqarena.datasets.catalog.entry import DataSet
    from seqarena.datasets.inventory import PartReport

_ACTIONS = ("status", "fetch", "verify")
_WORST_FIRST = ("damaged", "unread", "absent", "generated", "sample", "subset", "modified", "present", "official")


def data(
    action: Annotated[str, positional("status (what is here), fetch (download) or verify (read and count).")],
    name: Annotated[str | None, positional("A data set, or a task that reads it. Default: all.")] = None,
    *,
    data_dir: options.DataDir = None,
) -> list[dict[str, Any]]:
    """See, download or verify one data set, or all.

    `status` looks at file names only, `fetch` downloads what is missing, and `verify` reads everything through.
    `ok` is false only where `verify` finds a file that it cannot read, or misses part of a data set that was named.
    """
    # Slow to import, and every command imports this file.
    from seqarena.datasets import inventory, verification
    from seqarena.datasets.catalog import CATALOGUE, look_up
    from seqarena.datasets.store import DataStore

    if action not in _ACTIONS:
        raise unknown_name("action", action, _ACTIONS)
    if action == "fetch" and name is None:
        sizes = (f"{key} ({inventory.describe_download(entry, entry.needed(''))})" for key, entry in CATALOGUE.items())
        raise InputError(f"Name the data set to fetch, since together they take many gigabytes: {', '.join(sizes)}.")
    store = DataStore(data_dir)
    rows = []
    for data_set, prefix in [(entry, "") for entry in CATALOGUE.values()] if name is None else [look_up(name)]:
        parts = data_set.needed(prefix)
        if action == "fetch":
            inventory.fetch(store, data_set, parts)
        if action == "verify":
            reports = verification.verify(store, data_set, parts)
        else:
            reports = {part: inventory.status(store, data_set, part) for part in parts}
        failures = {"damaged", "unread"} | ({"absent"} if action == "verify" and name is not None else set())
        rows.append(_row(data_set, reports, ok=not any(report.state in failures for report in reports.values())))
    return rows


def _row(data_set: "DataSet", reports: dict[str, "PartReport"], ok: bool) -> dict[str, Any]:
    from seqarena.datasets import inventory

    states = {report.state for report in reports.values()}
    worst = min(states, key=_WORST_FIRST.index)
    return {
        "name": data_set.name,
        "ok": ok,
        "state": "partial" if worst == "absent" and len(states) > 1 else worst,
        "detail": _detail(data_set, reports),
        "licence": data_set.licence,
        "citation": data_set.citation,
        "tasks": list(data_set.tasks),
        "download_bytes": inventory.download_bytes(data_set, reports),
        "parts": {part: asdict(report) for part, report in reports.items()},
    }


def _detail(data_set: "DataSet", reports: dict[str, "PartReport"]) -> str:
    """The parts that need attention, or else where the data lies."""
    from seqarena.datasets import inventory

    remarks = []
    for state in _WORST_FIRST:
        parts = [part for part, report in reports.items() if report.state == state]
        if not parts or state in ("present", "official"):
            continue
        if state in ("damaged", "unread"):
            return reports[parts[0]].note
        which = "all" if len(parts) == len(reports) else ", ".join(parts)
        if state in ("absent", "sample"):
            remarks.append(f"{which} {state} (download: {inventory.describe_download(data_set, parts)})")
        else:
            remarks += [f"{part} {state} ({reports[part].note})" for part in parts]
    if remarks:
        return "; ".join(remarks)
    folders = dict.fromkeys(str(Path(path).parent) for report in reports.values() for path in report.paths)
    return f"in {', '.join(folders)}" + (
        ", not counted" if any(report.state == "present" for report in reports.values()) else ""
    )
