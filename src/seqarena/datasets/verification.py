"""Reading what is on disk through, and comparing it with the official data."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from seqarena.core.provenance import Provenance
from seqarena.datasets import prepared
from seqarena.datasets.catalog.entry import DataSet
from seqarena.datasets.download import verify_file
from seqarena.datasets.inventory import PartReport, damaged_downloads
from seqarena.datasets.io import archives
from seqarena.datasets.io.reading import DataError, reading
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpus_split import CorpusSplit
from seqarena.papers.sgconv.readers.cifar import load_cifar
from seqarena.papers.sgconv.readers.examples import Examples
from seqarena.papers.sgconv.readers.glue import load_glue
from seqarena.papers.sgconv.readers.imagenet import verify_images
from seqarena.papers.sgconv.readers.imdb import load_reviews
from seqarena.papers.sgconv.readers.listops import load_listops
from seqarena.papers.sgconv.readers.pathfinder import load_pathfinder
from seqarena.papers.sgconv.readers.retrieval import load_pairs
from seqarena.papers.sgconv.readers.speech import load_clips
from seqarena.papers.tcn.readers.lambada import load_passages
from seqarena.papers.tcn.readers.mnist import load_mnist
from seqarena.papers.tcn.readers.music import load_piano_rolls
from seqarena.utils.console import note
from seqarena.utils.errors import InputError

_READERS: dict[str, Callable[[DataStore, Any], Provenance]] = {
    "mnist": lambda store, split: load_mnist(store, split).provenance,
    "jsb": lambda store, split: load_piano_rolls(store, "jsb", split).provenance,
    "nottingham": lambda store, split: load_piano_rolls(store, "nottingham", split).provenance,
    "ptb": lambda store, part: CorpusSplit(store, *f"ptb-{part}".split("/")).read(),
    "wikitext-103": lambda store, split: CorpusSplit(store, "wikitext-103", split).read(),
    "text8": lambda store, split: CorpusSplit(store, "text8", split).read(),
    "lambada": lambda store, split: (
        CorpusSplit(store, "lambada", split).read()
        if split == "train"
        else load_passages(store, "lambada", split).provenance
    ),
    "lambada-openai": lambda store, split: load_passages(store, "lambada-openai", split).provenance,
    "lra": lambda store, part: _read_lra(store, part).provenance,
    "imdb": lambda store, split: load_reviews(store, split).provenance,
    "cifar10": lambda store, split: load_cifar(store, split).provenance,
    "glue": lambda store, part: load_glue(store, *part.split("/")).provenance,
    "speech-commands": lambda store, _: load_clips(store).provenance,
    "imagenet": verify_images,
}
_UNCOUNTED = {("imagenet", "devkit"), ("imagenet", "classes")}  # only their checksums and archives are checked


def _read_lra(store: DataStore, part: str) -> Examples:
    task, _, split = part.partition("/")
    if split:
        return (load_listops if task == "listops" else load_pairs)(store, split)
    side, _, dashes = part.removeprefix("pathfinder").partition("-")
    return load_pathfinder(store, int(side), int(dashes or 14))


def verify(store: DataStore, data_set: DataSet, parts: list[str]) -> dict[str, PartReport]:
    """Each part's origin, or `damaged`, `absent`, `sample`, or `present` where it cannot be counted."""
    if dropped := prepared.drop_damaged(store.cache, data_set.name):
        note(f"Deleted {dropped} damaged prepared entries of {data_set.name}; they are built again when needed.")
    damaged = damaged_downloads(store, data_set, parts)
    is_published = cache(lambda path: _is_published(data_set, path))  # parts often share one large archive

    def check(part: str) -> PartReport:
        for download in (download for route in data_set.routes(part) for download in route if download in damaged):
            path = store.downloads(data_set) / download.file
            cause = f"{path}: {damaged[download]}. Run: seqarena data fetch {data_set.name}"
            return PartReport("damaged", [str(path)], cause)
        copies = store.search(data_set, part)
        if not copies:
            return PartReport("absent")
        try:
            if (data_set.name, part) not in _UNCOUNTED:
                if store.locate_here(data_set.name, part) is None:
                    return PartReport.of(copies[0], "absent", "the archive does not hold it")
                provenance = _READERS[data_set.name](store, part)
                return PartReport.of(copies[0], provenance.origin, provenance.note)
            published = [is_published(path) for path in copies[0].paths]
        except DataError as error:
            return PartReport.of(copies[0], "damaged", str(error))
        except InputError as error:  # such as a cache that cannot be written, which says nothing about the file
            return PartReport.of(copies[0], "unread", str(error))
        if all(published):
            return PartReport.of(copies[0], "official")
        return PartReport.of(copies[0], "sample" if copies[0].sample else "present", "not counted")

    return {part: check(part) for part in parts}


def _is_published(data_set: DataSet, path: Path) -> bool:
    """Whether a checksum vouches for the file. Any other archive must at least be readable to its end."""
    with reading(path):
        for download in data_set.downloads:
            if download.checksum and path.as_posix().endswith(f"/{download.file}") and not verify_file(download, path):
                return True
        if path.is_file() and not path.stat().st_size:
            raise ValueError("it is empty")
    if path.suffix in archives.ARCHIVE_SUFFIXES:
        for _, content in archives.members(path):
            for _ in archives.blocks(path, content):
                pass
    return False
