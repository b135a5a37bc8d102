"""Every metric, kind of prediction, format and join, against scikit-learn, SciPy or arithmetic."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as oracle

from seqarena import score
from seqarena.metrics.catalog import METRICS

RNG = np.random.default_rng(0)
TRUE = RNG.integers(7, size=60)
LOGITS = RNG.normal(size=(60, 7)) + 1.5 * np.eye(7)[TRUE]
PROBABILITIES, SAID = special.softmax(LOGITS, axis=1), LOGITS.argmax(axis=1)
X = RNG.normal(size=60).round(1)  # with ties
Y = (X + RNG.normal(size=60)).round(1)
LN2 = math.log(2)

OF_VALUES = {
    "mse": oracle.mean_squared_error(X, Y),
    "rmse": math.sqrt(oracle.mean_squared_error(X, Y)),
    "mae": oracle.mean_absolute_error(X, Y),
    "pearson": stats.pearsonr(X, Y)[0],
    "spearman": stats.spearmanr(X, Y)[0],
}
OF_LABELS = {
    "accuracy": oracle.accuracy_score(TRUE, SAID),
    "top1_accuracy": oracle.accuracy_score(TRUE, SAID),
    "macro_f1": oracle.f1_score(TRUE, SAID, average="macro"),
    "matthews": oracle.matthews_corrcoef(TRUE, SAID),
}
OF_SCORES = OF_LABELS | {
    "top5_accuracy": oracle.top_k_accuracy_score(TRUE, LOGITS, k=5),
    "nll": oracle.log_loss(TRUE, PROBABILITIES),
    "perplexity": math.exp(oracle.log_loss(TRUE, PROBABILITIES)),
}
OF_TEXT = {"perplexity": 4, "perplexity_per_word": 8, "bits_per_character": 1.2, "bits_per_byte": 1}
OF_OUTPUTS = {"fully_correct_output_rate": 1 / 4, "symbol_accuracy": 14 / 17}
FORMATS = ["csv", "tsv", "json", "jsonl", "npz", "parquet"]


def gives(file, expected, **options):
    document = score(file, list(expected), **options)
    assert document["metrics"] == pytest.approx(expected, rel=1e-9)
    return document


def test_no_metric_goes_unchecked():
    assert {*OF_VALUES, *OF_SCORES, *OF_TEXT, *OF_OUTPUTS, "f1"} == set(METRICS) - {
        "auroc", "average_precision", "r2", "smape", "mase",  # in test_forecasts_and_ranks.py
    }  # fmt: skip


@pytest.mark.parametrize("form", FORMATS)
def test_values_labels_and_logits_in_every_format(write, form):
    assert gives(write(f"a.{form}", y_pred=Y, y_true=X), OF_VALUES)["count"] == 60
    gives(write(f"b.{form}", prediction=SAID, label=TRUE), OF_LABELS)
    gives(write(f"c.{form}", logits=LOGITS, target=TRUE), OF_SCORES)


@pytest.mark.parametrize(
    ("kind", "values"),
    [("logits", LOGITS), ("probabilities", PROBABILITIES), ("log-probabilities", np.log(PROBABILITIES))],
)
def test_scores_of_classes(write, kind, values):
    gives(write("a.jsonl", prediction=values, target=TRUE), OF_SCORES, kind=kind)
    gives(write("b.jsonl", prediction=values, target=np.eye(7, dtype=int)[TRUE]), OF_SCORES, kind=kind)
    columns = {f"score_{place}": values[:, place] for place in reversed(range(7))}
    gives(write("c.csv", **columns, target=TRUE), OF_SCORES, kind=kind)


def test_one_score_for_two_labels(write):
    true, chance = (X > 0).astype(int), special.expit(Y + 0.05)
    expected = {"f1": oracle.f1_score(true, chance > 0.5), "nll": oracle.log_loss(true, chance)}
    gives(write("a.csv", probability=chance, target=true), expected)
    gives(write("b.csv", logit=Y + 0.05, target=true > 0), expected)
    gives(write("c.csv", probability=chance, target=np.where(true, "ham", "spam")), expected, positive="ham")


def test_f1_of_one_label_against_the_rest(write):
    gives(write("a.csv", prediction=SAID, target=TRUE), {"f1": oracle.f1_score(TRUE == 3, SAID == 3)}, positive=3)


def test_columns_of_classes_go_by_their_names_or_else_by_their_order_in_the_file(write):
    expected, columns = {"accuracy": 1, "nll": -math.log(0.9 * 0.8) / 2}, {"p_yes": [0.9, 0.2], "p_no": [0.1, 0.8]}
    gives(write("a.csv", **columns, target=["yes", "no"]), expected)
    gives(write("b.csv", **columns, target=[1, 0]), expected, classes="1,0")
    gives(write("c.csv", c1=[0.9, 0.2], c0=[0.1, 0.8], target=[1, 0]), expected, prediction="c1,c0")


def test_a_ranked_list_of_labels(write):
    file = write("a.jsonl", prediction=np.argsort(-LOGITS), target=TRUE)
    gives(file, {name: OF_SCORES[name] for name in ("accuracy", "top5_accuracy")}, kind="labels")


@pytest.mark.parametrize(
    ("name", "convert"), [("logprobs", np.log), ("probs", np.array), ("loss", lambda p: -np.log(p))]
)
def test_perplexity_is_over_tokens_and_not_a_mean_over_texts(write, name, convert):
    file = write("a.jsonl", **{name: [convert([1 / 2]), convert([1 / 8] * 3)]})
    assert gives(file, {"perplexity": 2**2.5})["count"] == 4


def test_a_sum_for_each_text_is_spread_over_its_tokens(write):
    assert gives(write("a.csv", logprob=[-LN2, -9 * LN2], n_tokens=[1, 3]), {"perplexity": 2**2.5})["count"] == 4


def test_six_bits_over_three_tokens_two_words_five_characters_and_six_bytes(write):
    gives(write("a.jsonl", logprobs=[[-2 * LN2] * 3], text=["né la"]), OF_TEXT)
    gives(write("b.jsonl", logprobs=[[-2 * LN2] * 3], words=[2], n_chars=[5], num_bytes=[6]), OF_TEXT)


def test_uniform_over_27_symbols(write):
    file = write("a.npz", logits=np.zeros((2, 5, 27)), target=np.arange(10).reshape(2, 5))
    assert gives(file, {"perplexity": 27, "bits_per_character": math.log2(27)})["count"] == 10


def test_padding_past_target_length_is_not_scored(write):
    file = write("a.npz", prediction=[[1, 2, 9], [3, 4, 9]], target=[[1, 2, 0], [3, 4, 5]], target_length=[2, 3])
    assert gives(file, {"accuracy": 4 / 5})["count"] == 5


def test_the_loss_of_a_frame_is_summed_over_its_keys(write):
    file = write("a.npz", probabilities=np.full((2, 3, 88), 0.5), target=RNG.integers(2, size=(2, 3, 88)))
    assert gives(file, {"nll": 88 * LN2})["count"] == 6


@pytest.mark.parametrize("spell", [str, lambda bits: list(map(int, bits))])
def test_a_wrong_missing_or_extra_bit_fails_an_output(write, spell):
    said = ["0011", "0010", "001", "00110"]
    gives(write("a.jsonl", prediction=map(spell, said), target=[spell("0011")] * 4), OF_OUTPUTS)


def test_labels_stay_as_typed(write):
    file = write("a.csv", 'prediction,target\n007,7\n1.0,1\nTRUE,true\nNone,None\n"2,000",2\n')
    gives(file, {"accuracy": 3 / 5})


def test_vectors_and_extreme_scales(write):
    file = write("a.npz", prediction=Y.reshape(20, 3), target=X.reshape(20, 3))
    gives(file, {name: OF_VALUES[name] for name in ("mse", "mae")})
    gives(write("b.npz", prediction=Y * 1e200, target=X * 1e-200), {"pearson": OF_VALUES["pearson"]})


@pytest.mark.parametrize("form", FORMATS)
def test_targets_are_joined_by_id(write, form):
    order = np.random.default_rng(1).permutation(60)
    targets = write(f"t.{form}", id=order, answer=TRUE[order])
    gives(write("p.csv", id=range(60), logits=LOGITS), OF_SCORES, targets=targets)


def test_rows_of_unequal_length_are_joined_by_id(write):
    targets = write("t.jsonl", key=["b", "a"], target=[[3], [1, 2, 2]])
    gives(
        write("p.jsonl", key=["a", "b"], guess=[[1, 2, 0], [3]]),
        {"accuracy": 0.75},
        targets=targets,
        id="key",
        prediction="guess",
    )


def test_bare_arrays_are_matched_by_order_with_a_warning(here, capsys):
    np.save("p.npy", Y)
    np.savetxt("t.txt", X)
    gives("p.npy", OF_VALUES, targets="t.txt")
    assert "matched by their order" in capsys.readouterr().err


@pytest.mark.slow
def test_the_command_imports_no_torch(write):
    file = write("a.csv", prediction=[0, 0, 0, 0], target=[0, 0, 0, 1])
    program = f"""
import sys, seqarena
from seqarena.cli.main import app
seqarena.export("adding", "a.npz", limit=5)
seqarena.score("a.npz", task="adding", prediction="target", limit=5)
app(["score", "{file}", "--metric", "accuracy", "--json"], standalone_mode=False)
assert "torch" not in sys.modules
"""
    document = json.loads(subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True).stdout)
    assert (document["count"], document["metrics"]) == (4, {"accuracy": 0.75})
