"""ImageNet's classes. A label is the place of a WordNet id among all 1,000, sorted."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Int64
from numpy import ndarray

from seqarena.datasets.io.reading import read_text, reading
from seqarena.datasets.store import DataStore
from seqarena.utils.errors import describe
from seqarena.utils.hashing import fingerprint

CLASSES = 1000
WORDNET_ID = re.compile(r"(?<![A-Za-z0-9])n(\d{8})(?!\d)")

# The lists may not be passed on, but their hashes are enough to know them by.
_OFFICIAL_IDS = "6ffb45cad54a0d44"
_OFFICIAL_NAMES = "2164d01f820de787"


def are_official_ids(ids: Iterable[str]) -> bool:
    return fingerprint(*ids) == _OFFICIAL_IDS


def are_official_names(names: Iterable[str]) -> bool:
    """Whether these are the devkit's 1,000 names, to the letter, in the order of the labels."""
    return fingerprint(*names) == _OFFICIAL_NAMES


def wordnet_id(number: int) -> str:
    return f"n{number:08}"


@dataclass(frozen=True)
class Synsets:
    """In the order of the labels. Either is empty where the files do not tell."""

    ids: tuple[str, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: dict[str, str]) -> "Synsets":
        if len(names) != CLASSES:
            raise ValueError(f"it lists {len(names):,} classes, not {CLASSES:,}")
        ids = tuple(sorted(names))
        return cls(ids, tuple(names[each] for each in ids) if all(names.values()) else ())

    @property
    def synonyms(self) -> tuple[tuple[str, ...], ...]:
        """For each label: its name, if that is known, and then its id."""
        return tuple(zip(*filter(None, (self.names, self.ids)), strict=True))

    def title(self, label: int) -> str:
        if self.names:
            return f"{self.names[label].partition(',')[0]} ({self.ids[label]})"
        return self.ids[label] if self.ids else f"class {label}"


@dataclass(frozen=True)
class Devkit:
    synsets: Synsets
    truth: Int64[ndarray, " image"]
    """The number in the WordNet id of validation image 1, 2 and so on."""


def listed_synsets(store: DataStore) -> Synsets | None:
    if files := store.locate_here("imagenet", "classes"):
        return _read_list(files.paths[0])
    devkit = load_devkit(store)
    return devkit.synsets if devkit else None


def load_devkit(store: DataStore) -> Devkit | None:
    if (files := store.locate_here("imagenet", "devkit")) is None:
        return None
    meta, answers = files.paths
    with reading(meta):
        classes = _read_meta(meta)
        synsets = Synsets.of(dict(classes.values()))
    # The ground truth counts in the devkit's own order, which is not that of the labels.
    numbers, truth = {str(own): int(wnid[1:]) for own, (wnid, _) in classes.items()}, []
    with reading(answers):
        for place, line in enumerate(read_text(answers).rstrip().splitlines(), 1):
            if line.strip() not in numbers:
                raise ValueError(f"line {place:,} is not a number from 1 to {CLASSES:,}")
            truth.append(numbers[line.strip()])
    return Devkit(synsets, np.array(truth, np.int64))


def _read_meta(path: Path) -> dict[int, tuple[str, str]]:
    """The WordNet id and name of each class, by the devkit's own number."""
    from scipy.io import loadmat

    try:
        rows = loadmat(path, squeeze_me=True)["synsets"]
        leaves = rows[rows["num_children"] == 0]
        return {int(row["ILSVRC2012_ID"]): (f"n{int(row['WNID'][1:]):08}", str(row["words"])) for row in leaves}
    except Exception as error:  # SciPy raises many kinds
        raise ValueError(f"it is not the devkit's table of classes ({describe(error)})") from error


def _read_list(path: Path) -> Synsets:
    names = {}
    with reading(path):
        for place, line in enumerate(read_text(path).splitlines(), 1):
            if match := WORDNET_ID.match(line.strip()):
                names[match[0]] = line.strip()[match.end() :].lstrip(" \t,:")
            elif line.strip():
                raise ValueError(f"line {place:,} does not start with a WordNet id, as in 'n01440764 tench'")
        return Synsets.of(names)
