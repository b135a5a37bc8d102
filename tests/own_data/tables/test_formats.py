"""Each format gives what the same data gives as CSV or NumPy arrays."""

from pathlib import Path

import numpy as np
import pytest
from own_files import days, identity, noise, opened, warned, workbook, write, write_tone
from scipy.io import savemat

import seqarena
from seqarena import InputError

pytestmark = pytest.mark.usefixtures("here")
X, Y = noise(30, 10, 2), np.arange(30) % 2 + 1
BASES = ["".join(row) for row in np.random.default_rng(0).choice(list("ACGT"), (20, 70))]


def saved(name, *lines, end="\n"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(end.join([*lines, ""]).encode())
    return name


def joined(values):
    return ",".join(map(str, values))


def ts_lines(x, y):
    rows = [":".join([*map(joined, steps.T), str(label)]) for steps, label in zip(x, y, strict=True)]
    return ["# made up", "@problemName A", "@timeStamps false", "@classLabel true 1 2", "@data", *rows]


def arrays(x=X, y=Y):
    np.savez("twin.npz", values=x, label=y)
    return identity(opened("twin.npz", channels="last"))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_ts(end):
    assert identity(opened(saved("a.ts", *ts_lines(X, Y), end=end))) == arrays()


def test_a_folder_of_ts_files_keeps_its_test_split_and_a_cut_off_line_is_named():
    saved("set/A_TRAIN.ts", *ts_lines(X[:20], Y[:20]))
    saved("set/A_TEST.ts", *ts_lines(X[20:], Y[20:]))
    assert np.array_equal(opened("set").as_given("test", np.arange(10)), X[20:])
    with pytest.raises(InputError, match="line 36: the sequence is cut off"):
        opened(saved("a.ts", *ts_lines(X, Y), "1,2,3:1,2:1"))


def test_arff_with_a_column_for_each_step_and_with_channels():
    steps = [f"@ATTRIBUTE att{step} NUMERIC" for step in range(10)]
    rows = [joined([*own, label]) for own, label in zip(X[:, :, 0], Y, strict=True)]
    saved("a.arff", "% made up", "@RELATION a", *steps, "@ATTRIBUTE kind {1,2}", "@DATA", *rows)
    assert identity(opened("a.arff")) == arrays(X[:, :, 0])
    rows = ["'" + "\\n".join(map(joined, own.T)) + f"',{label}" for own, label in zip(X, Y, strict=True)]
    saved("b.arff", "@relation b", "@attribute x relational", *steps, "@end x", "@attribute c {1,2}", "@data", *rows)
    assert identity(opened("b.arff")) == arrays()


def test_tsf_is_cut_in_time_and_has_gaps():
    series = [noise(20 + n, seed=n).astype(object) for n in range(12)]
    series[3][5] = "?"
    rows = [f"S{n}:1990-01-01 00-00-00:{joined(own)}" for n, own in enumerate(series)]
    head = ["@relation A", "@attribute series_name string", "@attribute start_timestamp date", "@frequency yearly"]
    task = opened(saved("a.tsf", *head, "@data", *rows))
    assert sorted(task.data.lengths.tolist()) == list(range(20, 32))
    assert len(set(task.data.starts.searchsorted(task.data.splits.members("test"), "right"))) == 12
    assert "1 missing targets" in warned(task)


def test_fasta_is_its_sequences_without_their_headers_and_each_within_one_split():
    lines = [line for n, own in enumerate(BASES) for line in (f">r{n} kind{n % 2}", own[:60].lower(), own[60:], "")]
    seqarena.export(saved("a.txt", *lines), "a.npz")
    assert np.load("a.npz")["text"].tolist() == list("".join(f"{own}\n" for own in BASES[17:]))
    task = opened("a.txt", target="description")
    assert ([text for (text,) in task.data.rows], task.data.classes) == (BASES, ["kind0", "kind1"])
    with pytest.raises(InputError, match="line 3: no sequence follows"):
        opened(saved("b.fa", ">a", BASES[0] * 3, ">b"))


def test_a_workbook_is_read_with_its_title_units_and_total():
    rows = [[str(day), load] for day, load in zip(days(60), noise(60).tolist(), strict=True)]
    clean = identity(opened(write("a.csv", date=days(60), load=noise(60))))
    sheet = [[], ["Meter 7"], [], ["date", "load"], [None, "kW"], *rows, ["Total", 3.5]]
    assert identity(opened(workbook("a.xlsx", Notes=[["made up"]], Data=sheet))) == clean
    with pytest.raises(InputError, match="any of the sheets North, South"):
        opened(workbook("b.xlsx", North=sheet, South=sheet))
    sheet[9] = [sheet[9][0], "off"]
    with pytest.raises(InputError, match="line 10: 'load' holds 'off'"):
        opened(workbook("c.xlsx", Data=sheet))


def test_matlab_s_arrays():
    savemat("a.mat", {"values": X, "label": Y, "rate": 50.0})
    assert identity(opened("a.mat")) == arrays()
    savemat("b.mat", {"run": {"x": X}})
    with pytest.raises(InputError, match=r"'run' is not a plain array.*task in Python"):
        opened("b.mat")


def test_piano_rolls_are_scored_as_the_chorales_are():
    rolls = np.random.default_rng(0).random((3, 4, 20, 88)) < 0.05
    cells = np.empty((3, 4), object)
    cells[:] = [[piece.astype(np.uint8) for piece in split] for split in rolls]
    savemat("a.mat", dict(zip(("traindata", "validdata", "testdata"), cells, strict=True)))
    (batch,) = opened("a.mat").eval_batches("test", 4, None)
    assert np.array_equal(batch.targets, rolls[2, :, 1:].reshape(-1, 88))


@pytest.mark.parametrize(
    ("name", "fields"), [("{0}_voice{1}_0", {}), ("{0}{1:02}", {}), ("3-{1}-{0}", {"label": r"-(\w+)\.wav"})]
)
def test_a_recording_s_name_may_hold_its_label(name, fields):
    for number in range(8):
        write_tone(f"clips/{name.format(('high', 'low')[number % 2], number)}.wav", 200 + 10 * number)
    task = opened("clips", **fields)
    assert (task.data.classes, np.bincount(task.data.targets).tolist()) == (["high", "low"], [4, 4])
    if fields:
        with pytest.raises(InputError, match="do not show their class"):
            opened("clips")


def test_rows_of_unequal_length_an_empty_column_and_a_row_number():
    steps = {
        f"V{step}": [own[step] if step < 6 + n % 3 else "" for n, own in enumerate(X[:, :, 0])] for step in range(8)
    }
    task = opened(write("a.csv", **steps, notes=[""] * 30), rows="sequences", goal="next-step")
    assert (task.data.lengths.tolist(), task.data.missing) == ([6, 7, 8] * 10, None)
    clean = identity(opened(write("b.csv", load=-abs(noise(40)))))
    brackets = [f"({abs(value)})" for value in noise(40)]
    assert identity(opened(write("c.csv", No=np.arange(1, 41), spare=["NA"] * 40, load=brackets))) == clean


@pytest.mark.parametrize("columns", [1, 2, 5])
@pytest.mark.parametrize("direction", [1, -1])
def test_an_hour_that_repeats_when_the_clocks_go_back_stays_in_the_order_of_the_file(columns, direction):
    times = np.datetime64("2023-10-28T12:00") + 15 * np.r_[0:60, 56:96]
    cells = [[str(each) for each in times], *zip(*(str(each).split("T") for each in times), strict=True)]
    parts = zip(*(each.timetuple()[:5] for each in times.tolist()), strict=True)
    named = {
        1: {"time": cells[0]}, 2: {"date": cells[1], "time": cells[2]},
        5: dict(zip(("year", "month", "day", "hour", "minute"), parts, strict=True)),
    }[columns] | {"load": noise(100)}  # fmt: skip
    task = opened(write("a.csv", **{name: own[::direction] for name, own in named.items()}))
    assert task.data.values.ravel().tolist() == noise(100).tolist()
    assert warned(task).startswith("4 times repeat")


def test_other_repeats_and_months_out_of_order_are_refused():
    noon = np.datetime64("2023-10-28T00:00") + 60 * np.r_[0:13, 12:50]
    with pytest.raises(InputError, match="repeats"):
        opened(write("a.csv", time=noon, load=noise(51)))
    months = [f"{1 + n // 12}-{1 + n % 12:02}" for n in range(36)]
    assert opened(write("b.csv", Month=months, sales=noise(36))).data.values.ravel().tolist() == noise(36).tolist()
    with pytest.raises(InputError, match="not a time"):
        opened(write("c.csv", date=[f"{1 + n % 28:02}-{1 + n // 28:02}" for n in range(56)], sales=noise(56)))


@pytest.mark.parametrize(
    ("name", "sequences", "steps"),
    [
        ("BasicMotions", 80, 8000), ("GunPoint_TRAIN.arff", 50, 7500), ("electricity-short.csv", 4, 6720),
        ("m1_yearly.tsf", 181, 4515), ("pollution.csv", 1, 43_824),
    ],
)  # fmt: skip
def test_public_files(name, sequences, steps, real_data):
    lengths = opened(str(Path(real_data) / "users" / name)).data.lengths
    assert (len(lengths), lengths.sum()) == (sequences, steps)
