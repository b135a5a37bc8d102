"""Gaps, many series, forecasts of several steps, and the baselines that they are set against."""

import json
from pathlib import Path

import numpy as np
import pytest
from own_files import days, identity, noise, opened, sentences, warned, write

import seqarena
from seqarena import InputError
from seqarena.core.task import BatchRequest

pytestmark = pytest.mark.usefixtures("here")
WALK = 50 + noise(200).cumsum().round(3)
CYCLE = (20 * np.sin(np.arange(600) * np.pi / 12) + noise(600)).round(3)


def with_gaps(values, gaps, mark=""):
    return [mark if step in gaps else value for step, value in enumerate(values)]


def scored(name, predict=lambda row: np.zeros_like(row["target"]), seed=0, **fields):
    """Through `export` and `score`, so that nothing trains."""
    fields = {f"task.{key}": value for key, value in fields.items()}
    seqarena.export(name, "test.jsonl", set=fields)
    rows = list(map(json.loads, Path("test.jsonl").read_text().splitlines()))
    answers = ({"id": row["id"], "prediction": np.asarray(predict(row)).tolist()} for row in rows)
    Path("mine.jsonl").write_text("\n".join(map(json.dumps, answers)))
    return seqarena.score("mine.jsonl", task=name, set=fields, seed=seed)


def result(name, **options):
    return scored(name, **options)["results"]["test"]


@pytest.mark.parametrize("mark", ["", "NA", "n/a", "NaN", "?", -9999, "M"])
def test_every_mark_of_a_gap_gives_the_same_data(mark):
    clean = opened(write("a.csv", load=with_gaps(WALK, {0, 40, 41, 190}), heat=noise(200)))
    named = {"missing": mark} if mark in (-9999, "M") else {}
    task = opened(write("b.csv", load=with_gaps(WALK, {0, 40, 41, 190}, mark), heat=noise(200)), **named)
    assert identity(task) == identity(clean)
    assert task.data.features == ["heat", "load", "load is missing"]
    assert task.data.values[[39, 40, 41, 42], 1:].tolist() == [
        [WALK[39], 0],
        [WALK[39], 1],
        [WALK[39], 1],
        [WALK[42], 0],
    ]
    assert "4 missing inputs" in warned(task)
    assert "4 missing targets" in warned(task)


@pytest.mark.parametrize("seed", range(4))
def test_changing_a_later_value_changes_no_earlier_input(seed):
    """In the user's units anywhere; and as a model is given them, once the value lies beyond the training split."""
    generator = np.random.default_rng(seed)
    gaps = {0, *generator.choice(320, 60).tolist()}
    keys = {
        "series_id": np.repeat(list("abcd"), [100, 100, 100, 20]),
        "date": np.r_[np.tile(days(100), 3), days(100)[80:]],
    }
    values = noise(320, seed=seed) * np.repeat([1, 100, 1e4, 10], [100, 100, 100, 20])
    before = opened(write("a.csv", **keys, y=with_gaps(values, gaps)), window=8)
    for day in (int(generator.integers(5, 60)), int(generator.integers(82, 98))):
        later = keys["date"] >= days(100)[day]
        changed = with_gaps(np.where(later, 3 * values + 7, values), gaps ^ set(np.flatnonzero(later)[::5].tolist()))
        after = opened(write("b.csv", **keys, y=changed), window=8)
        assert np.array_equal(before.data.values[~later], after.data.values[~later], equal_nan=True)
    assert before.fitted()["by_series"]
    assert np.array_equal(before._inputs[~later], after._inputs[~later])


def test_a_missing_target_is_not_scored_and_the_others_of_its_step_are():
    write("a.csv", a=with_gaps(WALK, {180, 181}), b=noise(200))
    known = np.r_[np.delete(WALK, [180, 181])[170:], noise(200)[170:]]
    found = scored("a.csv")
    assert found["metrics"]["mse"] == found["results"]["test"]["metrics"]["mse"] == pytest.approx(np.mean(known**2))
    low, high = found["intervals"]["mse"]
    assert low < np.mean(known**2) < high


