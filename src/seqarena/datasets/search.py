"""Finding a part's files on disk by their names alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from seqarena.datasets.entry import DataSet, Form, official_names
from seqarena.datasets.io.parquet import is_parquet


@dataclass(frozen=True)
class Found:
    paths: tuple[Path, ...]
    members: tuple[str, ...] = ()
    """If any, `paths` is one archive that should hold them."""
    sample: bool = False


def in_data_dir(data_dir: Path, data_set: DataSet, part: str) -> Iterator[Found]:
    """Loose files first, then archives."""
    subfolders = ("", *data_set.subfolders)[:: -1 if data_set.innermost_first else 1]
    places = [top / sub for top in (data_dir / data_set.folder, data_dir) for sub in subfolders]
    forms = data_set.parts[part].forms
    # Parquet files have the same bare names everywhere, so those count only in a folder that serves nothing else.
    own_folder = None if any(data_set.tasks.values()) else data_set.folder
    for form in forms:
        if paths := _first_match(places, form, own_folder):
            yield Found(paths, sample=form[0] in data_set.samples)
    for form in forms:
        for archive in data_set.archives(form):
            if paths := _first_match(places, (archive.file,), own_folder):
                yield Found(paths, tuple(official_names(form)))


def in_downloads(folder: Path, data_set: DataSet, part: str) -> Iterator[Found]:
    # A download of the wrong size has been damaged since, and counts as absent so that it is fetched again.
    present = {
        download.file
        for download in data_set.downloads
        if (folder / download.file).is_file() and download.size in (None, (folder / download.file).stat().st_size)
    }
    for form in data_set.parts[part].forms:
        names = official_names(form)
        if present.issuperset(names):
            yield Found(tuple(folder / name for name in names))
        for archive in data_set.archives(form):
            if archive.file in present:
                yield Found((folder / archive.file,), tuple(names))


def _first_match(places: Sequence[Path], form: Form, own_folder: str | None) -> tuple[Path, ...]:
    for place in places:
        matches = [_matches(place, spellings, own_folder) for spellings in form]
        if all(matches):
            return tuple(path for paths in matches for path in paths)
    return ()


def _matches(place: Path, spellings: str, own_folder: str | None) -> list[Path]:
    names = spellings.split("|")
    if is_parquet(spellings) and place.resolve().name == own_folder:
        names.append(PurePosixPath(spellings).name)
    for name in names:
        paths = sorted(place.glob(name)) if "*" in name else [place / name]
        if paths and all(path.is_dir() if name.endswith("/") else path.is_file() for path in paths):
            return paths
    return []
