import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from support import make_task

from seqarena import InputError
from seqarena.core.batch import Batch, Scored
from seqarena.core.task import BatchRequest
from seqarena.metrics.accumulator import MetricAccumulator
from seqarena.metrics.classification import FULLY_CORRECT, SYMBOL_ACCURACY
from seqarena.papers.neural_gpu.tasks.algorithms import ADD

TASKS = ["binary-add", "binary-mul", "bit-copy", "bit-reverse", "bit-duplicate", "bit-sort"]
SPELLING = "_0123456789+*"


def spelt(batches):
    for batch in batches:
        for inputs, targets in zip(batch.inputs, batch.targets.reshape(batch.inputs.shape), strict=True):
            yield "".join(SPELLING[i] for i in inputs), "".join(SPELLING[i] for i in targets)


def examples(task, name):
    return list(spelt(task.eval_batches(name, 16, None)))


def solve(name, text, base):
    if name.startswith("binary"):
        a, b = (int(part[::-1], base) for part in text.replace("*", "+").split("+"))
        return np.base_repr(a + b if name == "binary-add" else a * b, base)[::-1].ljust(len(text), "_")
    digits = text.rstrip("_")
    answers = {"copy": digits, "reverse": digits[::-1], "duplicate": digits * 2, "sort": "".join(sorted(digits))}
    return answers[name.removeprefix("bit-")].ljust(len(text), "_")


@pytest.mark.parametrize(
    ("a", "b", "answer"), [("1010", "0111", "11001____"), ("1111", "1000", "00001____"), ("00", "00", "0____")]
)
def test_the_papers_encoding(a, b, answer):
    inputs, targets = ADD.encode(tuple(np.array(list(map(int, each))) for each in (a, b)), 2, len(a))
    assert next(spelt([Batch(inputs[None], targets)])) == (f"{a}+{b}", answer)


@pytest.mark.parametrize("base", [2, 4, 10])
@pytest.mark.parametrize("name", TASKS)
def test_every_set_and_training_batch_has_exact_targets(name, base):
    task = make_task(
        name, base=base, length=9, test_lengths=[2, 3, 10, 75], select_length=30, eval_size=24, patterned=0.5
    )
    pairs = [pair for each in ("valid", *task.eval_sets("test", None)) for pair in examples(task, each)]
    pairs += [
        pair for step in range(9) for pair in spelt(task.train_batches(BatchRequest(0, step, 4, step % 2 or None)))
    ]
    assert [pair for pair in pairs if pair[1] != solve(name, pair[0], base)] == []


def test_two_thousand_bits_are_4001_symbols_and_fewer_examples():
    task = make_task("binary-mul")
    pairs = examples(task, "test/bits=2000")
    assert (len(pairs), len(pairs[0][0]), task.size("test/bits=2000/all-ones")) == (32, 4001, 4)
    assert pairs[0][1] == solve("binary-mul", pairs[0][0], 2)


def test_the_hard_sets_are_what_they_are_called():
    task = make_task("binary-add")
    found = {kind: examples(task, f"test/bits=100/{kind}") for kind in ADD.hard_sets}
    assert {target.rstrip("_") for _, target in found["long-carry"]} == {"0" * 100 + "1"}
    assert all(text[8:100] == text[109:] == "0" * 92 for text, _ in found["zero-padded"])
    assert found["all-ones"][0][0] == "1" * 100 + "+" + "1" * 100
    assert all(text[:100] == text[101:] for text, _ in found["symmetric"])


@pytest.mark.parametrize("stage", [None, 0, 50])
def test_training_stays_inside_its_range_and_covers_it(stage):
    task = make_task("binary-add")
    lengths = [b.inputs.shape[1] for step in range(600) for b in task.train_batches(BatchRequest(0, step, 1, stage))]
    assert (min(lengths), max(lengths)) == (3, 41)
    assert (np.median(lengths) <= 5) == (stage == 0)


def test_selection_never_sees_a_test_example():
    task = make_task("bit-copy", length=8, test_lengths=[8], eval_size=64, patterned=0.5)
    tested = {pair for name in task.eval_sets("test", None) for pair in examples(task, name)}
    assert len(examples(task, "valid")) == 128
    assert tested.isdisjoint(examples(task, "valid"))
    with pytest.raises(InputError, match="leaves none to select on"):
        make_task("bit-copy", length=2).provenance("valid")


@pytest.mark.parametrize("answer", [[2, 2, 0, 0], [2, 0, 0, 0], [2, 1, 1, 0], [2, 1, 0, 2]])
def test_one_wrong_missing_or_extra_symbol_scores_nothing(answer):
    right, tally = [2, 1, 0, 0], MetricAccumulator([FULLY_CORRECT, SYMBOL_ACCURACY])
    batch = Batch(np.zeros((2, 4)), np.array(right * 2), np.ones((2, 4), dtype=bool))
    tally.add(Scored(batch, np.zeros(8), np.array(right + answer)))
    assert tally.values() == {"fully_correct_output_rate": 0.5, "symbol_accuracy": 7 / 8}


@given(st.integers(1, 500), st.floats(0, 1))
def test_the_interval_is_wilsons(count, share):
    hits = round(count * share)
    expected = binomtest(hits, count).proportion_ci(method="wilson")
    assert FULLY_CORRECT.interval(np.array([hits, count])) == pytest.approx(tuple(expected))


def test_easing_in_thins_the_first_operand_of_training_examples_only():
    eased, plain = (make_task("binary-add", ease_in=steps, select_length=30) for steps in (10, 0))

    def ones(step):
        rows = list(spelt(eased.train_batches(BatchRequest(0, step, 200, None))))
        assert all(target == solve("binary-add", text, 2) for text, target in rows)
        first = "".join(text.partition("+")[0] for text, _ in rows)
        return first.count("1") / len(first)

    assert [ones(step) for step in (0, 10, 15, 20)] == pytest.approx([0, 0, 0.25, 0.5], abs=0.03)
    assert [examples(eased, name) for name in ("valid", "test")] == [
        examples(plain, name) for name in ("valid", "test")
    ]
