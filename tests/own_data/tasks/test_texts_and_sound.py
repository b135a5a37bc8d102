"""A user's running text, labelled texts and recordings."""

import json
from pathlib import Path

import numpy as np
import pytest
from own_files import days, identity, opened, sentences, warned, write, write_tone, write_tones
from scipy.io import wavfile

from seqarena import InputError
from seqarena.datasets.audio.wav import read_wave

pytestmark = pytest.mark.usefixtures("here")
SPLITS = ("train", "valid", "test")
LABELS = ["positive", "negative"] * 20


def write_lines(name, lines, end="\n", encoding="utf-8"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes("".join(line + end for line in lines).encode(encoding))
    return name


def test_every_character_is_a_target_once_and_in_order():
    task = opened(write_lines("a.txt", sentences(40)))
    text = "".join(task.lexicon.decode(task.stream(split).ids.tolist()) for split in SPLITS)
    assert text == Path("a.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize(("unit", "new", "warning"), [("character", "Z", "2 characters"), ("word", "ZZ", "1 words")])
def test_a_text_s_vocabulary_comes_from_training(unit, new, warning):
    task = opened(write_lines("a.txt", [*sentences(40), "good ZZ"]), unit=unit)
    assert new not in task.fitted()["vocabulary"]["tokens"]
    assert f"{warning} of the test split" in warned(task)


def test_a_text_s_own_test_file_is_kept_and_checked_for_duplicates():
    write_lines("book/train.txt", sentences(40))
    write_lines("book/test.txt", sentences(2) + sentences(3, seed=1))
    task = opened("book", unit="word")
    assert [task.size(name) for name in ("test", "test/copies=included")] == [3 * 8, 5 * 8]
    assert "75 of the 187 test characters" in warned(task)
    write_lines("book/test.txt", [])
    Path("book/test.txt").rename("book/valid.txt")
    with pytest.raises(InputError, match="too short"):
        opened("book")


def test_labelled_texts_are_the_same_as_csv_and_json_lines_and_labels_stay_as_typed():
    labels = ["007", "7"] * 20
    table = opened(write("a.csv", text=sentences(40), label=labels))
    lines = [json.dumps({"Label": label, "Text": text}) for text, label in zip(sentences(40), labels, strict=True)]
    assert identity(opened(write_lines("a.jsonl", lines))) == identity(table)
    assert table.signature.targets.names == (("007",), ("7",))
    assert [np.bincount(table.examples(split).targets).tolist() for split in SPLITS] == [[14, 14], [3, 3], [3, 3]]


def test_dated_texts_are_split_by_time_and_their_pieces_come_from_training():
    texts = [*sentences(28), *["жук " * count + "жук" for count in range(1, 12)], sentences(1)[0].upper()]
    task = opened(write("a.csv", date=days(40), text=texts, label=LABELS))
    assert [row[0] for row in task.examples("test").rows] == texts[34:39]
    pieces = json.dumps(task.fitted(), ensure_ascii=False)
    assert "film" in pieces
    assert "ж" not in pieces
    assert "1 of the 6 test texts" in warned(task)


def test_one_user_s_texts_stay_within_one_split():
    texts = [f"{n % 10} {text}" for n, text in enumerate(sentences(40))]
    task = opened(write("a.csv", user=np.arange(40) % 10, text=texts, label=LABELS))
    assert sum(len({row[0][0] for row in task.examples(split).rows}) for split in SPLITS) == 10


@pytest.mark.parametrize("slip", ["Positive", "positive.", "ｐｏｓｉｔｉｖｅ"])
def test_a_label_in_two_spellings_is_warned_of(slip):
    with pytest.raises(InputError, match=r"count as two labels.*task.spellings=different"):
        opened(write("a.csv", text=sentences(40), label=[slip, *LABELS[1:]]))
    assert slip in opened("a.csv", spellings="different").data.classes


def test_stars_may_be_labels_or_amounts():
    write("a.csv", text=sentences(40), stars=1 + np.arange(40) % 5)
    with pytest.raises(InputError, match="labels or amounts"):
        opened("a.csv")
    assert opened("a.csv", goal="regression").metrics[0].name == "mse"


@pytest.mark.parametrize(
    ("rate", "kind", "scale", "zero"), [(8000, "u1", 128, 128), (44_100, "<i4", 2**31, 0), (16_000, "<f4", 1, 0)]
)
def test_any_wav_becomes_the_same_wave(rate, kind, scale, zero):
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate // 10) / rate)

    wavfile.write("a.wav", rate, (zero + scale * np.c_[0.75 * tone(rate), 0.25 * tone(rate)]).astype(kind))
    assert read_wave(Path("a.wav"))[50:-50] == pytest.approx(0.5 * tone(16_000)[50:-50], abs=0.01)


def test_speakers_stay_within_one_split_and_no_recording_is_lost():
    write_tones("tones")
    write_tone("tones/_silence_/_0.wav", 1)
    write_tone("tones/__MACOSX/._0.wav", 1)
    task = opened("tones")
    assert (task.data.classes, sum(map(task.size, SPLITS))) == (["_silence_", "high", "low"], 25)
    task = opened("tones", group="^[^_]*")
    speakers = [path.name.partition("_")[0] for path in sorted(Path("tones").glob("*/[!.]*.wav"))]
    assert len(set(zip(speakers, task.data.splits.parts.tolist(), strict=True))) == 7


def test_a_recording_that_is_cut_off_is_named():
    clip = Path(write_tones("tones"), "low", "speaker0_0.wav")
    clip.write_bytes(clip.read_bytes()[:1000])
    with pytest.raises(InputError, match=r"speaker0_0\.wav.*cut off"):
        opened("tones")
