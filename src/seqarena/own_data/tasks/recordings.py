"""Which class a recording belongs to, from a folder of WAV files for each class."""

import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from jaxtyping import Float32
from numpy import ndarray
from pydantic import Field, field_validator

from seqarena.core.config import Config
from seqarena.core.registry import SPLITS
from seqarena.datasets.audio.mfcc import mfcc
from seqarena.datasets.audio.wav import read_wave
from seqarena.own_data.config import BaselineConfig, Names, SpellingConfig
from seqarena.own_data.examples.clip_folders import Recording, find_recordings
from seqarena.own_data.examples.dataset import MAX_NUMBERS, Sequences, with_labels
from seqarena.own_data.splits.leakage import RelatedExamples
from seqarena.own_data.splits.splitting import Ordering, by_group
from seqarena.own_data.splits.stretch_hashes import of_sequences
from seqarena.own_data.tables.cells.labels import Labels
from seqarena.own_data.tables.folders import Stamp, stamp_of
from seqarena.own_data.tasks.sequence_labels import LengthConfig, WholeSequences
from seqarena.utils.console import note, progress
from seqarena.utils.errors import InputError
from seqarena.utils.natural_order import in_natural_order

_SPEAKER = r"^(.+)_nohash_"  # as Speech Commands names its clips
_SHORTEST = 200  # samples, for one frame


class RecordingConfig(BaselineConfig, LengthConfig, SpellingConfig):
    features: Literal["mfcc", "raw"] = "mfcc"
    """mfcc is 160 frames a second, of 20 coefficients; raw is 16,000 samples a second."""
    group: Names = Field(None, max_length=200)
    """A regular expression that finds, in a file's name, what must stay within one split: ^[^_]+ for anna_03.wav."""

    label: Names = Field(None, max_length=200)
    """A regular expression that finds the class in a file's name. By default, its folder or the name's start."""

    @field_validator("group", "label")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            return pattern and re.compile(pattern).pattern
        except re.error as error:
            raise ValueError(f"it should be a regular expression ({error})") from None


def _features(path: Path, kind: str) -> Float32[ndarray, "step feature"]:
    wave = read_wave(path)
    return wave[:, None] if kind == "raw" else mfcc(np.pad(wave, (0, max(0, _SHORTEST - len(wave))))[None])[0]


def load_recordings(path: Path, fields: RecordingConfig) -> Sequences:
    found = tuple(find_recordings(path, fields.label, fields.strict))
    return _load(path, fields, found, stamp_of(recording.path for recording in found))


@lru_cache(maxsize=2)
def _load(path: Path, fields: RecordingConfig, found: tuple[Recording, ...], stamp: Stamp) -> Sequences:
    spelling = Labels(fields.spellings == "same").spelling
    classes = in_natural_order(list({spelling(recording.label) for recording in found}))
    if fields.strict:
        fields.require_one_spelling(classes, "labels", path)
    if len(classes) < 2:
        raise InputError(
            f"{path} has recordings of one class only, {classes[0]}. Give a folder for each of two or more."
        )
    places = {label: place for place, label in enumerate(classes)}
    labels = np.array([places[spelling(recording.label)] for recording in found])
    given = np.array([SPLITS.index(each.split) for each in found if each.split], np.int8) if found[0].split else None
    speakers = _speakers(found, fields.group)
    clips, total = [], 0
    with progress(f"Reading {path.name}", len(found)) as bar:
        for recording in found:
            # One step more shows that it was cut.
            clips.append(_features(recording.path, fields.features)[: fields.length + 1].copy())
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


class Recordings(WholeSequences[RecordingConfig]):
    config_class: ClassVar[type[Config]] = RecordingConfig
    input_form = "the path of a WAV file"

    @cached_property
    def data(self) -> Sequences:
        return load_recordings(self.path, self.settings)

    def typed(self, text: str) -> Float32[ndarray, "step feature"]:
        return _features(Path(text).expanduser(), self.settings.features)
