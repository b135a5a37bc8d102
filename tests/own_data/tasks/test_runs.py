"""Training on a user's data or task, and all that can be done with such a run."""

import json
import re
import runpy
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from own_files import WORDS, days, noise, opened, sentences, write, write_tones
from support import cli_json, record_of

import seqarena
from seqarena import InputError

pytestmark = pytest.mark.usefixtures("here")
ROOT = Path(__file__).parents[3]
WALK = 5000 + 100 * noise(100).cumsum()
RAGGED = [noise(3 + n % 4, seed=n).tolist() for n in range(40)]
TASK = """
import numpy as np
from sizes import COUNT

def make(split, length=6):
    for tokens in np.random.default_rng(list(split.encode())).integers(4, size=(COUNT, length)):
        yield tokens, np.r_[-1, tokens[:-1]]
"""


def train(task, model="gru", steps=2, options=(), **fields):
    fields = {f"task.{key}": value for key, value in fields.items()} | {"model.width": 8, "train.validations": 1}
    return seqarena.run(task, model, preset="quick", steps=steps, set=fields, **dict(options))


def rows_of(name):
    return [json.loads(line) for line in Path(name).read_text(encoding="utf-8").splitlines()]


def metrics_of(document):
    return document["results"]["test"]["metrics"]


def saved(name, **arrays):
    np.savez(name, **arrays)
    return name


def book():
    Path("a.txt").write_text("\n".join(sentences(60)), encoding="utf-8")
    return "a.txt"


def plugin():
    Path("sizes.py").write_text("COUNT = 10")
    Path("task.py").write_text(TASK)
    return "task.py:make"


def sums(split):
    return [(values, values.sum()) for values in noise(12, 5, seed=len(split) + (split == "valid"))]


