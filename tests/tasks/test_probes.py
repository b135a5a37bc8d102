"""Each generator against a solver that reads only the inputs, and each baseline against a simulation."""

import itertools
import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from support import CPU, make_model, make_task

import seqarena
from seqarena.core.model import ModelInput
from seqarena.core.overrides import merge
from seqarena.core.task import BatchRequest
from seqarena.presets.library import PRESETS, preset_layers, suites
from seqarena.tasks.probes.base import Probe
from seqarena.tasks.probes.draws import Draws

RECALL = [*suites()["recall"].tasks, *suites()["mad"].tasks]
PROBES = [*RECALL, *suites()["state-tracking"].tasks]


# A solver gives {position: answer} for one row.
def mqar(row, vocabulary=256):
    pairs = next(n for n in itertools.count() if not (0 < row[2 * n] < vocabulary // 2 <= row[2 * n + 1]))
    return answers_to(row, pairs)


def answers_to(row, pairs):
    values = dict(zip(row[: 2 * pairs : 2], row[1 : 2 * pairs : 2], strict=True))
    assert len(values) == len(set(values.values())) == pairs
    assert not set(values.values()) & set(row[2 * pairs :])
    return {at: values[token] for at, token in enumerate(row) if at >= 2 * pairs and token in values}


def selective_copy(row):
    return dict(enumerate((token for token in row if 0 < token < 15), row.index(15)))


def mad_selective_copy(row):
    return dict(enumerate((token for token in row if token < 14), row.index(15) + 1))


def induction(row):
    assert (row.count(0), row[-1]) == (2, 0)
    return {len(row) - 1: row[row.index(0) + 1]}


def mad_recall(row):
    known, due = {}, {}
    for at in range(0, len(row), 2):
        if row[at] in known:
            due[at] = known[row[at]]
        elif row[at] < 8:
            known[row[at]] = row[at + 1]
    assert len(row) - 2 in due
    return due


def mad_fuzzy_recall(row):
    kinds = itertools.groupby(enumerate(row), lambda item: "key" if item[1] < 7 else "value" if item[1] < 15 else "")
    motifs = [list(items) for kind, items in kinds if kind]
    known, due = {}, {}
    for key, value in zip(motifs[::2], motifs[1::2], strict=True):
        spelt = tuple(token for _, token in key)
        assert len(set(spelt)) == len(spelt) == 3
        due |= dict(enumerate(known.get(spelt, ()), key[-1][0]))
        known.setdefault(spelt, [token for _, token in value])
    assert len(row) - 2 in due
    return due


def arithmetic(row):
    text = "".join("01234+-*()="[token] for token in row)
    return {text.index("="): eval(text.removesuffix("=")) % 5}


def word_problem(size, even=False):
    """With permutation matrices."""
    matrices = [np.eye(size)[list(order)] for order in itertools.permutations(range(size))]
    matrices = [each for each in matrices if not even or np.linalg.det(each) > 0]
    numbers = {each.tobytes(): number for number, each in enumerate(matrices)}

    def solve(row):
        assert row[0] == len(matrices)
        products = itertools.accumulate((matrices[token] for token in row[1:]), np.matmul)
        return {at: numbers[product.tobytes()] for at, product in enumerate(products, 1)}

    return solve


CASES = {
    "mqar": ({"vocabulary": 256}, mqar),
    "mqar random": ({"vocabulary": 32, "pairs": 4, "filler": "random"}, lambda row: answers_to(row, 4)),
    "selective-copy": ({"tokens": 5}, selective_copy),
    "induction": ({}, induction),
    "parity": ({}, lambda row: {len(row) - 1: row.count(1) % 2}),
    "modular-arithmetic": ({}, arithmetic),
    "modular-arithmetic brackets": ({"brackets": True}, arithmetic),
    "word-problem": ({}, word_problem(3)),
    "word-problem A5": ({"group": "A5"}, word_problem(5, even=True)),
    "word-problem swaps": ({"group": "S5", "elements": "swaps"}, word_problem(5)),
    "mad-recall": ({}, mad_recall),
    "mad-noisy-recall": ({}, mad_recall),
    "mad-fuzzy-recall": ({}, mad_fuzzy_recall),
    "mad-selective-copy": ({"tokens": 5}, mad_selective_copy),
    "mad-compression": ({}, lambda row: dict(enumerate(row[: row.index(15)]))),
}


def rows(name, set_name="test", count=40, **fields):
    """Each as its tokens and {position: target}."""
    batch = make_task(name.split()[0], **fields).batch(set_name, np.arange(count))
    targets = iter(batch.targets.tolist())
    lengths = [None] * count if batch.lengths is None else batch.lengths
    return [
        (row[:length], {at: next(targets) for at in np.flatnonzero(scored).tolist()})
        for row, scored, length in zip(batch.inputs.tolist(), batch.scored, lengths, strict=True)
    ]


def baseline(name, count, **fields):
    task = make_task(name, **fields)
    batch = task.batch("test", np.arange(count))
    return np.mean(task.baseline_scores(batch).answers == batch.targets), batch


@pytest.mark.parametrize("set_name", ["valid", "test", "test/length=70"])
@pytest.mark.parametrize("case", CASES)
def test_a_solver_finds_every_target_and_no_other(case, set_name):
    fields, solve = CASES[case]
    for row, targets in rows(case, set_name, length=24, test_lengths=[70], **fields):
        assert targets == solve(row)
        assert len(row) - (70 if "=" in set_name else 24) == ("brackets" in case or "word" in case)


def test_memorisation_has_one_injective_map_and_training_shows_all_of_it():
    def facts(split, count):
        found = rows("mad-memorisation", split, count, length=32, vocabulary=8192, train_size=256)
        assert all(row[1::2] == [8191] * 16 and list(due) == list(range(1, 32, 2)) for row, due in found)
        return {(row[at - 1], value) for row, due in found for at, value in due.items()}

    taught = facts("train", 256)
    assert sorted(key for key, _ in taught) == list(range(4095))
    assert len({value for _, value in taught if 4095 <= value < 8191}) == 4095
    assert facts("test", 100) <= taught


def test_dense_targets_are_the_partial_results_and_only_in_training():
    for row, due in rows("parity", "train", length=9, shortest=2, dense_targets=True):
        assert list(due.values()) == [sum(row[: end + 1]) % 2 for end in range(len(row))]
    for row, due in rows("modular-arithmetic", "train", length=12, dense_targets=True):
        assert all(arithmetic([*row[: at + 1], 10]) == {at + 1: due[at]} for at in range(0, 11, 2))
    for row, due in rows("modular-arithmetic", "train", length=15, dense_targets=True, brackets=True):
        opened = []
        for at, token in enumerate(row):
            opened += [at] * (token == 8)
            if token == 9:
                assert [due[at]] == list(arithmetic([*row[opened.pop() : at + 1], 10]).values())
    for name in ("mad-recall", "mad-noisy-recall", "mad-fuzzy-recall"):
        assert all(list(due.values()) == row[1:] for row, due in rows(name, "train", length=24))
    assert all(len(due) == 1 for _, due in rows("parity", "valid", length=9, dense_targets=True))


def test_a_range_of_training_lengths_gives_a_range_to_test_on():
    fields = {"shortest": 3, "length": 6, "test_lengths": [9]}
    assert make_task("parity", **fields).eval_sets("test", None) == ["test", "test/length=9", "test/lengths=6-9"]
    for name, lengths in (("train", {3, 4, 5, 6}), ("test", {6}), ("test/lengths=6-9", {6, 7, 8, 9})):
        found = rows("parity", name, **fields)
        assert {len(row) for row, _ in found} == lengths
        assert all(due == {len(row) - 1: sum(row) % 2} for row, due in found)


@pytest.mark.parametrize(
    ("name", "fields", "count", "expected"),
    [
        ("mqar", {"length": 32}, 50, 1 / 8),
        ("selective-copy", {"length": 40}, 300, 1 / 14),
        ("induction", {"length": 8}, 2000, 1 / 15),
        ("parity", {"length": 9}, 2000, 1 / 2),
        ("modular-arithmetic", {"length": 40}, 2000, 1 / 5),
        ("modular-arithmetic", {"length": 60, "brackets": True}, 1500, 0.31),
        ("word-problem", {"length": 8}, 600, 1 / 8 + 7 / 8 / 6),
        ("mad-recall", {"length": 32}, 1000, 1 / 8),
        ("mad-noisy-recall", {"length": 32}, 1000, 1 / 8),
        ("mad-fuzzy-recall", {"length": 16}, 1500, 1 / 8),
        ("mad-selective-copy", {"length": 40}, 300, 1 / 14),
        ("mad-compression", {"length": 32}, 200, 1 / 15),
        ("mad-memorisation", {"length": 32}, 1000, 1 / 127),
    ],
)
def test_the_baseline_scores_what_it_says_and_no_constant_beats_it(name, fields, count, expected):
    score, batch = baseline(name, count, **fields)
    draws = count if "recall" in name else len(batch.targets)  # there, the targets of one row repeat
    margin = 3.5 * (expected * (1 - expected) / draws) ** 0.5
    assert score == pytest.approx(expected, abs=margin)
    assert np.bincount(batch.targets).max() / len(batch.targets) < expected + margin


@pytest.mark.parametrize("set_name", ["valid", "test", "test/length=20"])
def test_either_constant_scores_exactly_half_on_parity(set_name):
    assert make_task("parity", test_lengths=[20]).batch(set_name, np.arange(50)).targets.mean() == 0.5


def test_the_order_of_the_queries_says_nothing_and_their_gaps_follow_the_power_law():
    found = rows("mqar", count=3000, length=64, pairs=4)
    in_listed_order = np.mean([np.equal(list(due.values()), row[1:8:2]) for row, due in found])
    assert in_listed_order == pytest.approx(0.25, abs=0.015)  # the reference generator gives 0.29
    weights, generator = np.arange(1, 29) ** -0.99, np.random.default_rng(0)
    drawn = [generator.choice(28, 4, replace=False, p=weights / weights.sum()) for _ in found]
    ours = Counter((at - 8) // 2 for _, due in found for at in due)
    assert [ours[slot] for slot in range(28)] == pytest.approx(np.bincount(np.ravel(drawn)), abs=130)


def test_the_last_token_to_copy_need_not_touch_the_marker():
    touching = [row[row.index(15) - 1] != 14 for row, _ in rows("mad-selective-copy", count=400, length=41, tokens=8)]
    assert np.mean(touching) == pytest.approx(8 / 32, abs=0.07)


def test_the_share_of_noise_is_as_asked():
    pairs = [row[:-2:2] for row, _ in rows("mad-noisy-recall", count=100, length=128, noise=0.6)]
    assert np.mean(np.array(pairs) >= 16) == pytest.approx(0.6 * 62 / 63, abs=0.02)


@pytest.mark.parametrize("name", PROBES)
def test_examples_depend_on_the_seed_and_step_alone(name):
    task = make_task(name, length=40)
    first = task.train_batches(BatchRequest(1, 2, 3))[0].inputs
    np.random.seed(5)
    assert np.array_equal(make_task(name, length=40).train_batches(BatchRequest(1, 2, 3))[0].inputs, first)
    others = [task.train_batches(BatchRequest(*request, 3))[0] for request in ((1, 3), (2, 2))]
    others += [task.batch(split, np.arange(3)) for split in ("valid", "test")]
    assert len({each.tobytes() for each in (first, *(batch.inputs for batch in others))}) == 5


@pytest.mark.parametrize("preset", PRESETS)
def test_recall_tasks_give_every_layer_the_short_convolution(preset):
    for name in PROBES:
        taps = merge(preset_layers(name, preset, "stack")[1]).get("model.short_conv", 0)
        assert taps == 4 * (name in RECALL)


def test_compression_reads_nothing_but_the_last_output():
    task = make_task("mad-compression", length=6)
    batch, model = task.batch("test", np.arange(2)), make_model("identity", task.signature)
    first, second = model(ModelInput.of(batch, CPU)).hidden.view(2, 5, -1)
    assert not np.array_equal(*batch.inputs)
    assert torch.allclose(first, second)  # a layer that mixes nothing sees the marker alone
    assert not torch.allclose(first[0], first[1])
    first, second = make_model("gru", task.signature)(ModelInput.of(batch, CPU)).hidden.view(2, 5, -1)
    assert not torch.allclose(first, second)


def test_a_model_that_looks_ahead_is_refused_where_the_answer_comes_next(here):
    with pytest.raises(seqarena.InputError, match="sees the future"):
        seqarena.run("mad-recall", "bert", preset="quick")


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("mqar", {"vocabulary": 64}, r"task.test_lengths cannot hold 128: its 32 keys need task.vocabulary=66"),
        ("mqar", {"pairs": 9}, "task.length cannot be 32: .* at least 36"),
        ("selective-copy", {"length": 16}, "twice task.tokens"),
        ("mad-recall", {"length": 31}, "even"),
        ("mad-noisy-recall", {"vocabulary": 16}, "at least 20"),
        ("mad-memorisation", {"train_size": 7}, "at least 8, or training would miss"),
        ("word-problem", {"group": "A5", "elements": "swaps"}, "A5 holds no swaps"),
        ("parity", {"shortest": 99}, "task.shortest would have no effect"),
        ("parity", {"test_lengths": [0]}, "each from 1 to"),
    ],
)
def test_impossible_settings_name_their_fix(name, fields, message):
    with pytest.raises(seqarena.InputError, match=message):
        seqarena.batches(name, preset="quick", set={"task": fields})


@pytest.mark.parametrize(
    ("name", "text", "inputs", "expected"),
    [
        ("parity", "1 0 1 1", [1, 0, 1, 1], "1"),
        ("modular-arithmetic", "2 + 3×4", [2, 5, 3, 7, 4, 10], None),
        ("word-problem", "3 3", [6, 3, 3], "4"),  # a rotation, twice, is its inverse
        ("selective-copy", "0 7 0 3", [0, 7, 0, 3, 15, 15], "7 3"),
        ("mad-selective-copy", "14 0 3", [14, 0, 3, 15, 14, 14], "0 3"),
        ("mad-compression", "4,5", [4, 5, 15], "4 5"),
    ],
)
def test_typed_input_is_laid_out_as_in_training(name, text, inputs, expected):
    prompt = make_task(name).prompt(text)
    assert (prompt.inputs.tolist(), prompt.expected) == (inputs, expected)
    for wrong in ("", "x", "99", "-"[: name != "modular-arithmetic"]):
        with pytest.raises(seqarena.InputError):
            make_task(name).prompt(wrong)


def test_batches_are_those_of_a_run_with_ignored_targets_filled_in():
    fields = {"task.length": 16, "task.eval_size": 5, "task.vocabulary": 256}
    given = seqarena.batches("mqar", preset="quick", batch_size=3, steps=2, seed=4, set=fields)
    assert (given.input_size, given.target_size, given.max_length) == (256, 256, 128)
    task = make_task("mqar", length=16, vocabulary=256)
    for _ in range(2):
        (_, (inputs, targets)) = given
        assert np.array_equal(inputs, task.train_batches(BatchRequest(4, 1, 3))[0].inputs)
    for row, due in zip(inputs.tolist(), targets.tolist(), strict=True):
        assert {at: token for at, token in enumerate(due) if token != -100} == mqar(row)
    long = seqarena.batches("mqar", "test/length=64", preset="quick", batch_size=8, set=fields)
    assert [inputs.shape for inputs, _ in long] == [(2, 64), (2, 64), (1, 64)]
    assert next(iter(seqarena.batches("adding", preset="quick")))[1].shape == (32, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": "jsb"}, "Use seqarena.export"),
        ({"task": "parity", "split": "test/length=7"}, "task.test_lengths adds"),
        ({"task": "parity", "split": "test", "seed": 1}, "no effect"),
        ({"task": "parity", "set": {"train.lr": 1}}, "no effect"),
    ],
)
def test_batches_refuses_what_it_cannot_give(arguments, message):
    with pytest.raises(seqarena.InputError, match=message):
        seqarena.batches(**arguments)


