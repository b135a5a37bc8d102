"""A user's folder of recordings: each one's class, and its split where the folder says so."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from seqarena.datasets.io.reading import read_text
from seqarena.own_data.tables.column_names import SPLIT_NAMES
from seqarena.own_data.tables.folders import require_all_read, split_of, visible
from seqarena.utils.errors import InputError

NOISE = "_background_noise_"
"""Speech Commands keeps long recordings of no word in this folder."""
_LISTS = {"validation_list.txt": "valid", "testing_list.txt": "test"}  # Speech Commands' too
_AUDIO = {".wav", ".mp3", ".flac", ".ogg", ".m4a", ".aiff", ".aif", ".opus"}


class Recording(NamedTuple):
    path: Path
    label: str
    split: str | None


def _audio_files(folder: Path, strict: bool, depth: int = 4) -> Iterator[Path]:
    for entry in visible(folder):
        if entry.name.startswith(NOISE) or (not strict and entry.name.startswith("__")):
            continue
        if entry.is_dir():
            yield from _audio_files(entry, strict, depth - 1) if depth else ()
        elif entry.suffix.lower() in _AUDIO:
            yield entry


def has_recordings(folder: Path) -> bool:
    return any(_audio_files(folder, strict=True))


def find_recordings(root: Path, pattern: str | None, strict: bool) -> Iterator[Recording]:
    """As CLASS/clip.wav or CLASS_clip.wav, with or without a folder for each split. `pattern` finds a name's class."""
    files = list(_audio_files(root, strict))
    places = [file.relative_to(root).parts for file in files]
    splits = _splits_of_folders(root, places, strict)
    by_split = bool(splits)
    lists = [root / name for name in _LISTS if strict and not by_split and (root / name).is_file()]
    listed = {clip: _LISTS[file.name] for file in lists for clip in read_text(file).split()}
    fix = "Only WAV files are read, with their class in the name of their folder or file. Move the rest away."
    require_all_read(root, files, strict, fix, [*lists, *root.glob(f"{NOISE}/*"), *root.glob(f"*/{NOISE}/*")])
    if pattern is None and all(len(place) == 1 + by_split for place in places):
        pattern = _label_pattern(root, [file.stem for file in files])
    for file, (*folders, name) in zip(files, places, strict=True):
        if file.suffix.lower() != ".wav":
            raise InputError(f"{file} is not a WAV file, which is all that is read. Convert it, or move it away.")
        if pattern:
            if not (match := re.search(pattern, name)):
                raise InputError(f"task.label ({pattern}) finds nothing in the name of {file}. Correct it.")
            label = match[match.lastindex or 0]
        elif len(folders) <= by_split:
            raise InputError(f"{file} is in no class's folder. Put each recording in a folder named after its class.")
        else:
            label = folders[by_split]
        split = splits[folders[0]] if by_split else listed.get("/".join([*folders, name]), "train") if lists else None
        yield Recording(file, unicodedata.normalize("NFC", label), split)


def _splits_of_folders(root: Path, places: Sequence[tuple[str, ...]], strict: bool) -> dict[str, str]:
    """Empty where the outer folders are classes. One more beside train and test must not make classes of them."""
    outer = {place[0]: len(place) > 1 for place in places}
    named = {
        name: split
        for name, is_folder in outer.items()
        if is_folder and (split := split_of(name) if strict else SPLIT_NAMES.get(name.lower()))
    }
    if len(named) == len(outer):
        return named
    if strict and len(set(named.values())) > 1:
        raise InputError(
            f"In {root}, {min(outer.keys() - named.keys())} belongs to no split, as {' and '.join(named)} do. Move it "
            "into one of them, or out of the folder."
        )
    return {}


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
