"""Copies and overlapping windows never flatter a score."""

from itertools import combinations

import numpy as np
import pytest
from own_files import days, identity, noise, opened, sentences, write, write_tone
from scipy.io import savemat
from support import record_of

import seqarena
from seqarena import InputError
from seqarena.runs.folder import open_run

pytestmark = pytest.mark.usefixtures("here")
SPLITS = ("train", "valid", "test")
TINY = {"model.width": 4, "train.validations": 1}


def inputs(task, split):
    return [row.ravel().tolist() for row in task.as_given(split, np.arange(task.size(split)))]


def are_apart(parts):
    return not any(set(first) & set(second) for first, second in combinations(parts, 2))


def shuffled_windows(series, length=24, stride=1):
    windows = np.lib.stride_tricks.sliding_window_view(series, length)[::stride]
    return np.random.default_rng(1).permutation(windows)


def test_copies_stay_in_one_split_and_labels_keep_their_shares():
    np.savez("a.npz", x=np.tile(noise(100, 8), (5, 1)), y=np.tile(np.arange(100) % 2, 5))
    task = opened("a.npz")
    assert are_apart([list(map(tuple, inputs(task, split))) for split in SPLITS])
    assert sum(map(task.size, SPLITS)) == 500
    assert task.targets_of(task.splits.members("test")).mean() == 0.5
    kept = opened("a.npz", copies="keep")
    assert not are_apart([list(map(tuple, inputs(kept, split))) for split in SPLITS])


def test_copies_count_once_and_overlapping_windows_by_stretch_in_the_test_set_s_error():
    np.savez("a.npz", x=np.tile(noise(200, 8), (3, 1)), y=np.tile(np.arange(200) % 10, 3))
    task = opened("a.npz")
    units = task.units("test", None).of(np.arange(task.size("test"))).tolist()
    rows = list(map(tuple, inputs(task, "test")))
    assert len(set(units)) == len(set(rows)) == len(set(zip(units, rows, strict=True))) == 30

    np.savez("b.npz", x=shuffled_windows(np.arange(900.0)), y=noise(877))
    task = opened("b.npz")
    units = task.units("test", None).of(np.argsort([row[0] for row in inputs(task, "test")]))
    assert np.count_nonzero(np.diff(units)) == len(set(units)) - 1 < 10


def test_copies_of_texts_recordings_and_series_stay_in_one_split():
    texts = opened(write("a.csv", text=sentences(30) + [s.upper() for s in sentences(30)], label=["a", "b"] * 30))
    assert are_apart([[row[0].lower() for row in texts.examples(split).rows] for split in SPLITS])
    for number in range(40):
        write_tone(f"tones/{number % 2}/{number}.wav", 200 + 50 * (number % 20), seconds=0.02)
    series = opened(write("b.csv", series_id=np.repeat(np.arange(40), 12), value=np.tile(noise(240), 2)))
    recordings = opened("tones")
    assert are_apart([recordings.hashes(split) for split in SPLITS])
    for task, count in ((texts, 60), (recordings, 40), (series, 480)):
        assert sum(len(task.data.splits.members(split)) for split in SPLITS) == count
    assert np.array_equal(*series.data.splits.parts.reshape(2, -1))


@pytest.mark.parametrize("stride", [1, 12])
@pytest.mark.parametrize("series", [np.arange(4000.0), np.random.default_rng(0).random(4000)], ids=["ramp", "noise"])
def test_shuffled_windows_share_no_step_across_splits(series, stride):
    windows = shuffled_windows(series[: 300 * stride], stride=stride)
    np.savez("a.npz", x=windows, y=noise(len(windows)))
    task = opened("a.npz")
    assert are_apart([np.ravel(inputs(task, split)) for split in SPLITS])
    assert task.size("train") > task.size("test") >= 0.14 * len(windows)


