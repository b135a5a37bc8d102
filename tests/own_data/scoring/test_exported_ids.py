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


def test_predictions_for_examples_that_were_exported_under_the_earlier_rules_are_scored_under_them(here):
    Path("a.txt").write_text("\n\n".join(LINES))
    seqarena.export("a.txt", "old.jsonl", preset="quick", set={"task.rules": 2})
    ids = [json.loads(line)["id"] for line in Path("old.jsonl").read_text().splitlines()]
    Path("mine.csv").write_text("id,loss\n" + "".join(f"{each},0.5\n" for each in ids))
    found = seqarena.score("mine.csv", task="a.txt", preset="quick")
    assert (found["count"], found["results"]["test"]["loss"]) == (len(ids), 0.5)
    assert "earlier seqarena" in "".join(found["warnings"])
