"""Whatever holds data in a folder, an archive or a workbook is read, or is named in a refusal."""

import json
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from own_files import identity, noise, opened, sentences, workbook, write, write_tone, write_tones
from scipy.io import savemat

import seqarena
from seqarena import InputError

pytestmark = pytest.mark.usefixtures("here")
TEXTS, LABELS = sentences(60), ["no", "yes"] * 30
X, Y = noise(60, 6), noise(60, seed=1)
ARRAYS = {"x_train": X[:40], "y_train": Y[:40], "x_test": X[40:50], "y_test": Y[40:50]}


def table(name, start, end):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return write(name, text=TEXTS[start:end], label=LABELS[start:end])


def splits(folder="data"):
    table(f"{folder}/train.csv", 0, 50)
    table(f"{folder}/test.csv", 50, 60)
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ("train", "train2", "train10"), ("train_a", "train_b", "train_c"), ("TrainSet1", "TrainSet2", "TrainSet3"),
        [f"set-train.0000{part}-of-00003" for part in range(3)],
    ],
)  # fmt: skip
def test_the_parts_of_a_split_are_read_in_order(names):
    for name, span in zip([*names, "test"], [(0, 10), (10, 30), (30, 50), (50, 60)], strict=True):
        table(f"parts/{name}.csv", *span)
    assert identity(opened("parts")) == identity(opened(splits()))


@pytest.mark.parametrize(
    "name",
    [
        "extra.csv", "holdout.dat", "valid.xlsx", "more/rows.csv", "a/b/c/d/e/f/rows.csv", "train_and_test.csv",
        "credits.csv", "train_clean.csv", "train_v2.csv", "train (1).csv", "train.tsv", "test_hard.csv",
    ],
)  # fmt: skip
def test_another_data_file_beside_the_splits_is_named(name):
    table(f"{splits()}/{name}", 0, 10)
    with pytest.raises(InputError) as refusal:
        opened("data")
    assert name in str(refusal.value)


def test_what_is_no_data_may_lie_beside_it_and_nothing_new_is_written_there():
    clean = identity(opened(splits()))
    for name in ("README.txt", "LICENSE", "train.py", ".old.csv", "~$test.xlsx", "plots/a.png", "out/a/b/record.json"):
        table(f"data/{name}", 0, 10)
    assert identity(opened("data")) == clean
    with pytest.raises(InputError, match="would change the data"):
        seqarena.export("data", "data/examples.npz")


def test_a_stored_run_s_rules_read_what_they_read_then_and_say_so(capsys):
    clean = identity(opened(splits()))
    table("data/train2.csv", 0, 10)
    assert identity(opened("data", rules=2)) == clean != identity(opened("data"))
    assert "not read: train2.csv" in capsys.readouterr().err


@pytest.mark.parametrize("extra", ["x_train2", "x_holdout", "z_test", "x_testing"])
@pytest.mark.parametrize("form", ["npz", "mat", "folder"])
def test_an_array_that_belongs_to_no_column_of_the_splits_is_named(extra, form):
    def saved(name, arrays):
        if form == "folder":
            Path(name).mkdir()
            for key, array in arrays.items():
                np.save(f"{name}/{key}.npy", array)
            return name
        np.savez(name, **arrays) if form == "npz" else savemat(f"{name}.mat", arrays)
        return f"{name}.{form}"

    assert opened(saved("a", ARRAYS | {"rate": 50.0, "feature_names": np.arange(6)})).size("test") == 10
    with pytest.raises(InputError, match="would not be read: " + extra.removesuffix("ing") + "|no column .z."):
        opened(saved("b", ARRAYS | {extra: X[50:]}))


def test_tables_beside_arrays_and_archives_of_tables_are_named():
    Path("data").mkdir()
    np.save("data/x.npy", X)
    np.save("data/y.npy", Y)
    np.savez("a.npz", x=X, y=Y)
    with zipfile.ZipFile("a.npz", "a") as archive:
        archive.write(table("data/more.csv", 0, 10))
    for path in ("data", "a.npz"):
        with pytest.raises(InputError, match=r"would not be read: .*more\.csv"):
            opened(path)
    with tarfile.open("a.tgz", "w:gz") as archive:
        archive.add(splits("packed"))
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("packed/train.csv")
    for path in ("a.tgz", "a.zip"):
        with pytest.raises(InputError, match=r"archive.*Unpack"):
            opened(path)


def test_splits_in_one_json_document_are_named():
    rows = [{"text": text, "label": label} for text, label in zip(TEXTS, LABELS, strict=True)]
    Path("a.json").write_text(json.dumps({"train": rows, "test": [[TEXTS[0], "no"]]}))
    with pytest.raises(InputError, match="several splits"):
        opened("a.json")


@pytest.mark.parametrize(
    ("name", "rows"), [("More", [["Y", "Prediction"], ["a", "b"]]), ("Rest", [[1, 2.5]]), ("test", [["a"]])]
)
def test_a_small_sheet_of_data_is_not_taken_for_notes(name, rows):
    workbook("a.xlsx", Data=[["y", "prediction"], *noise(60, 2).tolist()], **{name: rows})
    for read in (opened, lambda path: seqarena.score(path, "mse")):
        with pytest.raises(InputError, match=f"would not be read: {name}"):
            read("a.xlsx")


@pytest.mark.parametrize("name", ["low/a.wma", "low/b/c/d/e/f/a.wav", "labels.csv"])
def test_a_file_that_would_not_be_read_among_recordings_is_named(name):
    write_tone(f"{write_tones('clips')}/{name}", 300)
    with pytest.raises(InputError, match=f"would not be read: {name}"):
        opened("clips")