def test_windows_of_many_recordings_are_held_out_by_recording():
    windows = np.concatenate([shuffled_windows(100 * n + noise(40, seed=n), 16, 4) for n in range(20)])
    np.savez("a.npz", x=windows, y=np.arange(140) // 70)
    task = opened("a.npz")
    assert are_apart([np.round(np.ravel(inputs(task, split)) / 100) for split in SPLITS])
    assert sum(map(task.size, SPLITS)) == 140


def test_windows_of_a_genome_are_found_and_chance_overlaps_of_bits_are_not():
    genome = "".join(np.random.default_rng(0).choice(list("ACGT"), 2100))
    starts = np.random.default_rng(0).permutation(np.arange(0, 2000, 10))
    task = opened(write("a.csv", sequence=[genome[s : s + 50] for s in starts], label=starts // 10 % 2))
    covered = [[genome.index(text) + n for (text,) in task.examples(split).rows for n in range(50)] for split in SPLITS]
    assert are_apart(covered)
    for values in (noise(2000, 40) > 0, np.sign(noise(2000, 40)).cumsum(axis=1)):
        np.savez("b.npz", x=values, y=noise(2000))
        assert identity(opened("b.npz")) == identity(opened("b.npz", copies="keep"))


def test_too_few_windows_and_a_test_split_of_copies_are_refused():
    np.savez("a.npz", x=shuffled_windows(noise(70)), y=noise(47))
    np.savez("b.npz", x_train=noise(40, 5), y_train=noise(40), x_test=noise(9, 5), y_test=noise(9))
    for name, cause in (("a.npz", "overlapping windows, and too few"), ("b.npz", "every example of the test split")):
        with pytest.raises(InputError, match=cause):
            opened(name)
        assert opened(name, copies="keep").size("test")


def test_where_the_user_s_splits_share_examples_the_score_without_them_leads():
    x, y = noise(60, 6), noise(60, seed=1)
    np.savez("a.npz", x_val=x[:9], y_val=y[:9], x_train=x[9:40], y_train=y[9:40], x_test=x[35:], y_test=y[35:])
    fresh, whole = (
        seqarena.run("a.npz", "gru", preset="quick", steps=1, set=TINY | {"task.copies": copies})
        for copies in ("apart", "keep")
    )
    assert {name: result["count"] for name, result in fresh["results"].items() if name != "valid"} == {
        "test": 20,
        "test/copies=included": 25,
    }
    assert fresh["results"]["test/copies=included"]["metrics"] == pytest.approx(whole["results"]["test"]["metrics"])
    assert record_of(fresh).scoring.protocol != record_of(whole).scoring.protocol
    assert inputs(opened("a.npz"), "test") == x[40:].tolist()


def test_a_later_copy_is_not_scored_in_a_split_by_time_or_in_a_task_in_python():
    rows = np.r_[noise(95, 4), noise(5, 4)]
    assert inputs(opened(write("a.csv", date=days(100), values=rows.tolist(), label=[0, 1] * 50)), "test") == (
        rows[85:95].tolist()
    )

    def examples(split):
        return [(row, 0.5) for row in {"train": rows[:50], "valid": rows[50:60], "test": rows[60:]}[split]]

    assert opened(examples).size("test") == 35
    examples.copies = "keep"
    assert opened(examples).size("test") == 40


def test_a_series_that_rests_at_zero_or_repeats_itself_is_scored_whole():
    for values in (np.where(np.arange(600) % 97, 0, noise(600)), np.tile(noise(24), 25)):
        assert opened(write("a.csv", value=values)).size("test") == 90


def test_a_file_that_has_grown_is_not_scored_on_what_the_run_was_trained_on():
    np.savez("a.npz", x=noise(100, 6), y=noise(100, seed=1))
    np.savez("b.npz", x=noise(200, 6), y=noise(200, seed=1))
    run = seqarena.run("a.npz", "gru", preset="quick", steps=1, set=TINY)
    seen = inputs(opened("a.npz"), "train") + inputs(opened("a.npz"), "valid")
    new = [row for row in inputs(opened("b.npz"), "test") if row not in seen]
    assert seqarena.eval(run["path"], "b.npz")["results"]["test"]["count"] == len(new) < 30


def test_a_series_that_was_cut_short_is_not_scored_on_what_the_run_was_trained_on():
    run = seqarena.run(write("a.csv", value=noise(1000)), "gru", preset="quick", steps=1, set=TINY)
    write("b.csv", value=noise(1000)[:940])  # its test split starts at 799, and the run's at 850
    assert seqarena.eval(run["path"], "b.csv")["results"]["test"]["count"] == 940 - 850


def test_a_run_from_before_these_rules_is_scored_on_its_own_split_less_copies_and_never_reused():
    np.savez("a.npz", x=np.r_[noise(60, 8), noise(30, 8)], y=noise(90))
    run = seqarena.run("a.npz", "gru", preset="quick", steps=1, set=TINY | {"task.rules": 1})
    stored = open_run(run["path"])
    del stored.record.spec.task.settings["rules"]  # as it was stored then
    stored.folder.write(stored.record.updated(format_version=1))
    results, then = seqarena.eval(run["path"])["results"], opened("a.npz", rules=1)
    assert results["test/copies=included"]["metrics"] == pytest.approx(run["results"]["test"]["metrics"])
    seen = inputs(then, "train") + inputs(then, "valid")
    assert results["test"]["count"] == sum(row not in seen for row in inputs(then, "test"))
    assert isinstance(seqarena.predict(run["path"], "1 2 3")["answer"], float)
    again = seqarena.run("a.npz", "gru", preset="quick", steps=1, set=TINY)
    assert record_of(again).spec.id != stored.record.spec.id


def test_piano_rolls_that_an_earlier_split_has_are_not_scored():
    rolls = (np.random.default_rng(0).random((3, 4, 20, 88)) < 0.05).astype(np.uint8)
    rolls[2, 0] = rolls[0, 3]
    cells = np.empty((3, 4), object)
    cells[:] = [list(split) for split in rolls]
    savemat("a.mat", named := dict(zip(("traindata", "validdata", "testdata"), cells, strict=True)))
    task = opened("a.mat")
    (batch,) = task.eval_batches("test", 4, None)
    assert np.array_equal(batch.targets, rolls[2, 1:, 1:].reshape(-1, 88))
    assert [task.size(name) for name in task.eval_sets("test", None)] == [3, 4]
    assert opened("a.mat", copies="keep").size("test") == 4
    savemat("b.mat", named | {"traindata2": cells[1]})
    with pytest.raises(InputError, match="would not be read: traindata2"):
        opened("b.mat").size("test")


def test_a_test_split_that_is_a_copy_of_a_series_or_of_a_function_s_training_examples_is_refused():
    def examples(split):
        return [(row, 0.5) for row in noise(50 if split == "train" else 20, 4)]

    write("a.csv", value=np.r_[noise(300), noise(80)], split=["train"] * 300 + ["test"] * 80)
    for name, cause in (("a.csv", "every example of the test split"), (examples, "same examples for valid")):
        with pytest.raises(InputError, match=cause):
            opened(name).size("test")
    examples.copies = "keep"
    assert (opened("a.csv", copies="keep").size("test"), opened(examples).size("test")) == (80, 20)


def test_another_file_whose_test_split_was_all_trained_on_is_refused():
    np.savez("a.npz", x_train=noise(60, 6), y_train=noise(60), x_test=noise(9, 6, seed=1), y_test=noise(9))
    np.savez("b.npz", x_train=noise(60, 6, seed=2), y_train=noise(60), x_test=noise(9, 6), y_test=noise(9))
    with pytest.raises(InputError, match="trained or selected on every example"):
        opened("b.npz").after(opened("a.npz"), "test")


@pytest.mark.parametrize("split", ["test", "valid"])
def test_what_only_an_earlier_run_has_seen_stays_out_of_every_later_score(split):
    train, new = {"x_train": noise(60, 6, seed=2), "y_train": noise(60)}, noise(9, 6, seed=3)
    np.savez("a.npz", x_train=noise(60, 6), y_train=noise(60), x_test=noise(9, 6, seed=1), y_test=noise(9))
    np.savez("b.npz", **train, x_test=np.r_[noise(5, 6), new], y_test=noise(14))
    first = seqarena.run("a.npz", "gru", preset="quick", steps=1, set=TINY)
    second = seqarena.run("b.npz", first["path"], preset="quick", steps=1, split=split)
    third = seqarena.run("b.npz", second["path"], preset="quick", steps=1)
    for run in (seqarena.eval(second["path"]), third, seqarena.eval(third["path"])):
        assert run["results"]["test"]["count"] == len(new)


SHIFTED = """
import numpy as np

def examples(split, start=0):
    rows = np.random.default_rng(0).integers(1, 9, size=(200, 12))
    first, last = {"train": (start, start + 60), "valid": (180, 190), "test": (60 - start // 4, 100)}[split]
    return [(row, np.where(row > 2, row, -1)) for row in rows[first:last]]
"""


def test_a_function_s_other_examples_are_not_scored_on_what_the_weights_were_trained_on(here):
    (here / "shifted.py").write_text(SHIFTED)
    first = seqarena.run("shifted.py:examples", "gru", preset="quick", steps=1, set=TINY)
    moved = {"task.start": 100}  # its test split begins with 25 rows that the first run trained on
    second = seqarena.run("shifted.py:examples", first["path"], preset="quick", steps=1, set=moved)
    for run in (seqarena.eval(first["path"], set=moved), second, seqarena.eval(second["path"])):
        assert run["results"]["test"]["count"] == first["results"]["test"]["count"]
        assert run["results"]["test/copies=included"]["count"] > first["results"]["test"]["count"]


def nearly_all_copies(split):
    rows = {"train": noise(50, 4), "valid": noise(9, 4, seed=1), "test": np.r_[noise(3, 4, seed=2), noise(30, 4)]}
    return [(row, row[0]) for row in rows[split]]


def ignores_its_split(split):
    return [(row, row[0]) for row in noise(20, 4)]


def test_a_split_that_is_nearly_all_copies_is_scored_on_the_rest_or_refused_if_they_are_few():
    def series(name, new):
        values = np.r_[noise(300), noise(80 - new), noise(new, seed=1)]
        return write(name, value=values, split=["train"] * 300 + ["test"] * 80)

    assert (opened(series("a.csv", 20)).size("test"), opened(series("b.csv", 19), rules=2).size("test")) == (20, 80)
    for name, cause in ((nearly_all_copies, "all but 3 of the 33"), ("b.csv", "all but 19 of the 80")):
        with pytest.raises(InputError, match=cause):
            opened(name).size("test")


@pytest.mark.parametrize("examples", [nearly_all_copies, ignores_its_split])
def test_a_function_s_run_from_before_these_rules_scores_as_it_did(examples, monkeypatch):
    with monkeypatch.context() as then:
        then.setattr("seqarena.own_data.tasks.python_task.RULES", 2)
        run = seqarena.run(examples, "gru", preset="quick", steps=1, set=TINY)
    folder = open_run(run["path"]).folder
    folder.write_fitted({key: value for key, value in folder.read_fitted().items() if key != "rules"})
    again = seqarena.eval(run["path"], examples)["results"]["test"]
    assert again["count"] == len(examples("test"))
    assert again["metrics"] == pytest.approx(run["results"]["test"]["metrics"])


def test_a_run_of_format_2_on_piano_rolls_scores_as_it_did_beside_a_further_cell():
    cells = np.empty((3, 2), object)
    cells[:] = [list(split) for split in (np.random.default_rng(0).random((3, 2, 9, 88)) < 0.05).astype(np.uint8)]
    savemat("a.mat", named := dict(zip(("traindata", "validdata", "testdata"), cells, strict=True)))
    run = seqarena.run("a.mat", "gru", preset="quick", steps=1, set=TINY)
    stored = open_run(run["path"])
    stored.record.spec.task.settings.clear()  # as it was stored then
    stored.folder.write(stored.record.updated(format_version=2))
    savemat("a.mat", named | {"traindata2": cells[1]})
    assert seqarena.eval(run["path"])["results"]["test"]["metrics"] == pytest.approx(run["results"]["test"]["metrics"])
