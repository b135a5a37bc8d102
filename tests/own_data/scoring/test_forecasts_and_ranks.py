"""auroc, average_precision, r2, smape and mase, and several models in one file."""

import numpy as np
import pytest
from own_files import days, noise, write
from scipy.special import expit, softmax
from sklearn import metrics as sklearn
from support import cli

import seqarena
from seqarena import InputError

pytestmark = pytest.mark.usefixtures("here")
RANKED = {"auroc": sklearn.roc_auc_score, "average_precision": sklearn.average_precision_score}


def alarms(size, seed=0):
    generator = np.random.default_rng(seed)
    labels = generator.random(size) < 0.3
    return labels.astype(int), (labels + generator.normal(size=size)).round(1)  # with ties


def test_three_of_four_pairs_in_order_give_an_area_of_three_quarters():
    write("a.csv", label=[0, 0, 1, 1], probability=[0.2, 0.6, 0.5, 0.9])
    assert seqarena.score("a.csv", list(RANKED))["metrics"] == pytest.approx(
        {"auroc": 0.75, "average_precision": 5 / 6}
    )


def test_a_score_that_is_named_after_1_is_not_taken_for_that_of_minus_1():
    write("a.csv", label=[-1, -1, 1, 1], prob_1=[0.2, 0.6, 0.5, 0.9])
    assert seqarena.score("a.csv", "auroc", prediction="prob_1")["metrics"]["auroc"] == pytest.approx(0.75)
    with pytest.raises(InputError, match="another label"):
        seqarena.score("a.csv", "auroc", prediction="prob_1", positive=-1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", ["score", "probability", "logits", "columns"])
def test_ranks_agree_with_scikit_learn(form, seed):
    labels, scores = alarms(300, seed)
    shift = np.arange(300) % 7.0
    columns = {
        "score": {"score": scores}, "probability": {"probability": expit(scores)},
        "logits": {"logits": np.c_[shift, shift + (scores * 10).round() / 8].tolist()},
        "columns": {"p_1": expit(scores), "p_0": 1 - expit(scores)},
    }[form]  # fmt: skip
    found = seqarena.score(write("a.csv", label=labels, **columns), list(RANKED))["metrics"]
    assert found == pytest.approx({name: twin(labels, scores) for name, twin in RANKED.items()})


def test_one_of_many_labels_is_ranked_by_its_probability_and_not_its_logit():
    logits, labels = noise(90, 3) + 5 * noise(90, 1, seed=1), np.arange(90) % 3
    write("a.csv", label=labels, logits=logits.tolist())
    with pytest.raises(InputError, match="--positive"):
        seqarena.score("a.csv", "auroc")
    found = seqarena.score("a.csv", "auroc,accuracy", positive=2)["metrics"]["auroc"]
    assert found == pytest.approx(sklearn.roc_auc_score(labels == 2, softmax(logits, axis=1)[:, 2]))


@pytest.mark.parametrize("metric", RANKED)
@pytest.mark.slow
def test_an_interval_is_that_of_a_plain_bootstrap(metric):
    labels, scores = alarms(400)
    draws = np.random.default_rng(1).integers(400, size=(400, 400))
    expected = np.quantile([RANKED[metric](labels[rows], scores[rows]) for rows in draws], [0.025, 0.975])
    found = seqarena.score(write("a.csv", label=labels, score=scores), metric)["intervals"][metric]
    assert found == pytest.approx(expected, abs=0.02)


def test_a_confidence_beside_an_answer_is_not_taken_for_the_positive_label_s():
    write("a.csv", label=[0, 0, 1, 1], prediction=[0, 0, 1, 1], score=[0.9, 0.8, 0.7, 0.9])
    with pytest.raises(InputError, match="score of the answer beside it"):
        seqarena.score("a.csv", "auroc")
    with pytest.raises(InputError, match="the targets are all equal"):
        seqarena.score(write("b.csv", label=[1, 1], score=[0.2, 0.4]), "auroc")


def test_r2_agrees_with_scikit_learn_and_smape_with_paper():
    y = 1e9 + noise(50)
    found = seqarena.score(write("a.csv", y=y, prediction=y + noise(50, seed=1) / 2), "r2")["metrics"]["r2"]
    assert found == pytest.approx(sklearn.r2_score(y, y + noise(50, seed=1) / 2))
    write("b.csv", y=[100, 0, -1, 0], prediction=[150, 0, 1, 3])
    assert seqarena.score("b.csv", "smape")["metrics"]["smape"] == pytest.approx((0.4 + 0 + 2 + 2) / 4)


@pytest.mark.parametrize(
    ("season", "expected"), [(None, (1 / 2 + 3 / 2 + 5 / 10) / 3), (2, (1 / 2.5 + 3 / 2.5 + 5 / 20) / 3)]
)
def test_mase_divides_by_each_series_own_history(season, expected):
    past = {"unique_id": list("aaaabbbc"), "ds": [*days(4), *days(3), days(1)[0]], "y": [1, 2, 5, 3, 10, 20, 30, 7]}
    write("past.csv", **{name: cells[::-1] for name, cells in past.items()})
    write("a.csv", unique_id=list("aab"), y=[4, 4, 40], prediction=[5, 7, 35])
    assert seqarena.score("a.csv", "mase", history="past.csv", season=season)["metrics"]["mase"] == pytest.approx(
        expected
    )
    with pytest.raises(InputError, match="--history FILE"):
        seqarena.score("a.csv", "mase")
    with pytest.raises(InputError, match="series 'b' has fewer than 4 steps"):
        seqarena.score("a.csv", "mase", history="past.csv", season=3)


def test_several_models_are_compared_as_their_own_files_would_be():
    y = noise(40)
    models = {"LSTM": y + 0.5, "TCN": y - 2, "GRU": y + noise(40, seed=1)}
    found = seqarena.score(write("a.csv", y=y, **models), "mae", prediction="LSTM,TCN,GRU")
    assert [found["models"][name]["metrics"]["mae"] for name in ("LSTM", "TCN")] == pytest.approx([0.5, 2])
    files = [write(f"{name}.csv", y=y, prediction=values) for name, values in models.items()]
    alone = seqarena.score(files[0], "mae", against=files[1])["comparison"]["mae"]
    first = found["pairs"][0]
    assert (first["model"], first["rival"], first["difference"]) == ("LSTM", "TCN", pytest.approx(-1.5))
    assert first["p_value"] == pytest.approx(3 * alone["p_value"])
    assert "Holm" in cli("score", "a.csv", "--metric", "mae", "--prediction", "LSTM,TCN,GRU").stdout


def test_columns_of_labels_or_probabilities_are_models_unless_they_are_the_classes():
    labels, scores = alarms(60)
    write("a.csv", label=labels, A=labels, B=1 - labels, C=expit(scores), D=expit(-scores / 2))
    by_labels = seqarena.score("a.csv", "accuracy", prediction="A,B")["models"]
    assert [own["metrics"]["accuracy"] for own in by_labels.values()] == [1, 0]
    by_scores = seqarena.score("a.csv", "auroc", prediction="C,D")["models"]
    assert sum(own["metrics"]["auroc"] for own in by_scores.values()) == pytest.approx(1)
    write("b.csv", label=["cat", "dog"], cat=[2.5, 0.5], dog=[1.5, 3.5])
    assert "models" not in seqarena.score("b.csv", "accuracy", prediction="cat,dog")


def test_models_are_matched_to_targets_in_another_file():
    write("gold.csv", id=[1, 2, 3], y=[10, 20, 30])
    write("a.csv", id=[3, 1, 2], A=[30, 10, 20], B=[31, 11, 21])
    found = seqarena.score("a.csv", "mae", targets="gold.csv", prediction="A,B")["models"]
    assert [own["metrics"]["mae"] for own in found.values()] == [0, 1]


def test_the_rows_of_one_series_are_not_taken_as_independent():
    errors = np.repeat(noise(12), 50)
    columns = {"y": np.zeros(600), "A": errors, "B": np.repeat(noise(12, seed=1), 50)}
    by_row = seqarena.score(write("a.csv", **columns), "mae", prediction="A,B")
    by_series = seqarena.score(write("b.csv", unique_id=np.arange(600) // 50, **columns), "mae", prediction="A,B")
    assert np.ptp(by_series["intervals"]["mae"]) > 5 * np.ptp(by_row["intervals"]["mae"])
    assert by_series["pairs"][0]["p_value"] > 0.05


def test_groups_that_differ_in_case_may_be_one():
    write("a.csv", region=["North", "NORTH", "North", "South"], y=[0] * 4, prediction=[1, 2, 3, 4])
    groups = seqarena.score("a.csv", "mae", by="region", spellings="same")["groups"]
    assert {name: own["metrics"]["mae"] for name, own in groups.items()} == {"region=North": 2, "region=South": 4}
