"""What a user's folder holds: a file for each split, or a folder of recordings for each class."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from seqarena.core.registry import SPLITS
from seqarena.datasets.io.text_file import wrap_read_errors
from seqarena.datasets.tabular.column_names import SPLIT_NAMES
from seqarena.datasets.tabular.other_formats import suffix_of
from seqarena.utils.errors import InputError

_HIDDEN = (".", "__", "_background_noise_")
_OTHER_AUDIO = {".mp3", ".flac", ".ogg", ".m4a", ".aiff", ".aif", ".opus"}


class Recording(NamedTuple):
    path: Path
    label: str
    split: str | None


def visible(folder: Path) -> list[Path]:
    """Less what systems and tools leave behind, such as .DS_Store, __MACOSX and _background_noise_."""
    with wrap_read_errors(folder):
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith(_HIDDEN))


def splits_in(file: Path) -> set[str]:
    """Those that its name speaks of."""
    return {SPLIT_NAMES[word] for word in re.split(r"[\W_]+", file.name.lower()) if word in SPLIT_NAMES}


def files_by_split(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """Such as train.csv and test.csv. Empty unless training and another split have one file each."""
    found: dict[str, list[Path]] = {}
    for file in visible(folder):
        splits = splits_in(file)
        if len(splits) == 1 and suffix_of(file) in suffixes:
            found.setdefault(splits.pop(), []).append(file)
    if "train" not in found or len(found) < 2 or any(len(files) > 1 for files in found.values()):
        return {}
    return {split: found[split][0] for split in SPLITS if split in found}


def _audio_files(folder: Path, depth: int = 4) -> Iterator[Path]:
    for entry in visible(folder):
        if entry.is_dir():
            yield from _audio_files(entry, depth - 1) if depth else ()
        elif entry.suffix.lower() in {".wav", *_OTHER_AUDIO}:
            yield entry


def has_recordings(folder: Path) -> bool:
    return any(_audio_files(folder))


def find_recordings(root: Path, pattern: str | None = None) -> Iterator[Recording]:
    """As CLASS/clip.wav or CLASS_clip.wav, with or without a folder for each split. `pattern` finds a name's class."""
    files = list(_audio_files(root))
    by_split = all(file.relative_to(root).parts[0].lower() in SPLIT_NAMES for file in files)
    if pattern is None and all(len(file.relative_to(root).parts) == 1 + by_split for file in files):
        pattern = _label_pattern(root, [file.stem for file in files])
    for file in files:
        folders = file.relative_to(root).parts[:-1]
        if file.suffix.lower() != ".wav":
            raise InputError(f"{file} is not a WAV file, which is all that is read. Convert it, or move it away.")
        if pattern:
            if not (match := re.search(pattern, file.name)):
                raise InputError(f"task.label ({pattern}) finds nothing in the name of {file}. Correct it.")
            label = match[match.lastindex or 0]
        elif len(folders) <= by_split:
            raise InputError(f"{file} is in no class's folder. Put each recording in a folder named after its class.")
        else:
            label = folders[by_split]
        split = SPLIT_NAMES[folders[0].lower()] if by_split else None
        yield Recording(file, unicodedata.normalize("NFC", label), split)


def _label_pattern(root: Path, stems: list[str]) -> str:
    """Names such as 7_anna_3 or dog01 open with their class. Those of numbers between dashes often open with a fold."""
    for pattern in ("^([^_]+)_", r"^([^\W\d_]+)[-. (]*\d+\)?\.\w+$"):
        labels = [match[1] for stem in stems if (match := re.search(pattern, f"{stem}.wav"))]
        if len(labels) == len(stems) and 2 <= len(set(labels)) <= len(stems) / 2:
            return pattern
    raise InputError(
        f"The recordings of {root} are in no class's folder, and names such as {stems[0]} do not show their class. Put "
        "each in a folder named after its class, or find it in the name, as --set 'task.label=-(\\d+)\\.wav' does."
    )