def test_examples_without_a_label_are_left_out_and_counted():
    labels = with_gaps(["no", "none"] * 30, {3, 4})
    assert "2 texts have no target" in warned(task := opened(write("a.csv", text=sentences(60), label=labels)))
    assert (len(task.data.rows), task.data.classes) == (58, ["no", "none"])
    task = opened(write("b.csv", values=noise(60, 5).tolist(), label=labels))
    assert (len(task.data.lengths), warned(task)) == (58, "2 sequences have no target, and are left out")
    task = opened(write("c.csv", x=noise(60), label=labels))
    assert (len(task.data.values), task.size("train")) == (60, 40)


def test_none_is_a_label_even_where_a_sorted_file_opens_with_nothing_else():
    task = opened(write("a.csv", text=sentences(1200), label=["none"] * 1100 + ["some"] * 100))
    assert (len(task.data.rows), task.data.classes) == (1200, ["none", "some"])


def test_each_series_is_scaled_and_scored_by_itself():
    keys = {"shop": np.repeat(["Ely", "Rye"], 200), "item": ["jam"] * 400, "date": np.tile(days(200), 2)}
    other = noise(200, seed=1).cumsum()
    same, larger = (write(f"{n}.csv", **keys, y=np.r_[WALK, n * other + n - 1]) for n in (1, 1000))
    (ours,), (theirs,) = (opened(name).train_batches(BatchRequest(0, 0, 64)) for name in (same, larger))
    assert ours.inputs == pytest.approx(theirs.inputs, abs=1e-4)
    assert ours.targets == pytest.approx(theirs.targets, abs=1e-4)
    first, second = (
        result(name, predict=lambda row: row["input"][-1][0], sequence="shop,item") for name in (same, larger)
    )
    assert all(part["chance"] == pytest.approx(part["metrics"]) for part in second["parts"].values())
    assert first["metrics"]["scaled_mse"] == pytest.approx(second["metrics"]["scaled_mse"])
    assert {name: part["metrics"]["mae"] for name, part in second["parts"].items()} == pytest.approx(
        {"series=Ely/jam": abs(np.diff(WALK)[-30:]).mean(), "series=Rye/jam": 1000 * abs(np.diff(other)[-30:]).mean()}
    )


def test_a_forecast_of_all_steps_lies_within_its_split_and_has_an_error_for_each():
    write("a.csv", y=np.arange(200) + 0.5)
    found = result("a.csv", predict=lambda row: [row["input"][-1][0]] * 4, horizon=4, forecast="all")
    assert {name: part["metrics"]["mae"] for name, part in found["parts"].items()} == {
        f"step={n}": n for n in (1, 2, 3, 4)
    }
    assert (found["count"], found["metrics"]["mse"]) == (27, pytest.approx(7.5))
    (batch,) = opened("a.csv", horizon=4, forecast="all").train_batches(BatchRequest(0, 0, 136))
    assert batch.facts["given"].max() == 139.5
    assert (batch.facts["given"] - batch.facts["offset"] == [1, 2, 3, 4]).all()


def test_the_baselines_of_a_series_are_all_shown_and_the_best_is_the_one_to_beat():
    found = result(write("a.csv", y=CYCLE), horizon=12, window=30)
    errors = {name: metrics["mse"] for name, metrics in found["baselines"].items()}
    assert errors["repeat the last value"] == pytest.approx(np.mean((CYCLE[510:] - CYCLE[498:-12]) ** 2))
    assert errors["repeat the season of 24 steps"] == pytest.approx(np.mean((CYCLE[510:] - CYCLE[486:-24]) ** 2))
    past = np.c_[np.lib.stride_tricks.sliding_window_view(CYCLE[:-12], 30), np.ones(559)]
    weights = np.linalg.lstsq(past[:379], CYCLE[41:420], rcond=None)[0]
    linear = np.mean((past[-90:] @ weights - CYCLE[510:]) ** 2)
    assert found["baseline"]["mse"] == errors["a linear model of the target's last 30 steps"] == pytest.approx(linear)
    assert "baselines" not in result("a.csv", horizon=12, baselines="trivial")


