"""The scorecard's words, on made-up scores, and the correlation of ranks."""

import numpy as np
import pytest
from made_up_runs import around, runs
from scipy.stats import spearmanr

from seqarena.analysis.analysis import analyse
from seqarena.arena.picture import scorecard_blocks, scorecard_document
from seqarena.arena.rank_agreement import agreement_with_text, spearman
from seqarena.arena.scorecard import Scorecard, columns_of
from seqarena.reporting.formats.html import html

LABELS = ("mine", "attention", "lstm", "identity")


def on(task, *means, **more):
    scores = (each if isinstance(each, list) else around(each, turn=turn) for turn, each in enumerate(means))
    return [record for label, own in zip(LABELS, scores, strict=True) for record in runs(label, own, task, **more)]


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
    assert card.sentences == [
        "In the arena's budget, mine solves selective copying; solves parity on some seeds only; partly learns recall "
        "(70%); does not learn the word problem.",
        "On real text it needs 2.50 bits a character, for rank 2 of 4.",
        "By mean rank, which is no test, it takes place 3 of 4, behind attention and ahead of identity. Its scores are "
        "most like those of lstm.",
    ]
    assert card.mean_ranks == pytest.approx({"attention": 2.0, "lstm": 1.8, "mine": 2.2, "identity": 4.0})
    assert card.on_task(card.columns[0])[1] == "Worse than attention. Better than lstm and identity."


def test_what_the_control_scores_too_is_not_called_learning():
    (column,) = columns_of(analyse(on("mad-recall", 0.35, 0.99, 0.45, 0.32, baseline=0.125)))
    assert [column.level(label) for label in LABELS] == ["not learnt", "solved", "partly learnt", "not learnt"]


def test_learning_on_one_seed_is_said_to_be_on_one():
    card = Scorecard(
        analyse([*runs("mine", [0.5, 0.76, 0.5], "parity"), *runs("lstm", around(0.99), "parity")]), "mine"
    )
    assert card.sentences == ["In the arena's budget, mine partly learns parity (on 1 of 3 seeds)."]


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
    assert "did not finish parity" in card.sentences[0]
    assert card.on_task(card.columns[0])[1] == "Not comparable with lstm."
    assert [caution[:28] for caution in card.cautions] == [
        "On mad-recall: Sizes are not",
        "On parity, mine has no score",
    ]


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
