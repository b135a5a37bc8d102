"""A user's folder of WAV files as examples: each recording's class, its features and its split."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from numpy import ndarray

from seqarena.core.registry import SPLITS
from seqarena.datasets.audio.mfcc import mfcc
from seqarena.datasets.audio.wav import read_wave
from seqarena.datasets.io.reading import read_text
from seqarena.own_data.config import RecordingConfig
from seqarena.own_data.examples.dataset import MAX_NUMBERS, Sequences, numbered, with_labels
from seqarena.own_data.splits.leakage import RelatedExamples
from seqarena.own_data.splits.splitting import Ordering, by_group
from seqarena.own_data.splits.stretch_hashes import of_sequences
from seqarena.own_data.tables.cells.labels import Labels
from seqarena.own_data.tables.column_names import SPLIT_NAMES
from seqarena.own_data.tables.folders import Stamp, require_all_read, split_of, stamp_of, visible
from seqarena.utils.console import note, progress
from seqarena.utils.errors import InputError

NOISE = "_background_noise_"
"""Speech Commands keeps long recordings of no word in this folder."""
_LISTS = {"validation_list.txt": "valid", "testing_list.txt": "test"}  # Speech Commands' too
_AUDIO = {".wav", ".mp3", ".flac", ".ogg", ".m4a", ".aiff", ".aif", ".opus"}
_SPEAKER = r"^(.+)_nohash_"  # as Speech Commands names its clips
_SHORTEST = 200  # samples, for one frame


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


def _find_recordings(root: Path, pattern: str | None, strict: bool) -> Iterator[Recording]:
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


def features_of(path: Path, kind: str) -> Float32[ndarray, "step feature"]:
    wave = read_wave(path)
    return wave[:, None] if kind == "raw" else mfcc(np.pad(wave, (0, max(0, _SHORTEST - len(wave))))[None])[0]


def load_recordings(path: Path, fields: RecordingConfig) -> Sequences:
    found = tuple(_find_recordings(path, fields.label, fields.strict))
    return _load(path, fields, found, stamp_of(recording.path for recording in found))


@lru_cache(maxsize=2)
def _load(path: Path, fields: RecordingConfig, found: tuple[Recording, ...], stamp: Stamp) -> Sequences:
    spelling = Labels(fields.spellings == "same").spelling
    labels, classes = numbered([spelling(recording.label) for recording in found])
    if fields.strict:
        fields.require_one_spelling(classes, "labels", path)
    if len(classes) < 2:
        raise InputError(
            f"{path} has recordings of one class only, {classes[0]}. Give a folder for each of two or more."
        )
    given = np.array([SPLITS.index(each.split) for each in found if each.split], np.int8) if found[0].split else None
    speakers = _speakers(found, fields.group)
    clips, total = [], 0
    with progress(f"Reading {path.name}", len(found)) as bar:
        for recording in found:
            # One step more shows that it was cut.
            clips.append(features_of(recording.path, fields.features)[: fields.length + 1].copy())
            if (total := total + clips[-1].size) > MAX_NUMBERS:
                raise InputError(
                    f"{path} makes more than {MAX_NUMBERS:,} numbers, which is the limit. Lower task.length."
                )
            bar.advance()
    values, lengths = np.concatenate(clips), np.array([len(clip) for clip in clips])
    apart = fields.parts_copies
    related = RelatedExamples.of(of_sequences(values, lengths)) if apart else RelatedExamples.unrelated(len(found))
    splits = related.assign_splits(speakers or related.at_random(labels), fields, given, str(path))
    source = "by task.label" if fields.label else "by folder"
    if not fields.label and len(found[0].path.relative_to(path).parts) == 1 + bool(found[0].split):
        source = "by the start of each name (or --set task.label=PATTERN)"
    note(
        f"{path.name}: {len(found):,} recordings, read as {fields.features} at 16 kHz in mono.\n"
        f"  Goal: classification {source}{with_labels(classes)}.\n"
        f"  {splits.describe('recordings')}"
    )
    return Sequences(
        values=values, lengths=lengths, features=[fields.features],
        targets=labels, classes=classes, splits=splits, protocol={"features": fields.features},
    )  # fmt: skip


def _speakers(found: tuple[Recording, ...], pattern: str | None) -> Ordering | None:
    matches = [re.search(pattern or _SPEAKER, recording.path.name) for recording in found]
    if pattern and None in matches:
        raise InputError(
            f"task.group ({pattern}) finds nothing in the name of {found[matches.index(None)].path}. Correct it."
        )
    names, codes = np.unique([match[match.lastindex or 0] for match in matches if match], return_inverse=True)
    if not pattern and (None in matches or len(names) < len(SPLITS)):
        return None
    return by_group(codes, names.tolist(), "task.group" if pattern else "speaker")
