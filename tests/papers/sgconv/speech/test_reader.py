import re

import long_range_files as files
import numpy as np
import pytest
from official_files import write

from seqarena import InputError
from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.speech.reader import WORDS, load_clips


def listed(examples):
    rows, labels = examples.take(np.arange(len(examples)))
    return [(row.tobytes(), label) for row, label in zip(rows, labels.tolist(), strict=True)]


@pytest.mark.parametrize("packed", [False, True])
def test_the_lists_decide_each_clips_split(tmp_path, packed):
    written = files.write_speech(tmp_path, packed=packed)
    clips = load_clips(DataStore(tmp_path))
    for group, split in enumerate(("train", "valid", "test")):
        expected = [(samples.tobytes(), WORDS.index(word)) for samples, word in written[split]]
        assert sorted(listed(clips.select(np.flatnonzero(clips.groups == group)))) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("no/x.wav", files.wav_bytes(np.zeros(100), rate=8000), "at 8,000 Hz"),
        ("no/x.wav", files.wav_bytes(np.zeros(100), channels=2), "2 × 16 bits"),
        ("no/x.wav", files.wav_bytes(np.zeros(100))[:-10], "cut off"),
        ("no/x.wav", files.wav_bytes(np.zeros(32_000)), "lasts 2.00 s"),
        ("no/x.wav", "<html>", "not a WAV file"),
        ("testing_list.txt", "", "absent or empty"),
        ("testing_list.txt", "00000000_nohash_0.wav", "line 1 is not a clip's path"),
        ("testing_list.txt", "no/00000001_nohash_0.wav", "in both lists"),
    ],
    ids=range(8),
)
def test_a_bad_clip_or_list_is_named(tmp_path, name, content, message):
    files.write_speech(tmp_path, speakers=2)
    write(tmp_path / "speech_commands" / name, content)
    with pytest.raises(InputError, match=f"{re.escape(name)}.*{message}"):
        load_clips(DataStore(tmp_path))
