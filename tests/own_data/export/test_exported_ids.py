"""Predictions are joined to examples by id, so the ids that the first release exported must stay the same."""

import json
from pathlib import Path

import pytest

import seqarena

WORDS = ["red", "green", "blue", "sky", "grass", "rose", "is", "not"]
LINES = [" ".join(WORDS[row // 8**place % 8] for place in range(4)) for row in range(0, 4000, 13)]
FILES = {
    "texts.csv": "text,label\n" + "".join(f"{line},{'ab'[row % 2]}\n" for row, line in enumerate(LINES)),
    "prose.txt": ".\n".join(LINES),
    "series.csv": "load\n" + "".join(f"{step * 37 % 101 / 7:.3f}\n" for step in range(100)),
    "mine.py": "def examples(split):\n    for n in range(9):\n        yield [[n + 0.5], [len(split) + 0.5]], n % 2\n",
}


def first_id(task, fields):
    for name, text in FILES.items():
        Path(name).write_text(text)
    seqarena.export(task, "exported.jsonl", preset="quick", set=fields, limit=1)
    rows = map(json.loads, Path("exported.jsonl").read_text().splitlines())
    return next(row["id"] for row in rows if "id" in row)


CASES = [
    ("adding", {}, "test:063773:0"),
    ("bit-copy", {}, "test:e4e168:0"),
    ("texts.csv", {}, "test:e4d5b9:0"),
    ("prose.txt", {"task.unit": "character", "task.rules": 2}, "test:4288cb:0"),
    ("prose.txt", {"task.unit": "word", "task.rules": 2}, "test:63d756:0"),
    ("series.csv", {}, "test:99f94b:0"),
    ("mine.py:examples", {}, "test:8bb370:0"),
]


@pytest.mark.parametrize(("task", "fields", "expected"), CASES)
def test_the_first_example_keeps_its_id(here, task, fields, expected):
    assert first_id(task, fields) == expected


def score_as_exported(task, rules):
    seqarena.export(task, "old.jsonl", preset="quick", set={"task.rules": rules})
    rows = [json.loads(line) for line in Path("old.jsonl").read_text().splitlines()]
    Path("mine.csv").write_text("id,loss,prediction\n" + "".join(f"{row['id']},0.5,{row['target']}\n" for row in rows))
    found = seqarena.score("mine.csv", task=task, preset="quick")
    assert (found["count"], found["results"]["test"]["loss"]) == (len(rows), 0.5)
    return "".join(found["warnings"])


def test_a_text_that_was_exported_tidied_is_scored_so(here):
    Path("a.txt").write_text("\n\n".join(LINES))
    assert "earlier seqarena" in score_as_exported("a.txt", rules=2)
    assert "earlier seqarena" not in score_as_exported("a.txt", rules=3)


def test_examples_that_were_exported_with_their_copies_are_scored_so(here):
    Path("a.csv").write_text(FILES["texts.csv"] + FILES["texts.csv"].partition("\n")[2])
    assert "earlier seqarena" in score_as_exported("a.csv", rules=1)


def test_data_that_is_now_refused_is_scored_only_for_ids_that_were_exported_from_it(here):
    Path("data").mkdir()
    header, *rows = FILES["texts.csv"].splitlines(keepends=True)
    for name, part in {"train": rows[:200], "test": rows[200:250], "more": rows[250:]}.items():
        Path(f"data/{name}.csv").write_text("".join([header, *part]))
    assert "earlier seqarena" in score_as_exported("data", rules=2)
    for content in ("prediction\n" + "a\n" * 50, "id,prediction\ntest:000000:0,a\n"):
        Path("mine.csv").write_text(content)
        with pytest.raises(seqarena.InputError, match=r"more\.csv"):
            seqarena.score("mine.csv", task="data", preset="quick")


def test_the_same_predictions_under_rules_that_read_the_same_examples_are_one_run(here):
    Path("a.csv").write_text(FILES["texts.csv"])
    Path("mine.csv").write_text("prediction\n" + "a\nb\n" * 10)
    for rules in (2, 3):
        seqarena.score("mine.csv", task="a.csv", preset="quick", limit=20, set={"task.rules": rules})
    assert len(list(Path("runs").rglob("record.json"))) == 1


def test_the_rules_are_offered_to_nobody(here):
    Path("a.csv").write_text(FILES["texts.csv"])
    with pytest.raises(seqarena.InputError, match=r"Choose from: .*task\.copies") as error:
        seqarena.export("a.csv", "a.jsonl", set={"task.rule": 2})
    assert "task.rules" not in str(error.value)


@pytest.mark.parametrize("name", ["a.jsonl", "a.npz"])
def test_an_export_that_marks_its_missing_targets_is_known_as_ours_and_replaced(here, name):
    Path("a.csv").write_text("a,b\n" + "".join(f"{n * 37 % 101},{n * 11 % 53 if n % 9 else ''}\n" for n in range(100)))
    counts = [seqarena.export("a.csv", name, preset="quick", limit=limit)["count"] for limit in (5, 3)]
    assert b"target_known" in Path(name).read_bytes()
    assert counts == [5, 3]
