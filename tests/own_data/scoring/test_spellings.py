"""`score` and the reader of own data have one rule for names that are spelt almost alike."""

import json
from pathlib import Path

import pytest
from own_files import opened, sentences, write, write_tone, write_tones

import seqarena
from seqarena import InputError

pytestmark = pytest.mark.usefixtures("here")


def accuracy(file, **options):
    return seqarena.score(file, "accuracy", **options)["metrics"]["accuracy"]


@pytest.mark.parametrize(
    ("label", "other", "asks"),
    [
        ("yes", "Yes", True), ("yes", "yes.", True), ("yes", "ｙｅｓ", True), ("B", "B.", True), ("B", "b", False),
        ("007", "7", False), (".", "...", False),
    ],
)  # fmt: skip
def test_both_ask_about_the_same_names(label, other, asks):
    write("a.csv", label=[label, "no"] * 2, prediction=[other, "no", label, "no"])
    write("b.csv", text=sentences(40), label=[label, other, "no", "no"] * 10)
    if asks:
        for read, file in ((accuracy, "a.csv"), (opened, "b.csv")):
            with pytest.raises(InputError, match=r"count as two labels.*spellings.same.*spellings.different"):
                read(file)
    else:
        assert accuracy("a.csv") == 0.75
    assert [accuracy("a.csv", spellings=each) for each in ("same", "different")] == [1 if asks else 0.75, 0.75]
    assert [len(opened("b.csv", spellings=each).data.classes) for each in ("same", "different")] == [3 - asks, 3]


def test_a_rival_s_answers_groups_and_series_are_held_to_the_rule():
    columns = {"id": range(4), "label": ["yes", "no"] * 2}
    write("a.csv", **columns, prediction=["yes", "no", "no", "no"], region=["North", "South", "North.", "South"])
    write("b.csv", **columns, prediction=["YES", "no"] * 2)
    write("c.csv", series_id=["ab", "ab", "AB", "cd"], y=[0] * 4, prediction=[1] * 4)
    for file, options in (("a.csv", {"against": "b.csv"}), ("a.csv", {"by": "region"}), ("c.csv", {})):
        with pytest.raises(InputError, match="count as two"):
            accuracy(file, **options)
    found = seqarena.score("a.csv", "accuracy", against="b.csv", by="region", spellings="same")
    assert found["comparison"]["accuracy"]["other"] == 1
    groups = {name: own["metrics"]["accuracy"] for name, own in found["groups"].items()}
    assert groups == {"region=North": 0.5, "region=South": 1}


@pytest.mark.parametrize(("metric", "value"), [("auroc", 1), ("perplexity", 1.25)])
def test_a_target_in_another_spelling_is_no_negative(metric, value):
    write("a.csv", label=["yes", "no", "Yes", "no"], probability=[0.8, 0.2] * 2)
    with pytest.raises(InputError, match="count as two"):
        seqarena.score("a.csv", metric)
    assert seqarena.score("a.csv", metric, positive="YES", spellings="same")["metrics"][metric] == pytest.approx(value)


def test_the_tokens_of_a_text_may_differ_in_case():
    write("a.csv", target=["The", "end", "of", "the"], log_probability=[-2] * 4)
    assert seqarena.score("a.csv", "nll")["metrics"]["nll"] == 2


def test_answers_to_a_task_are_held_to_the_rule():
    seqarena.export(write("a.csv", text=sentences(40), label=["yes", "no"] * 20), "test.jsonl")
    rows = list(map(json.loads, Path("test.jsonl").read_text().splitlines()))
    write("b.csv", id=[row["id"] for row in rows], prediction=[f"{row['target'].title()}." for row in rows])
    with pytest.raises(InputError, match="count as two labels"):
        seqarena.score("b.csv", task="a.csv")
    with pytest.raises(InputError, match="not a label of this task"):
        seqarena.score("b.csv", task="a.csv", spellings="different")
    assert seqarena.score("b.csv", task="a.csv", spellings="same")["metrics"]["accuracy"] == 1


def test_folders_of_recordings_are_held_to_the_rule():
    write_tone(f"{write_tones('clips')}/ｌｏｗ/a.wav", 300)
    with pytest.raises(InputError, match="count as two labels"):
        opened("clips")
    assert opened("clips", spellings="same").data.classes == ["high", "low"]


def test_the_document_carries_all_that_is_said(capsys):
    Path("a.csv").write_text("A title\n\nprediction,length\n7,1\n1,1\n")
    found = seqarena.score("a.csv", "accuracy", targets=write("b.csv", label=["007", "1"]))
    said = [*found["notes"], *(f"Warning: {each}" for each in found["warnings"])]
    assert (len(found["notes"]), len(found["warnings"])) == (1, 2)
    assert said == capsys.readouterr().err.splitlines()
