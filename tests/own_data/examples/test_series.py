"""What models are shown of a user's numbers, and what they are not."""

import json
from pathlib import Path

import numpy as np
import pytest
from own_files import days, identity, noise, opened, warned, write

import seqarena
from seqarena import InputError
from seqarena.core.task import BatchRequest

pytestmark = pytest.mark.usefixtures("here")
SPLITS = ("train", "valid", "test")


def exported(name, split="test", **fields):
    seqarena.export(name, "out.jsonl", split=split, set={f"task.{key}": value for key, value in fields.items()})
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def test_the_latest_rows_are_tested_whatever_the_order_of_the_file(capsys):
    order = np.random.default_rng(0).permutation(100)
    write("a.csv", date=days(100)[order], value=order)
    targets = [[row["target"] for row in exported("a.csv", split)] for split in SPLITS]
    assert targets == [list(range(1, 70)), list(range(70, 85)), list(range(85, 100))]
    assert "Split by 'date': 70 steps to train on, 15 to validate and 15 to test." in capsys.readouterr().err


@pytest.mark.parametrize("horizon", [1, 3])
def test_a_window_ends_before_its_target_and_stays_in_its_series(horizon):
    values = np.r_[np.arange(40), 1000 + np.arange(40)]
    write("a.csv", date=np.tile(days(40), 2), series_id=np.repeat(["a", "b"], 40), value=values)
    for split in SPLITS:
        for row in exported("a.csv", split, window=5, horizon=horizon):
            last = int(row["target"]) - horizon
            assert np.ravel(row["input"]).tolist() == list(range(max(last - 4, last // 1000 * 1000), last + 1))
    (batch,) = opened("a.csv", window=5, horizon=horizon).train_batches(BatchRequest(0, 0, 100))
    assert set((batch.facts["given"] % 1000).ravel()) == set(range(horizon, 28))
    assert (batch.facts["given"] - batch.facts["offset"] == horizon).all()


def test_held_out_values_change_nothing_about_training():
    values = noise(100).cumsum()
    first = opened(write("a.csv", value=values))
    second = opened(write("b.csv", value=np.r_[values[:70], 1e6 * noise(30)]))
    assert first.fitted() == second.fitted()
    assert first.fitted()["scaler"]["mean"][0] == pytest.approx(values[:70].mean())
    assert first.fitted()["targets"]["scale"] == pytest.approx([np.diff(values[:70]).std()])
    (a,), (b,) = (task.train_batches(BatchRequest(0, 0, 69)) for task in (first, second))
    assert np.array_equal(a.inputs, b.inputs)
    assert np.array_equal(a.targets, b.targets)


def test_the_scaler_of_whole_sequences_is_fitted_on_training():
    x = noise(30, 6, 2)
    np.savez(
        "a.npz", x_train=x[:20], y_train=noise(20), x_val=x[20:25] + 50, y_val=noise(5), x_test=x[25:], y_test=noise(5)
    )
    task = opened("a.npz")
    assert task.fitted()["scaler"]["deviation"] == pytest.approx(x[:20].std(axis=(0, 1)))
    assert task.fitted()["targets"]["mean"] == pytest.approx([noise(20).mean()])


@pytest.mark.parametrize("column", ["patient", "machine_id"])
def test_a_group_stays_within_one_split(column):
    groups = np.arange(60) % 12
    write(
        "a.csv",
        **{column: groups, "values": [[g, *noise(4, seed=n).tolist()] for n, g in enumerate(groups.tolist())]},
        label=np.arange(60) % 5,
    )
    seen = [{row["input"][0][0] for row in exported("a.csv", split)} for split in SPLITS]
    assert sorted(group for part in seen for group in part) == list(range(12))


def test_the_steps_of_a_labelled_sequence_are_put_together_in_order():
    t, number = np.divmod(np.arange(120)[::-1], 30)
    write("a.csv", sequence_id=number, t=t, x=100 * number + t, label=np.where(number % 2, "odd", "even"))
    rows = [row for split in SPLITS for row in exported("a.csv", split)]
    found = sorted((np.ravel(row["input"]).tolist(), row["target"]) for row in rows)
    assert found == [([100 * n + t for t in range(4)], ["even", "odd"][n % 2]) for n in range(30)]


def test_windows_of_one_series_are_split_in_order_and_other_rows_at_random():
    windows = np.lib.stride_tricks.sliding_window_view(noise(110), 11)
    np.savez("a.npz", x=windows[:, :10], y=windows[:, 10])
    assert [row["target"] for row in exported("a.npz")] == windows[85:, 10].tolist()
    np.savez("b.npz", x=noise(100, 10) > 0, y=np.arange(100) + 0.5)
    assert min(row["target"] for row in exported("b.npz")) < 50


def test_several_targets_are_exported_in_the_order_that_is_printed(capsys):
    write("a.csv", b=100 + noise(50), a=noise(50, seed=1))
    assert exported("a.csv", target="b,a")[0]["target"][1] > 90
    assert "prediction of 'a, b'" in capsys.readouterr().err


def test_the_target_is_no_input_at_its_own_step():
    write("a.csv", x=noise(50), power=noise(50, seed=1))
    task = opened("a.csv", target="power", goal="regression")
    assert task.fitted()["scaler"]["inputs"] == ["x"]
    assert not warned(task)
    with pytest.raises(InputError, match="includes the target"):
        opened("a.csv", target="power", goal="regression", inputs="x,power")


@pytest.mark.parametrize(
    ("target", "copy", "goal"),
    [
        (noise(60), 32 + 1.8 * noise(60), "regression"),
        (np.arange(60) % 3, np.array([7, 2, 5] * 20), "classification"),
        (noise(60), np.roll(noise(60), -1), "next-step"),
    ],
)
def test_a_copy_of_the_target_is_no_input_unless_it_is_named(target, copy, goal):
    write("a.csv", copy=copy, other=noise(60, seed=1), target=target)
    for task, is_read in ((opened("a.csv", goal=goal), False), (opened("a.csv", goal=goal, inputs="copy,other"), True)):
        assert ("copy" in task.data.features, "other" in task.data.features) == (is_read, True)
        assert "'copy' gives the target away" in warned(task)
        assert "other" not in warned(task)


def test_duplicates_across_splits_are_counted():
    x = noise(30, 6)
    np.savez("a.npz", x_train=x[:20], y_train=noise(20), x_test=x[17:], y_test=noise(13))
    assert "3 of the 13 test sequences (23.1%) are duplicates" in warned(opened("a.npz"))
    assert "40 of the 60 test steps" in warned(opened(write("a.csv", value=np.r_[noise(360), noise(40)])))


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"date": np.delete(days(41), 9)}, "1 steps follow a longer gap in 'date'"),
        ({"sky": np.where(noise(40, seed=1) > 0, "sun", "rain")}, "differ in 'sky' are read as one series"),
        ({"profit": [f"<{n}.5" for n in range(39)] + ["1.5"]}, "'profit' is left out"),
    ],
)
def test_doubtful_tables_are_warned_of(columns, warning):
    assert warning in warned(opened(write("a.csv", value=noise(40), **columns)))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"target": noise(40, seed=1)}, "task.goal=next-step or --set task.goal=regression"),
        ({"date": np.tile(days(20), 2)}, "line 22: 'date' repeats .* line 2 has too"),
        ({"split": ["test"] * 10 + ["train"] * 30}, "line 12: 'split' goes back"),
        ({"date": [f"{1 + n % 10}/{1 + n // 10}/2024" for n in range(40)]}, "day and month could be either way"),
        ({"date": [f"31.12.{50 + n}" for n in range(40)]}, "century is unclear"),
        ({"time": [f"{(23 + n // 20) % 24}:{n % 20:02}" for n in range(40)]}, "Add a column of dates"),
        ({"other": [1.5] * 5 + ["off"] + [2.5] * 34}, "line 7: 'other' holds 'off'"),
    ],
)
def test_what_is_unclear_is_asked_for(columns, message):
    with pytest.raises(InputError, match=message):
        opened(write("a.csv", value=noise(40), **columns))


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ"])
def test_dates_and_spreadsheet_habits_give_the_same_data(form):
    clean = opened(write("a.csv", date=days(45), load=noise(45), heat=noise(45, seed=1)))
    rows = zip(days(45).tolist(), noise(45), noise(45, seed=1), strict=True)
    lines = [f"{load:.4f};{heat:.4f};".replace(".", ",") + day.strftime(form) for day, load, heat in rows]
    Path("b.csv").write_text("\r\n".join(["Meter 7", "", "Load; Heat ;DATE", *lines[::-1], ""]), "utf-16")
    assert identity(opened("b.csv")) == identity(clean)


def test_arrays_lists_and_numbered_columns_give_the_same_data():
    x, y = noise(30, 12), np.arange(30) % 3
    Path("arrays").mkdir()
    np.save("arrays/x.npy", x)
    np.save("arrays/y.npy", y)
    write("wide.csv", label=y, **{f"t{step}": x[:, step] for step in reversed(range(12))})
    write("lists.csv", values=x.tolist(), label=y)
    assert identity(opened("arrays")) == identity(opened("wide.csv")) == identity(opened("lists.csv"))
    assert all(x[y == row["target"]].tolist().count(np.ravel(row["input"]).tolist()) for row in exported("wide.csv"))


def test_an_unnamed_array_is_not_passed_over():
    np.savez("a.npz", noise(30, 12), np.arange(30) % 2)
    with pytest.raises(InputError, match="'arr_1' may be the target"):
        opened("a.npz")
