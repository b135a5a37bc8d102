"""Where data sets lie: the user's folder, which is only read, and seqarena's cache."""

import os
from dataclasses import dataclass
from pathlib import Path

from seqarena.core.provenance import Provenance
from seqarena.datasets.catalog import look_up
from seqarena.datasets.entry import DataSet, DataSetPart, official_names
from seqarena.datasets.io.archives import unpack
from seqarena.datasets.io.parquet import is_parquet
from seqarena.datasets.search import Found, in_data_dir, in_downloads
from seqarena.utils.errors import InputError, unknown_name
from seqarena.utils.files import cache_folder

GENERATED_MARK = "GENERATED"
"""A file of this name says that the data beside it is made up, whatever its counts."""


class MissingData(InputError):
    """A part is neither on disk nor to be downloaded."""


@dataclass(frozen=True)
class Files:
    """One part of a data set, ready to read."""

    data_set: str
    paths: tuple[Path, ...]
    official: DataSetPart
    generated: bool

    def provenance(self, fingerprint: str, count: int) -> Provenance:
        official = self.official
        if self.generated:
            return Provenance(origin="generated", fingerprint=fingerprint, note=f"{count:,} generated {official.unit}")
        if count == official.count and official.fingerprint not in (None, fingerprint):
            note = f"the official number of {official.unit}, but other content"
            return Provenance(origin="modified", fingerprint=fingerprint, note=note)
        assert official.count is not None  # only lists of words and classes lack one
        return Provenance.counted(fingerprint, count, official.count, official.unit)


class DataStore:
    """Finds, downloads and unpacks. Constructing one touches nothing.

    Its methods take a data set's name with one of its parts, or a task's name with one of its splits.
    """

    def __init__(self, data_dir: str | os.PathLike[str] | None = None) -> None:
        named = os.environ.get("SEQARENA_DATA") if data_dir is None else data_dir
        self.data_dir = Path(named).expanduser().absolute() if named else None
        self.cache = cache_folder()

    def locate(self, name: str, split: str) -> Files:
        """The split's files, downloaded if they are not here."""
        if files := self.locate_here(name, split):
            return files
        data_set, part = _part(name, split)
        self.download(data_set, part)
        if files := self.locate_here(name, split):
            return files
        raise self._missing(data_set, part, "The downloaded archive does not hold it.")

    def locate_here(self, name: str, split: str) -> Files | None:
        data_set, part = _part(name, split)
        for found in self.search(data_set, part):
            paths: tuple[Path, ...] | None = found.paths
            if found.members:
                paths = unpack(self.cache, data_set.name, found.paths[0], found.members, data_set.innermost_first)
            if paths:
                generated = (found.paths[0].parent / GENERATED_MARK).is_file()
                return Files(data_set.name, paths, data_set.parts[part], generated)
        return None

    def search(self, data_set: DataSet, part: str) -> list[Found]:
        """Every copy on disk, best first: the user's, then downloads, then samples. No file is opened."""
        try:
            if self.data_dir is not None and not self.data_dir.is_dir():
                problem = "is a file; name the folder that holds it" if self.data_dir.exists() else "does not exist"
                raise InputError(f"The data folder {self.data_dir} {problem}. Check --data-dir or SEQARENA_DATA.")
            found = list(in_data_dir(self.data_dir, data_set, part)) if self.data_dir else []
            found += in_downloads(self.downloads(data_set), data_set, part)
        except OSError as error:
            fix = "Check its permissions, --data-dir and SEQARENA_CACHE."
            raise InputError(f"Cannot look for {error.filename} ({error.strerror}). {fix}") from error
        return sorted(found, key=lambda copy: copy.sample)

    def downloads(self, data_set: DataSet) -> Path:
        return self.cache / "downloads" / data_set.name

    def download(self, data_set: DataSet, part: str) -> None:
        """Fetch the part into the cache by the first route that works."""
        routes = data_set.routes(part)
        if not routes:
            raise self._missing(data_set, part, data_set.by_hand)
        if os.environ.get("SEQARENA_OFFLINE", "").lower() not in ("", "0", "false", "no"):
            urls = " and ".join(source.urls[0] for source in routes[0])
            raise self._missing(data_set, part, f"SEQARENA_OFFLINE forbids downloading {urls}.")
        from seqarena.datasets.download import DownloadFailed, download  # importing requests takes a while

        failures = []
        for route in routes:
            try:
                for source in route:
                    download(source, self.cache, self.downloads(data_set) / source.file)
                return
            except DownloadFailed as failure:
                failures.append(str(failure))
        raise self._missing(data_set, part, f"Downloading it failed ({'; '.join(failures)}).")

    def _missing(self, data_set: DataSet, part: str, cause: str) -> MissingData:
        forms = [form for form in data_set.parts[part].forms if form[0] not in data_set.samples]
        wanted = [" and ".join(official_names(form)) for form in forms if not is_parquet(form[0])]
        wanted += [archive.file for form in forms for archive in data_set.archives(form)]
        files = " or ".join(dict.fromkeys(wanted))
        if self.data_dir is None:
            where, fix = "the cache", f"Put {files} in DIR/{data_set.folder}/ and pass --data-dir DIR."
        else:
            where = f"{self.data_dir} or the cache"
            fix = f"Put {files} in {self.data_dir / data_set.folder}, or name another folder with --data-dir."
        return MissingData(f"The '{part}' data of {data_set.name} is not in {where}. {cause} {fix}")


def _part(name: str, split: str) -> tuple[DataSet, str]:
    data_set, prefix = look_up(name)
    if prefix + split not in data_set.parts:
        splits = [part.removeprefix(prefix) for part in data_set.parts if part.startswith(prefix)]
        raise unknown_name(f"split of {name}", split, splits)
    return data_set, prefix + split
