"""Files of predictions that could be read in two ways."""

import json
from pathlib import Path

import pytest
from own_files import write

import seqarena
from seqarena import InputError

pytestmark = pytest.mark.usefixtures("here")


def accuracy(name, **options):
    return seqarena.score(name, "accuracy", **options)["metrics"]["accuracy"]


def test_labels_that_may_count_from_one_are_asked_about():
    def scores(labels):
        rows = [
            {"label": label, "probabilities": [0.7, 0.2, 0.1][:: 1 if n < 3 else -1]} for n, label in enumerate(labels)
        ]
        Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return "a.jsonl"

    with pytest.raises(InputError, match=r"--classes 0\.\.2 or --classes 1\.\.3"):
        accuracy(scores([1, 1, 1, 2]))
    assert [accuracy("a.jsonl", classes=classes) for classes in ("1..3", "0..2")] == [0.75, 0.25]
    assert accuracy(scores([2, 2, 2, 2, 2])) == 0.4  # counted from 1, none would be right


@pytest.mark.parametrize(
    ("answers", "cause"), [([0, 1, 2, 0], "count from 0, and the targets from 1"), (list("abca"), "no answer is any")]
)
def test_answers_in_other_terms_than_the_targets_are_refused(answers, cause):
    write("a.csv", label=[1, 2, 3, 1], prediction=answers)
    with pytest.raises(InputError, match=cause):
        accuracy("a.csv")
    assert accuracy("a.csv", kind="labels") == 0


@pytest.mark.parametrize(
    "keys",
    [{"Ticket": [7, 8, 9, 4]}, {"shop": list("aabb"), "week": [1, 2, 1, 2]}],
    ids=["one", "two"],
)
def test_files_are_joined_on_the_columns_that_they_share(keys):
    write("truth.csv", n=range(4), **keys, Won=[0, 0, 1, 1])
    write("mine.csv", n=range(4), **{name: cells[::-1] for name, cells in keys.items()}, Won=[1, 1, 0, 0])
    assert accuracy("mine.csv", targets="truth.csv", prediction="Won", target="Won") == 1


@pytest.mark.parametrize(
    ("ours", "message"),
    [
        ({"ticket": [7, 8, 9, 5]}, "line 5: 'ticket' is '4', which .* lacks"),
        ({"ticket": ["T7", "T8", "T4", "T9"]}, "line 2: 'ticket' is '7', which .* lacks"),
        ({"ticket": [8, 7, "", 4]}, "line 4: 'ticket' is empty"),
        ({"shop": list("abab")}, "differ in order"),
        ({"ticket": [8, 7, 9, 4], "seat": [1, 2, 4, 3]}, "on 'ticket' or on 'seat'"),
    ],
)
def test_files_that_cannot_be_joined_are_not_matched_by_order(ours, message):
    write("truth.csv", ticket=[7, 8, 9, 4], seat=[1, 2, 3, 4], shop=list("aabb"), label=[0, 0, 1, 1])
    with pytest.raises(InputError, match=message):
        accuracy(write("mine.csv", **ours, prediction=[0, 0, 1, 1]), targets="truth.csv")


def test_a_word_of_the_data_is_never_taken_for_the_header():
    Path("a.conll").write_text("a\tO\tO\nfine\tO\tB\ntarget\tO\tO\nin\tO\tO\n\nRye\tB\tB\n")
    with pytest.raises(InputError, match="no column called 'O'"):
        accuracy("a.conll", prediction="O", target="O")
    assert accuracy("a.conll", prediction="3", target="2") == 0.8
    with pytest.raises(InputError, match="are one column"):
        accuracy("a.conll", prediction="2", target="2")