KINDS = {
    "characters": (book, {"window": 16, "context_probes": 0}, "good"),
    "words": (book, {"unit": "word", "window": 8, "context_probes": 0}, "good"),
    "texts": (lambda: write("a.csv", text=sentences(40), label=["no", "yes"] * 20), {}, None),
    "scored texts": (lambda: write("a.csv", text=sentences(40), score=WALK[:40]), {}, None),
    "several series": (lambda: write("a.csv", a=WALK, b=noise(100, seed=1)), {"window": 8}, None),
    "step labels": (lambda: write("a.csv", x=WALK, label=["on", "off"] * 50), {"window": 8}, None),
    "ragged rows": (lambda: write("a.csv", values=RAGGED, label=[0, 1] * 20), {}, None),
    "arrays": (lambda: saved("a.npz", x=noise(40, 6, 2), y=WALK[:40]), {}, None),
    "recordings": (lambda: write_tones("tones"), {}, "tones/low/speaker0_0.wav"),
    "plug-in": (plugin, {"length": 7}, None),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_trains_and_is_evaluated_exported_rescored_and_asked(kind):
    make, fields, typed = KINDS[kind]
    task, given = make(), {f"task.{key}": value for key, value in fields.items()}
    run = train(task, options={"save_predictions": "saved.jsonl"}, **fields)
    assert record_of(run).spec.data["test"].origin == "own"
    assert metrics_of(seqarena.eval(run["path"], task)) == pytest.approx(metrics_of(run))
    assert seqarena.score("saved.jsonl", task=task, set=given)["metrics"] == pytest.approx(metrics_of(run), rel=1e-4)
    seqarena.export(task, "test.jsonl", set=given)
    exported, predicted = ({row["id"]: row for row in rows_of(name)} for name in ("test.jsonl", "saved.jsonl"))
    assert {key: row["target"] for key, row in exported.items()} == {k: row["target"] for k, row in predicted.items()}
    (key, row), (second, following) = list(exported.items())[:2]
    if kind in ("several series", "step labels"):  # the step before a window gives its first change
        key, row = second, {"input": row["input"][:1] + following["input"]}
    answer = seqarena.predict(run["path"], typed or row.get("text") or json.dumps(row["input"]))["answer"]
    expected = predicted[key].get("prediction")
    if typed:
        assert answer in {"low", "high", "\n", *"".join(sentences(60))} or answer.strip() in {"", "<unk>", *WORDS}
    elif kind == "plug-in":
        assert list(map(int, answer[1:])) == expected
    else:
        assert answer == (str(expected) if isinstance(answer, str) else pytest.approx(expected, rel=1e-5))


def test_errors_and_the_baseline_are_in_the_user_s_units():
    run = train(write("a.csv", date=days(100), load=WALK), options={"save_predictions": "saved.jsonl"})
    errors = np.array([row["prediction"] for row in rows_of("saved.jsonl")]) - WALK[85:]
    mse = np.mean(errors**2)
    expected = {"mse": mse, "mae": np.abs(errors).mean(), "scaled_mse": mse / np.diff(WALK[:70]).var()}
    assert metrics_of(run) == pytest.approx(expected)
    assert record_of(run).scoring.baseline == "repeat the last value"
    assert record_of(run).results["test"].baseline["mse"] == pytest.approx(np.mean(np.diff(WALK[84:]) ** 2))


def test_other_data_is_scored_in_its_own_units_and_checked_against_what_was_trained_on():
    values = noise(400).cumsum()
    run = train(write("a.csv", heat=noise(400, seed=1), target=values), goal="next-step", window=8)
    larger = metrics_of(seqarena.eval(run["path"], write("b.csv", heat=noise(100), target=WALK)))
    assert larger["scaled_mse"] == pytest.approx(larger["mse"] / np.diff(WALK[:70]).var())
    write("early.csv", heat=noise(200, seed=1), target=values[:200])
    write("later.csv", heat=noise(380, seed=1), target=values[:380])  # its test split starts at 323, the run's at 340
    further = partial(seqarena.run, preset="quick", steps=1, set=["task.goal=next-step", "task.window=8"])
    for use in (lambda name: seqarena.eval(run["path"], name), lambda name: further(name, run["path"])):
        assert use("later.csv")["results"]["test"]["count"] == 380 - 340
        with pytest.raises(InputError, match="trained or selected on every example"):
            use("early.csv")
    with pytest.raises(InputError, match="trained on the inputs heat, target"):
        seqarena.eval(run["path"], write("c.csv", cold=noise(100), target=WALK))


def test_changed_data_is_a_new_run_in_a_table_of_its_own_and_the_old_run_is_not_scored_on_it():
    first = train(write("a.csv", load=WALK))
    assert train("a.csv")["path"] == first["path"]
    Path("a.csv").rename("kept.csv")
    with pytest.raises(InputError, match="no file or folder"):
        seqarena.eval(first["path"])
    second = train(write("a.csv", load=WALK[:80]))
    assert second["path"] != first["path"]
    assert len(json.loads(Path(seqarena.report("runs", formats="json")["files"][0]).read_text())["tables"]) == 2
    for use in (lambda: seqarena.eval(first["path"]), lambda: seqarena.predict(first["path"], "1 2")):
        with pytest.raises(InputError, match="have changed since"):
            use()
    assert metrics_of(seqarena.eval(first["path"], "kept.csv")) == pytest.approx(metrics_of(first))
    with pytest.raises(InputError, match="needs a new training run"):
        seqarena.eval(second["path"], set={"task.test_share": 0.5})
    with pytest.raises(InputError, match="Cannot read the input"):
        seqarena.predict(second["path"], "[[1, 2]]")


def test_a_plug_in_s_source_and_fields_are_part_of_the_run():
    first = train(plugin())
    assert first["results"]["test"]["count"] == 10 * 5
    assert seqarena.eval(first["path"], set={"task.length": 9})["results"]["test"]["count"] == 10 * 8
    with pytest.raises(InputError, match="from 0 to 3"):
        seqarena.predict(first["path"], "1 4")
    Path("sizes.py").write_text("COUNT = 10  # edited")
    assert train("task.py:make")["path"] == first["path"]
    Path("sizes.py").write_text("COUNT = 11")
    assert train("task.py:make")["path"] != first["path"]


def test_a_function_is_a_task_too():
    run = train(sums, options={"save_predictions": "saved.jsonl"})
    assert [row["target"] for row in rows_of("saved.jsonl")] == pytest.approx([total for _, total in sums("test")])
    assert metrics_of(seqarena.eval(run["path"], sums)) == pytest.approx(metrics_of(run))
    with pytest.raises(InputError, match="was a Python object"):
        seqarena.eval(run["path"])


def test_a_function_that_reads_a_file_sees_it_change():
    def read(split):
        return [(row, row[0]) for row in np.load("rows.npy")]

    for count in (4, 5):
        np.save("rows.npy", noise(count, 3))
        assert opened(read).size("test") == count


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (lambda split: [(np.random.default_rng().random(3), 0.5)], "other examples each time"),
        (lambda split: [([1.0, np.nan], 0.5)], "train example 1: it holds NaN"),
        (lambda split: [([1, 2], 0), ([1, 2], [0, 1, 1])], "train example 2: its target has the shape"),
        (lambda split: {"train": [([1], 0)]}[split], r"failed on the valid split .*test_runs\.py line"),
        (lambda split: [], "gave no train examples"),
        (lambda width, causal: None, "takes no split"),
    ],
)
def test_a_faulty_task_is_told_why(task, message):
    with pytest.raises(InputError, match=message):
        opened(task)


@pytest.mark.slow
def test_a_worker_finds_the_data_and_the_plug_in():
    tasks, options = (
        [write("a.csv", load=WALK), plugin()],
        {"preset": "quick", "seeds": 1, "steps": 2, "trials": 0, "params": 900},
    )
    here, there = (
        seqarena.compare(tasks, "gru", **options, **place)["runs"]
        for place in ({"out": "here"}, {"out": "there", "executor": "local", "workers": 1})
    )
    assert [run["results"] for run in there] == [run["results"] for run in here]


@pytest.mark.slow
def test_the_manual_s_examples_learn():
    runpy.run_path(str(ROOT / "examples" / "make_demand.py"))
    manual = (ROOT / "docs" / "own-data" / "tasks.md").read_text(encoding="utf-8")
    command = shlex.split(re.search(r"^seqarena (compare demand\.csv .*)", manual, re.MULTILINE)[1])
    runs = cli_json(
        *command,
        "--seeds",
        1,
        "--steps",
        40,
        "--params",
        "2k",
        "--set",
        "task.window=16",
        "--set",
        "train.validations=1",
    )["runs"]
    assert len(runs) == 2
    for result in (record_of(run).results["test"] for run in runs):
        assert result.metrics["mse"] < result.chance["mse"] / 2
    assert (ROOT / "examples" / "first_symbol.py").read_text().partition("\n\n\n")[2] in manual
    assert metrics_of(train(f"{ROOT}/examples/first_symbol.py:examples", steps=150, length=4))["accuracy"] > 0.5