def test_the_baseline_to_beat_is_chosen_without_the_test_split():
    steady = np.r_[CYCLE[:510], noise(90).cumsum() / 100]
    found = result(write("a.csv", y=steady), horizon=12)
    assert found["baselines"]["repeat the last value"]["mse"] < found["baseline"]["mse"]


def test_linear_baselines_find_a_linear_rule_in_inputs_sequences_and_texts():
    x, texts = noise(300, 8), sentences(300)
    write("a.csv", x=x[:, 0], other=x[:, 1], y=np.r_[0, 2 * x[:-1, 0] - x[:-1, 1]])
    assert result("a.csv", target="y")["baseline"]["mse"] < 1e-3
    write("b.csv", values=x.tolist(), label=(x[:, 2] > x[:, 5]).astype(int))
    write("c.csv", text=texts, label=[int("good" in text) for text in texts])
    for name in ("b.csv", "c.csv"):
        found = result(name)
        assert found["baseline"]["accuracy"] > 0.9 > 0.7 > found["chance"]["accuracy"]


@pytest.mark.parametrize(
    ("noisiness", "opening"), [(9, "No network beats the baseline ("), (0.93, "No network was shown"), (0, "mine")]
)
@pytest.mark.slow
def test_the_verdict_opens_by_saying_when_no_network_beats_the_baseline(noisiness, opening):
    write("a.csv", y=CYCLE)
    baseline = result("a.csv")["baseline"]["mse"]
    for seed in range(3):
        errors = noise(90, seed=seed + 1)
        errors = iter(errors * (noisiness * baseline / np.mean(errors**2)) ** 0.5)
        scored("a.csv", lambda row, errors=errors: row["target"] + next(errors), seed)
        Path("zero.jsonl").write_text(Path("test.jsonl").read_text().replace('"target":', '"prediction":0,"old":'))
        seqarena.score("zero.jsonl", task="a.csv", seed=seed)
    seqarena.report(formats="md")
    lines = next(Path("runs").rglob("report.md")).read_text().replace("\\", "").splitlines()
    assert next(line for line in lines if line.startswith("**")).startswith(f"**{opening}")


def test_the_standard_split_of_ett_is_refused_for_less_data():
    with pytest.raises(InputError, match="20 months"):
        opened(write("a.csv", date=days(200), y=WALK), standard="ett")


def test_least_squares_on_etth1_gives_the_published_error(real_data):
    task = opened(str(Path(real_data) / "users" / "ETTh1.csv"), standard="ett")
    (batch,) = task.eval_batches("test", 3000, None)
    linear, mse = task.baselines()["a linear model of the target's last 336 steps"], task.metrics[0]
    assert batch.targets.shape == (2785, 96 * 7)
    assert mse.value(mse.totals(linear("test", batch))) == pytest.approx(0.370, rel=0.02)


@pytest.mark.slow
def test_a_run_with_gaps_and_several_series_trains_and_forecasts_in_the_user_s_units():
    values = with_gaps(np.r_[WALK, 1e6 + 1000 * WALK], {0, 30, 190, 390})
    write("a.csv", series_id=np.repeat(["a", "b"], 200), date=np.tile(days(200), 2), y=values)
    fields = {"task.horizon": 3, "task.forecast": "all", "train.validations": 1}
    run = seqarena.run("a.csv", "gru", preset="quick", steps=3, set=fields)
    assert set(run["results"]["test"]["parts"]) == {"series=a", "series=b", "step=1", "step=2", "step=3"}
    assert seqarena.eval(run["path"], force=True)["results"]["test"]["parts"] == run["results"]["test"]["parts"]
    assert seqarena.predict(run["path"], "[5000, 5002, null, 5001]")["answer"] == pytest.approx([5001] * 3, abs=10)
