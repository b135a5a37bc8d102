"""Speech Commands v0.02 (Warden, 2018), from a folder or the archive."""

import io
import wave
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from seqarena.core.registry import SPLITS
from seqarena.datasets.audio.wav import RATE
from seqarena.datasets.io.reading import DataError, as_text, reading
from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.common.examples import Example, Examples, prepare_examples
from seqarena.papers.sgconv.common.trees import matching_files

WORDS = (
    *("backward", "bed", "bird", "cat", "dog", "down", "eight", "five", "follow", "forward", "four", "go", "happy"),
    *("house", "learn", "left", "marvin", "nine", "no", "off", "on", "one", "right", "seven", "sheila", "six", "stop"),
    *("three", "tree", "two", "up", "visual", "wow", "yes", "zero"),
)
_LISTS = {"validation": SPLITS.index("valid"), "testing": SPLITS.index("test")}
_OFFICIAL_SPLITS = [84_843, 9_981, 11_005]


def load_clips(store: DataStore, part: str = "clips") -> Examples:
    """16-bit samples, unpadded. A clip's label is its place in WORDS, and its group its split's in SPLITS."""
    files = store.locate("speech-commands", part)
    lists = sources = files.paths
    if lists[0].suffix == ".txt":
        sources = tuple(folder for word in WORDS if (folder := lists[0].parent / word).is_dir())
        if not sources:
            raise DataError(lists[0].parent, "no folder of clips, such as yes/, lies beside the two lists")
        files = replace(files, paths=(*sources, *lists))
    clips = prepare_examples(store, part, files, lambda: _read(lists, sources))
    counts = np.bincount(clips.groups, minlength=len(SPLITS)).tolist()
    if clips.provenance.origin == "official" and counts != _OFFICIAL_SPLITS:
        note = f"the lists split the clips into {counts}; officially {_OFFICIAL_SPLITS}"
        return replace(clips, provenance=clips.provenance.model_copy(update={"origin": "modified", "note": note}))
    return clips


def decode_clip(content: bytes) -> bytes:
    """Little-endian samples. Raises ValueError with a plain cause."""
    try:
        with wave.open(io.BytesIO(content)) as clip:
            channels, width, rate, promised = clip.getparams()[:4]
            samples = clip.readframes(promised)
    except (wave.Error, EOFError, RuntimeError):
        raise ValueError("it is not a WAV file of whole-number samples" if content else "it is empty") from None
    if (channels, width, rate) != (1, 2, RATE):
        raise ValueError(f"it has {channels} × {8 * width} bits at {rate:,} Hz, not 1 × 16 bits at {RATE:,} Hz")
    if len(samples) != 2 * promised or not promised:
        raise ValueError("it is cut off")
    if promised > RATE:
        raise ValueError(f"it lasts {promised / RATE:.2f} s, and a clip at most 1 s")
    return samples


def _read(lists: Sequence[Path], sources: Sequence[Path]) -> Iterator[Example]:
    held_out = _held_out(lists)
    for source in sources:
        for match, name, content in matching_files(source, rf"(({'|'.join(WORDS)})/[^/]+\.wav)"):
            with reading(name):
                samples = decode_clip(content)
            yield Example((samples,), WORDS.index(match[2]), held_out.get(match[1], SPLITS.index("train")))


def _held_out(lists: Sequence[Path]) -> dict[str, int]:
    groups: dict[str, int] = {}
    for source in lists:
        for match, name, content in matching_files(source, r"(validation|testing)_list\.txt"):
            with reading(name):
                for number, line in enumerate(as_text(io.BytesIO(content)), 1):
                    if not (clip := line.strip().replace("\\", "/").removeprefix("./")):
                        continue
                    # A line that matched no file would quietly put its clip into training.
                    if clip.count("/") != 1 or not clip.endswith(".wav") or clip.partition("/")[0] not in WORDS:
                        raise ValueError(f"line {number:,} is not a clip's path, such as yes/0a7c2a8d_nohash_0.wav")
                    if groups.setdefault(clip, _LISTS[match[1]]) != _LISTS[match[1]]:
                        raise ValueError(f"{clip} is in both lists")
    for kind, group in _LISTS.items():
        if group not in groups.values():
            raise DataError(lists[0].parent if lists[1:] else lists[0], f"its {kind}_list.txt is absent or empty")
    return groups