def test_folders_of_splits_never_become_classes():
    for number, folder in enumerate(["train", "train2", "test"] * 8):
        write_tone(f"clips/{folder}/{('low', '__other__')[number % 2]}/{number}.wav", 200 + number)
    task = opened("clips")
    assert (task.data.classes, task.size("test"), len(task.data.lengths)) == (["__other__", "low"], 8, 24)
    write_tone("clips/extra/low/a.wav", 300)
    with pytest.raises(InputError, match="extra belongs to no split"):
        opened("clips")


def test_lists_of_held_out_recordings_make_the_splits():
    write_tone(f"{write_tones('clips')}/_background_noise_/hum.wav", 50)
    Path("clips/testing_list.txt").write_text("low/speaker0_0.wav\nlow/speaker1_1.wav\nlow/absent.wav\n")
    Path("clips/validation_list.txt").write_text("high/speaker0_0.wav\n")
    data = opened("clips").data
    held = [[data.classes[label] for label in data.targets[data.splits.members(name)]] for name in ("valid", "test")]
    assert held == [["high"], ["low", "low"]]


def wide(name, rows, names):
    Path(name).parent.mkdir(exist_ok=True)
    width = max(map(len, rows))
    cells = [[f"V{n + 1}" for n in range(width + 1)], *([own, *row] for own, row in zip(names, rows, strict=True))]
    Path(name).write_text(
        "".join(",".join(f'"{c}"' for c in row) + "," * (width + 1 - len(row)) + "\n" for row in cells)
    )


def test_rows_of_a_test_file_go_on_with_the_series_of_their_names():
    series = [noise(40 + 10 * number, seed=number).tolist() for number in range(3)]
    wide("m/Hourly-train.csv", [own[:-5] for own in series], ["H1", "H2", "H3"])
    wide("m/Hourly-test.csv", [own[-5:] for own in series[::-1]], ["H3", "H2", "H1"])
    data = opened("m").data
    assert data.values.ravel().tolist() == [value for own in series for value in own]
    assert data.targets[data.splits.members("test")].ravel().tolist() == [v for own in series for v in own[-5:]]
    assert len(set(data.starts.searchsorted(data.splits.members("valid"), "right"))) == 3
    wide("m/Hourly-test.csv", [own[-5:] for own in series], ["H1", "H2", "D3"])
    with pytest.raises(InputError, match="line 4: 'V1' is 'D3'"):
        opened("m")


@pytest.mark.parametrize("split", ["train", "test"])
def test_series_are_not_joined_across_a_step_whose_column_is_missing(split):
    for name, steps in (("train", 40), ("test", 5)):
        columns = {f"V{step + 2}": noise(3, seed=step) for step in range(steps) if (name, step) != (split, 2)}
        Path("m").mkdir(exist_ok=True)
        write(f"m/{name}.csv", V1=["H1", "H2", "H3"], **columns)
    with pytest.raises(InputError, match=rf"{split}\.csv.* V3 .* V5"):
        opened("m").size("test")


@pytest.mark.parametrize(("steps", "cause"), [(8, "no column 'V10' among its 9"), (12, "would not be read: V12, V13")])
def test_splits_of_different_widths_are_never_cut_to_fit(steps, cause):
    wide("m/train.csv", noise(30, 10).tolist(), LABELS[:30])
    wide("m/test.csv", noise(10, steps, seed=1).tolist(), LABELS[:10])
    with pytest.raises(InputError, match=cause):
        opened("m", target="V1")


WORDS = ["we", "saw", "🙂", "Ely", "@you", "7", "é", "#sun", "go"]
SPANS, PARTS = ["O", "O", "O", "B-place", "I-place", "O", "O", "O", "O"], ["N", "V", "X"] * 3


@pytest.mark.parametrize("fields", [{}, {"text": 1}, {"text": 1, "target": 2}, {"unit": "word"}])
@pytest.mark.parametrize(("tags", "between", "blank"), [(SPANS, "\t", ""), (SPANS, " ", "\t"), (PARTS, "\t", "")])
def test_tagged_words_are_told_by_their_content(tags, between, blank, fields):
    sentence = "".join(f"{word}{between}{tag}\n" for word, tag in zip(WORDS, tags, strict=True))
    Path("a.annotated").write_text(f"{sentence}{blank}\n" * 20, encoding="utf-8")
    with pytest.raises(InputError, match="is a CoNLL file"):
        opened("a.annotated", **fields)


@pytest.mark.parametrize("between", [" ", "\t"])
def test_verses_of_equal_lines_are_no_tagged_words(between):
    lines = [line.replace(" ", between) + "\n" * (1 + (number % 3 == 0)) for number, line in enumerate(TEXTS)]
    Path("a.txt").write_text("".join(lines), encoding="utf-8")
    assert opened("a.txt", unit="word").size("test")


@pytest.mark.parametrize("form", [str, str.upper, "\t{}".format, "{}\t".format])
def test_a_song_with_a_refrain_is_no_tagged_words(form):
    words = ["row", "sail", "home", "away", "boys", "haul", "north", "wind", "tide"]
    lines = [form(f"{words[n % 9]} {words[n // 9]} {('heigh', 'ho')[n % 2]}") for n in range(81)]
    verses = ("\n".join(lines[start : start + 3]) for start in range(0, 81, 3))
    Path("a.txt").write_text("\n\n".join(verses) + "\n")
    assert opened("a.txt").size("test")


def test_a_list_of_labelled_words_with_a_blank_row_is_a_table():
    rows = [f"{'ab'[n % 2]}{''.join('xyz'[int(d)] for d in np.base_repr(n, 3))}\t{LABELS[n]}\n" for n in range(60)]
    Path("a.tsv").write_text("".join(["text\tlabel\n", *rows[:30], "\n", *rows[30:]]))
    assert len(opened("a.tsv").data.rows) == 60
