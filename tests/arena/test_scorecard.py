"""What the scorecard finds, on made-up scores, and the correlation of ranks."""

import re

import numpy as np
import pytest
from made_up_runs import along, around, runs
from scipy.stats import spearmanr

from seqarena.analysis.analysis import analyse
from seqarena.arena.columns import columns_of
from seqarena.arena.rank_agreement import agreement_with_text, spearman
from seqarena.arena.scorecard import Scorecard
from seqarena.arena.scorecard_output import scorecard_blocks, scorecard_document
from seqarena.arena.scorecard_tables import capacity_table, ranked_table
from seqarena.reporting.formats.html import html
from seqarena.runs.setup import Setup

LABELS = ("mine", "attention", "lstm", "identity")
STORED = Setup(is_baseline=True)


def on(task, *means, **more):
    scores = (each if isinstance(each, list) else around(each, turn=turn) for turn, each in enumerate(means))
    rows = zip(LABELS, scores, [Setup(), *[STORED] * 3], strict=True)
    return [record for label, own, setup in rows for record in runs(label, own, task, setup=setup, **more)]


def in_order(sentence, *facts):
    return re.search(".*".join(map(re.escape, facts)), sentence) is not None


def text(*means):
    return on("enwik8", *means, metric="nll", baseline=4.3)


def ladder(label, by_rung, task="mqar", curve=None, **more):
    """Trained up to 8 pairs. `curve` has the shares of its final score at each validation."""
    mean, turn = np.mean(by_rung), LABELS.index(label)
    sets = {f"test/pairs={rung}": around(each, turn=turn) for rung, each in zip((4, 8, 16), by_rung, strict=True)}
    curves = [[score * share for share in curve or [1] * 6] for score in around(mean, turn=turn)]
    return along(label, curves, task, sets=sets, baseline=0.1, scoring={"training_range": {"pairs": 8}}, **more)


def recall_card(*mine, **more):
    others = [
        *ladder("attention", [0.99, 0.99, 0.99], setup=STORED), *ladder("lstm", [0.95, 0.4, 0.2], setup=STORED),
        *ladder("identity", [0.1, 0.1, 0.1], setup=STORED),
    ]  # fmt: skip
    return Scorecard(analyse([*ladder("mine", mine, **more), *others]), "mine")


@pytest.mark.parametrize(
    ("by_rung", "capacity", "level"),
    [
        ((0.99, 0.92, 0.5), "8", "solved"),
        ((0.99, 0.88, 0.95), "4", "partly learnt"),  # a rung counts only with all below it
        ((0.99, 0.99, 0.99), "≥16", "solved"),
        ((0.6, 0.5, 0.4), "0", "partly learnt"),
        ((0.11, 0.1, 0.1), "0", "not learnt"),
    ],
)
def test_a_capacity_is_the_highest_rung_up_to_which_all_are_solved(by_rung, capacity, level):
    (column,) = recall_card(*by_rung).columns
    assert (str(column.capacity("mine")), column.level("mine")) == (capacity, level)


def test_a_capacity_is_that_of_most_seeds_and_says_how_many():
    def sentence(scores):
        sets = {f"test/pairs={rung}": scores for rung in (4, 8)}
        records = runs("mine", scores, "mqar", sets=sets, baseline=0.1, scoring={"training_range": {"pairs": 8}})
        card = Scorecard(analyse(records + runs("lstm", around(0.1), "mqar", baseline=0.1)), "mine")
        return card.sentences[0], capacity_table(card).rows[0][-1]

    assert sentence([1, 1, 0.1, 1, 0.1]) == ("mine recalls at least 8 pairs on 3 of 5 seeds.", "≥8*")
    assert sentence([1, 1, 0.1, 0.1])[0] == "mine solves recall on some seeds only."


def test_a_state_is_not_passed_off_as_that_of_another_rung():
    others = ladder("attention", [0.99, 0.99, 0.99], setup=STORED, state_bytes=2000)
    at_8, at_16 = (
        Scorecard(analyse(ladder("mine", [0.99, 0.99, top], state_bytes=5000) + others), "mine").sentences[0]
        for top in (0.5, 0.99)
    )
    assert at_8 == "mine recalls 8 pairs with a state of 5.0 kB, as attention does with 2.0 kB."
    assert "16 pairs with a state of 5.0 kB (measured after 8)" in at_16


