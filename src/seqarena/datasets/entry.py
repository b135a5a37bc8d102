"""The shape of a catalogue entry."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Form = tuple[str, ...]
"""Files that together hold a part. `a|b` gives two spellings of a name, `a/` is a folder, and `*` is a wildcard."""


@dataclass(frozen=True)
class Download:
    """A published file. A checksum or size that no public source states is left out."""

    file: str
    urls: tuple[str, ...]
    """Tried in order. Empty where the file must be fetched by hand."""
    checksum: str | None = None
    """MD5 or SHA-256, told apart by their lengths."""
    size: int | None = None
    holds: tuple[str, ...] = ()
    """For an archive: the files to take out of it when they are needed."""


@dataclass(frozen=True)
class DataSetPart:
    """What a task needs at one time, usually a split."""

    forms: tuple[Form, ...]
    """The ways in which it may lie on disk, best first."""
    count: int | None = None
    unit: str = ""
    fingerprint: str | None = None
    """Of the official content, as its reader computes it, where that content was at hand."""
    optional: bool = False


@dataclass(frozen=True)
class DataSet:
    name: str
    folder: str
    licence: str
    citation: str
    parts: Mapping[str, DataSetPart]
    downloads: tuple[Download, ...]
    """Best first."""
    tasks: Mapping[str, str]
    """Each task that reads the data set, with the prefix of the parts that it reads."""
    reader: str
    """The location of `read(store, part)`, which reads a part through, and whose result has a `provenance`."""
    corpora: Mapping[str, str] = field(default_factory=dict)
    """For running text: the location of each task's `Corpus`."""
    subfolders: tuple[str, ...] = ()
    """Where unpacking the archive, or another tool, leaves the files."""
    innermost_first: bool = False
    """Whether a copy in a deeper folder wins, where the archive also holds a truncated one further out."""
    samples: tuple[str, ...] = ()
    """Names of known samples, which serve only until the whole has been fetched."""
    by_hand: str = ""
    """How to get the files when they cannot be downloaded."""

    def routes(self, part: str) -> list[tuple[Download, ...]]:
        """Each set of downloads that provides the part, best first."""
        published = {download.file: download for download in self.downloads if download.urls}
        routes: list[tuple[Download, ...]] = []
        for form in self.parts[part].forms:
            names = official_names(form)
            if all(name in published for name in names):
                routes.append(tuple(published[name] for name in names))
            routes += [(archive,) for archive in self.archives(form) if archive.urls]
        return sorted(dict.fromkeys(routes), key=lambda route: self.downloads.index(route[0]))

    def needed(self, prefix: str) -> list[str]:
        """The parts under a task's prefix that the task cannot do without."""
        return [name for name, part in self.parts.items() if name.startswith(prefix) and not part.optional]

    def archives(self, form: Form) -> list[Download]:
        return [download for download in self.downloads if set(official_names(form)) <= set(download.holds)]


def official_names(form: Form) -> list[str]:
    return [spellings.partition("|")[0] for spellings in form]


HUB = "https://huggingface.co"


def on_hub(
    repository: str, file: str, checksum: str | None = None, size: int | None = None, revision: str = "main"
) -> Download:
    return Download(file, (f"{HUB}/datasets/{repository}/resolve/{revision}/{file}",), checksum, size)


def shards(folder: str, split: str, count: int = 1) -> Form:
    """The names that Hugging Face gives to a split's Parquet files."""
    return tuple(f"{folder}/{split}-{index:05}-of-{count:05}.parquet" for index in range(count))
