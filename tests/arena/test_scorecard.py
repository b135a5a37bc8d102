"""What the scorecard finds, on made-up scores, and the correlation of ranks."""

import re

import numpy as np
import pytest
from made_up_runs import around, runs
from scipy.stats import spearmanr

from seqarena.analysis.analysis import analyse
from seqarena.arena.rank_agreement import agreement_with_text, spearman
from seqarena.arena.scorecard import Scorecard, columns_of
from seqarena.arena.scorecard_output import scorecard_blocks, scorecard_document
from seqarena.reporting.formats.html import html

LABELS = ("mine", "attention", "lstm", "identity")


def on(task, *means, **more):
    scores = (each if isinstance(each, list) else around(each, turn=turn) for turn, each in enumerate(means))
    return [record for label, own in zip(LABELS, scores, strict=True) for record in runs(label, own, task, **more)]


def in_order(sentence, *facts):
    return re.search(".*".join(map(re.escape, facts)), sentence) is not None


def text(*means):
    return on("ptb-char", *means, metric="nll", baseline=4.3)


def test_it_says_what_the_layer_can_and_cannot_do_and_beside_whom():
    records = [
        *on("mad-recall", 0.7, 0.99, 0.6, 0.55),
        *on("selective-copy", 0.95, 0.99, 0.93, 0.5),
        *on("parity", [0.5, 1, 1, 1, 1], 0.5, 0.99, 0.49),
        *on("word-problem", [0.54, 0.5, 0.49, 0.5, 0.5], 0.6, 0.99, 0.49),
        *text(2.5, 2.8, 2.4, 3.3),
    ]
    card = Scorecard(analyse(records), "mine")
    found = scorecard_document(card)
    recall, *_, real = found["tasks"]
    assert [task["level"] for task in found["tasks"]] == [
        "partly learnt", "solved", "solved on some seeds", "not learnt", None,
    ]  # fmt: skip
    assert (recall["worse_than"], recall["better_than"]) == (["attention"], ["lstm", "identity"])
    assert (real["ranks"], found["nearest"]) == ([2, 2], "lstm")
    assert found["mean_ranks"] == pytest.approx({"lstm": 1.9, "attention": 2.1, "mine": 2.3, "identity": 3.7})

    abilities, on_text, company = found["sentences"]
    assert in_order(abilities, "selective copying", "parity", "recall", "70%", "word problem")
    assert in_order(on_text, "2.50", "2 of 4")
    assert in_order(company, "3 of 4", "behind attention", "ahead of identity", "lstm")


def test_models_at_chance_tie_in_the_mean_ranks_whatever_their_luck():
    card = Scorecard(analyse(on("parity", 0.52, 0.49, 0.99, 0.51)), "mine")
    assert card.mean_ranks == {"lstm": 1, "mine": 3, "attention": 3, "identity": 3}


def test_what_the_control_scores_too_is_not_called_learning():
    (column,) = columns_of(analyse(on("mad-recall", 0.35, 0.99, 0.45, 0.32, baseline=0.125)))
    assert [column.level(label) for label in LABELS] == ["not learnt", "solved", "partly learnt", "not learnt"]


def test_learning_on_one_seed_is_said_to_be_on_one():
    card = Scorecard(
        analyse([*runs("mine", [0.5, 0.76, 0.5], "parity"), *runs("lstm", around(0.99), "parity")]), "mine"
    )
    assert card.columns[0].level("mine") == "partly learnt"
    assert in_order(card.sentences[0], "parity", "1 of 3")


def test_long_memory_is_ranked_beyond_the_training_length():
    more = {"settings": {"length": 32}, "scoring": {"training_range": {"length": 32}}}
    far = {"mine": 0.6, "lstm": 0.99}
    records = [
        record
        for turn, (label, mean) in enumerate(far.items())
        for record in runs(label, around(0.99), "induction", sets={"test/length=256": around(mean, turn=turn)}, **more)
    ]
    (task,) = scorecard_document(Scorecard(analyse(records), "mine"))["tasks"]
    assert (task["set"], task["level"], task["worse_than"]) == ("test/length=256", "partly learnt", ["lstm"])


def test_a_crash_and_an_unequal_size_are_not_hidden():
    records = [
        *runs("mine", [0.99, 0.99, "failed"], "parity", message="It broke."), *runs("lstm", around(0.8), "parity"),
        *runs("mine", around(0.99), "mad-recall", parameters=20_000), *runs("lstm", around(0.8, turn=1), "mad-recall"),
    ]  # fmt: skip
    card = Scorecard(analyse(records), "mine")
    recall, parity = scorecard_document(card)["tasks"]
    assert (recall["not_comparable_with"], recall["better_than"]) == (["lstm"], [])
    assert (parity["level"], parity["mean"]) == ("unfinished", None)
    unequal, crash = card.cautions
    assert (in_order(unequal, "mad-recall", "20,000"), in_order(crash, "parity", "mine")) == (True, True)


def test_a_name_stays_text_in_the_picture():
    name = "<b>$x$</b>"
    card = Scorecard(analyse([*runs(name, around(0.9), "parity"), *runs("lstm", around(0.8), "parity")]), name)
    page = html("", scorecard_blocks(card))
    assert (name not in page, "&lt;b&gt;$x$&lt;/b&gt;</text>" in page) == (True, True)


def test_probes_that_rank_as_text_does_agree_with_it():
    probe, real = columns_of(analyse([*on("parity", 0.9, 0.8, 0.7, 0.6), *text(2.1, 2.2, 2.3, 2.4)]))
    found = agreement_with_text([probe], real, LABELS)
    assert found.correlation == pytest.approx(1)
    assert found.interval[0] < 0  # four models prove little


def test_the_correlation_is_scipys_and_its_interval_covers_the_truth():
    draws, pearson = np.random.default_rng(0), 0.6
    truth, covered = 6 / np.pi * np.arcsin(pearson / 2), 0
    for _ in range(500):
        first, second = draws.multivariate_normal([0, 0], [[1, pearson], [pearson, 1]], 9).T
        low, high = spearman(first, second).interval
        covered += low <= truth <= high
    assert 0.92 < covered / 500 < 0.99
    assert spearman(first.round(), second).correlation == pytest.approx(spearmanr(first.round(), second).statistic)
    assert spearman([1, 1, 1, 1], [1, 2, 3, 4]) is None
