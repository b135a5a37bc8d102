"""Reading what is on disk through, and comparing it with the official data."""

import shlex

from seqarena.core.wing import load
from seqarena.datasets import prepared
from seqarena.datasets.entry import DataSet
from seqarena.datasets.inventory import PartReport, damaged_downloads
from seqarena.datasets.io.reading import DataError
from seqarena.datasets.store import DataStore
from seqarena.utils.console import note
from seqarena.utils.errors import InputError


def verify(store: DataStore, data_set: DataSet, parts: list[str]) -> dict[str, PartReport]:
    """Each part's origin, or `damaged`, `absent` or `unread`."""
    if dropped := prepared.drop_damaged(store.cache, data_set.name):
        note(f"Deleted {dropped} damaged prepared entries of {data_set.name}; they are built again when needed.")
    damaged = damaged_downloads(store, data_set, parts)
    where = ["--data-dir", str(store.data_dir)] if store.data_dir else []
    fetch = shlex.join(["seqarena", "data", "fetch", data_set.name, *where])

    def check(part: str) -> PartReport:
        for download in (download for route in data_set.routes(part) for download in route if download in damaged):
            path = store.downloads(data_set) / download.file
            return PartReport("damaged", [str(path)], f"{path}: {damaged[download]}. Run: {fetch}")
        copies = store.search(data_set, part)
        if not copies:
            return PartReport("absent")
        try:
            if store.locate_here(data_set.name, part) is None:
                return PartReport.of(copies[0], "absent", "the archive does not hold it")
            provenance = load(data_set.reader)(store, part).provenance
        except DataError as error:
            return PartReport.of(copies[0], "damaged", str(error))
        except InputError as error:  # such as a cache that cannot be written, which says nothing about the file
            return PartReport.of(copies[0], "unread", str(error))
        return PartReport.of(copies[0], provenance.origin, provenance.note)

    return {part: check(part) for part in parts}