@pytest.mark.parametrize(("taps", "capacity"), [(2, 4), (3, 0)])
def test_a_length_that_the_stack_covers_by_itself_is_no_capacity(taps, capacity):
    sets = {"test/length=4": around(0.99), "test/length=8": around(0.5)}
    more = {"stack": {"blocks": 2, "short_conv": taps}, "scoring": {"training_range": {"length": 8}}}
    records = [record for label in LABELS[:2] for record in runs(label, around(0.75), "parity", sets=sets, **more)]
    assert columns_of(analyse(records))[0].capacity("mine").rung == capacity


def test_the_table_for_a_paper_has_the_ranks():
    assert ranked_table(recall_card(0.99, 0.92, 0.5)).rows[1] == ["mine", "80% (2)"]


def test_a_run_that_was_still_improving_has_a_least_capacity_and_is_advised_more_steps():
    stopped, rising = (recall_card(0.99, 0.92, 0.5, curve=curve) for curve in (None, [0.3, 0.4, 0.5, 0.6, 0.8, 1]))
    assert [card.sentences[0] for card in (stopped, rising)] == [
        "mine recalls 8 pairs.",
        "mine recalls at least 8 pairs.",
    ]
    assert ["times the steps" in html("", scorecard_blocks([card])) for card in (stopped, rising)] == [False, True]


def test_a_run_that_was_still_improving_is_never_said_not_to_learn():
    falling = [1.0, 0.98, 0.96, 0.93, 0.9, 0.85]
    assert recall_card(0.11, 0.1, 0.1).sentences[0] == "mine does not learn recall in this budget."
    assert recall_card(0.11, 0.1, 0.1, losses=falling).sentences[0] == "mine has yet to learn recall."


def test_it_says_what_the_layer_can_and_cannot_do_and_beside_whom():
    records = [
        *on("mqar", 0.7, 0.99, 0.6, 0.55),
        *on("selective-copy", 0.95, 0.99, 0.93, 0.5),
        *on("parity", [0.5, 1, 1, 1, 1], 0.5, 0.99, 0.49),
        *on("word-problem", [0.54, 0.5, 0.49, 0.5, 0.5], 0.6, 0.99, 0.49),
        *text(2.5, 2.8, 2.4, 3.3),
    ]
    found = scorecard_document(Scorecard(analyse(records), "mine"))
    recall, *_, real = found["tasks"]
    assert [task["level"] for task in found["tasks"]] == [
        "partly learnt", "solved", "solved on some seeds", "not learnt yet", None,
    ]  # fmt: skip
    assert (recall["worse_than"], recall["better_than"]) == (["attention"], ["lstm", "identity"])
    assert (real["ranks"], found["nearest"]) == ([2, 2], "lstm")
    assert found["mean_ranks"] == pytest.approx({"lstm": 1.9, "attention": 2.1, "mine": 2.3, "identity": 3.7})

    _, on_text, company = found["sentences"]
    assert in_order(on_text, "2.50", "2 of 4")
    assert in_order(company, "3 of 4", "behind attention", "ahead of identity", "lstm")


def test_models_at_chance_tie_in_the_mean_ranks_whatever_their_luck():
    card = Scorecard(analyse(on("parity", 0.52, 0.49, 0.99, 0.51)), "mine")
    assert card.mean_ranks == {"lstm": 1, "mine": 3, "attention": 3, "identity": 3}


def test_what_the_control_scores_too_is_not_called_learning():
    (column,) = columns_of(analyse(on("mqar", 0.35, 0.99, 0.45, 0.32, baseline=0.125)))
    assert [column.level(label).removesuffix(" yet") for label in LABELS] == [
        "not learnt", "solved", "partly learnt", "not learnt",
    ]  # fmt: skip


def test_a_crash_and_an_unequal_size_are_not_hidden():
    records = [
        *runs("mine", [0.99, 0.99, "failed"], "parity", message="It broke."), *runs("lstm", around(0.8), "parity"),
        *runs("mine", around(0.99), "mqar", parameters=20_000), *runs("lstm", around(0.8, turn=1), "mqar"),
    ]  # fmt: skip
    card = Scorecard(analyse(records), "mine")
    recall, parity = scorecard_document(card)["tasks"]
    assert (recall["not_comparable_with"], recall["better_than"]) == (["lstm"], [])
    assert (parity["level"], parity["mean"]) == ("unfinished", None)
    unequal, crash = card.cautions
    assert (in_order(unequal, "mqar", "20,000"), in_order(crash, "parity", "mine")) == (True, True)


def test_a_name_stays_text_in_the_picture():
    name = "<b>$x$</b>"
    card = Scorecard(analyse([*runs(name, around(0.9), "parity"), *runs("lstm", around(0.8), "parity")]), name)
    page = html("", scorecard_blocks([card]))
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
