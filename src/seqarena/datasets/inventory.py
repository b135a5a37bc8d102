"""What is on disk, and fetching what is not."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from seqarena.datasets.download import verify_file
from seqarena.datasets.entry import DataSet, Download
from seqarena.datasets.prepared import writing
from seqarena.datasets.search import Found
from seqarena.datasets.store import DataStore

_WORST_FIRST = ("damaged", "unread", "absent", "generated", "sample", "subset", "modified", "present", "official")


@dataclass(frozen=True)
class PartReport:
    state: str
    paths: list[str] = field(default_factory=list)
    note: str = ""

    @classmethod
    def of(cls, found: Found, state: str, note: str = "") -> "PartReport":
        return cls(state, [str(path) for path in found.paths], note)


def status(store: DataStore, data_set: DataSet, part: str) -> PartReport:
    """`present`, `sample` or `absent`, by the names of files alone."""
    copies = store.search(data_set, part)
    if not copies:
        return PartReport("absent")
    return PartReport.of(copies[0], "sample" if copies[0].sample else "present")


def fetch(store: DataStore, data_set: DataSet, parts: list[str]) -> None:
    """Download the parts that are absent or only a sample, and downloads that have been damaged since."""
    for download in damaged_downloads(store, data_set, parts):
        path = store.downloads(data_set) / download.file
        with writing(store.cache, path):
            path.unlink(missing_ok=True)
    for part in parts:
        if status(store, data_set, part).state != "present":
            store.download(data_set, part)


def damaged_downloads(store: DataStore, data_set: DataSet, parts: Iterable[str]) -> dict[Download, str]:
    """The cached downloads behind the parts that are no longer the published files, each with what is wrong."""
    folder = store.downloads(data_set)
    downloads = dict.fromkeys(download for part in parts for route in data_set.routes(part) for download in route)
    return {
        download: problem
        for download in downloads
        if (folder / download.file).is_file() and (problem := verify_file(download, folder / download.file))
    }


def download_bytes(data_set: DataSet, parts: Iterable[str]) -> int | None:
    """What fetching the parts would transfer from their first sources, if every size is known."""
    downloads = {download for part in parts for route in data_set.routes(part)[:1] for download in route}
    sizes = [download.size for download in downloads if download.size is not None]
    return sum(sizes) if downloads and len(sizes) == len(downloads) else None


def describe_download(data_set: DataSet, parts: list[str]) -> str:
    if not all(data_set.routes(part) for part in parts):
        return "by hand only"
    known = download_bytes(data_set, [part for part in parts if download_bytes(data_set, [part])])
    if known is None:
        return "size unknown"
    size = f"{known / 1e9:.1f} GB" if known >= 1e9 else f"{known / 1e6:.{1 if known < 1e7 else 0}f} MB"
    return size if known == download_bytes(data_set, parts) else f"over {size}"


def summary(data_set: DataSet, reports: dict[str, PartReport], ok: bool) -> dict[str, Any]:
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
        "download_bytes": download_bytes(data_set, reports),
        "parts": {part: asdict(report) for part, report in reports.items()},
    }


def _detail(data_set: DataSet, reports: dict[str, PartReport]) -> str:
    """The parts that need attention, or else where the data lies."""
    remarks = []
    for state in _WORST_FIRST:
        parts = [part for part, report in reports.items() if report.state == state]
        if not parts or state in ("present", "official"):
            continue
        if state in ("damaged", "unread"):
            return reports[parts[0]].note
        which = "all" if len(parts) == len(reports) else ", ".join(parts)
        if state in ("absent", "sample"):
            remarks.append(f"{which} {state} (download: {describe_download(data_set, parts)})")
        else:
            remarks += [f"{part} {state} ({reports[part].note})" for part in parts]
    if remarks:
        return "; ".join(remarks)
    folders = dict.fromkeys(str(Path(path).parent) for report in reports.values() for path in report.paths)
    return f"in {', '.join(folders)}" + (
        ", not counted" if any(report.state == "present" for report in reports.values()) else ""
    )