@pytest.mark.slow
def test_batches_need_no_torch():
    script = "import seqarena, sys; next(iter(seqarena.batches('parity'))); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["mqar", "word-problem"])
def test_a_solver_s_answers_to_an_export_score_perfectly(name, here):
    fields = {f"task.{key}": value for key, value in CASES[name][0].items()}
    given = {"preset": "quick", "set": fields | {"task.eval_size": 6, "task.test_lengths": [40]}}
    seqarena.export(name, "examples.jsonl", **given)
    examples = [json.loads(line) for line in (here / "examples.jsonl").read_text().splitlines()]
    answers = [{"id": each["id"], "prediction": list(CASES[name][1](each["input"]).values())} for each in examples]
    (here / "answers.jsonl").write_text("\n".join(map(json.dumps, answers)))
    results = seqarena.score("answers.jsonl", task=name, **given)["results"]
    assert {name: result["metrics"]["accuracy"] for name, result in results.items()} == {"test": 1, "test/length=40": 1}


@pytest.mark.parametrize(("length", "vocabulary"), [(4, 4), (6, 5), (32, 16), (200, 2000)])
def test_recall_made_from_arrays_is_recall_made_row_by_row(length, vocabulary):
    for dense in (False, True):
        task = make_task("mad-recall", length=length, vocabulary=vocabulary, dense_targets=dense, test_lengths=[8])
        for split in ("train", "valid", "test/length=8"):
            indices = np.random.default_rng(0).integers(2**62 if dense else 99, size=50)
            ours, plain = task.batch(split, indices), Probe.batch(task, split, indices)
            np.testing.assert_equal(vars(ours), vars(plain))


def test_an_examples_generator_is_that_of_its_split_and_index():
    indices = [0, 1, 2**32 - 1, 2**32, 2**61 + 5]
    found = make_task("parity").generators("valid", np.array(indices))
    assert [each.random() for each in found] == [np.random.default_rng([1, index]).random() for index in indices]


def test_a_word_that_numpy_rejects_is_noticed():
    for limit, is_rare in [(1000, True), (2**30 + 1, False)]:
        draws, wanted = Draws([np.random.default_rng(0)], 40), np.random.default_rng(0).integers(limit, size=40)
        assert (draws.below(limit, np.arange(40)) == wanted).all() == is_rare != draws.may_differ
