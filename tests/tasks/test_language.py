import math

import numpy as np
import official_files
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Lookup, make_model, make_task, score

from seqarena.core.batch import Batch, Scored
from seqarena.core.task import BatchRequest
from seqarena.metrics import language
from seqarena.metrics.accumulator import MetricAccumulator
from seqarena.tasks.text.windows import Lanes, Windows


def measure(metrics, *batches):
    """Each batch is the probabilities given to its targets, and their facts."""
    tally = MetricAccumulator(metrics)
    for chances, facts in batches:
        tally.add(Scored(Batch(np.zeros((1, 1)), np.zeros(len(chances)), facts=facts), -np.log(chances)))
    return tally.values()


def unigram(task):
    counts = task.lexicon.vocabulary.counts
    return Lookup([counts / counts.sum()])


@pytest.mark.parametrize("cut", [1, 2, 3])
def test_perplexity_is_not_averaged_over_batches(cut):
    chances = [1 / 2, 1 / 8, 1 / 8, 1 / 8]
    values = measure([language.PERPLEXITY], (chances[:cut], {}), (chances[cut:], {}))
    assert values["perplexity"] == pytest.approx(5.657, abs=5e-4)


def test_tokens_words_characters_and_bytes_are_kept_apart():
    facts = {"words": [1, 0, 1], "characters": [2, 2, 2], "bytes": [2, 8, 2]}
    metrics = [language.PERPLEXITY, language.PERPLEXITY_PER_WORD, language.BITS_PER_CHARACTER, language.BITS_PER_BYTE]
    assert list(measure(metrics, ([1 / 4] * 3, facts)).values()) == pytest.approx([4, 8, 1, 0.5])


def test_uniform_over_27_symbols(tiny_data):
    metrics = score(make_task("text8", tiny_data), Lookup([[1 / 27] * 27])).metrics
    assert (metrics["perplexity"], metrics["bits_per_character"]) == pytest.approx((27, 4.755), abs=5e-4)


@given(st.integers(1, 200), st.integers(1, 30), st.integers(1, 30), st.integers(1, 12))
def test_every_target_is_scored_once(targets, window, stride, lanes):
    windows, carried = Windows(targets, window, min(stride, window)), Lanes(targets, lanes, stride)
    cut = windows.cut(np.arange(len(windows)))
    assert cut.places[cut.scored].tolist() == list(range(targets))
    assert not cut.scored[1:, : window - windows.stride].any()  # the overlap is context
    cuts = [carried.cut(index) for index in range(len(carried))]
    by_lane = [np.concatenate([c.places[row][c.scored[row]] for c in cuts]) for row in range(len(cuts[0].places))]
    assert np.concatenate(by_lane).tolist() == list(range(targets))


@pytest.mark.parametrize(
    ("stateful", "fields", "batch_size"),
    [(False, {"window": 4, "stride": 2}, 3), (False, {"window": 1}, 64), (False, {"window": 9999}, 1),
     (True, {"window": 7, "lanes": 3}, 2), (True, {"lanes": 4000}, 2), (True, {"history": "windows"}, 2)],
)  # fmt: skip
def test_a_bigram_model_scores_the_same_under_every_policy(tiny_data, stateful, fields, batch_size):
    task = make_task("ptb-word", tiny_data, stateful, **fields)
    text, index = official_files.default_lines()["test"], task.lexicon.vocabulary.tokens.index
    ids = [index(word) for word in ["<eos>", *" ".join(f"{line} <eos>" for line in text).split()]]
    table = np.random.default_rng(0).dirichlet(np.ones(task.lexicon.size), task.lexicon.size)
    total, result = -np.log(table[ids[:-1], ids[1:]]).sum(), score(task, Lookup(table), batch_size=batch_size)
    assert result.count == len(ids) - 1
    assert result.metrics["perplexity"] == pytest.approx(math.exp(total / result.count))
    assert result.metrics["bits_per_byte"] == pytest.approx(total / math.log(2) / len(official_files.spaced(text)))


def test_one_carried_lane_equals_one_window_over_everything(tiny_data):
    carried = make_task("ptb-word", tiny_data, True, window=8, lanes=1)
    model = make_model("lstm", carried.signature).double()
    assert score(carried, model).loss == pytest.approx(score(make_task("ptb-word", tiny_data, window=9999), model).loss)


def test_training_lanes_continue_and_start_again_each_epoch(tiny_data):
    task = make_task("ptb-word", tiny_data, True, window=100, stride=100)
    steps = math.ceil(task.size("train") / 400)
    batches = [task.train_batches(BatchRequest(0, step, 4))[0] for step in range(steps + 1)]
    assert [batch.continues.any() for batch in batches] == [False, *[True] * (steps - 1), False]
    assert batches[1].inputs[:, 0].tolist() == batches[0].targets.reshape(4, 100)[:, -1].tolist()
    assert sum(len(batch.targets) for batch in batches[:-1]) == task.size("train")


def test_a_limit_scores_the_first_targets_and_is_marked(tiny_data):
    task = make_task("ptb-word", tiny_data, window=4, stride=2)
    result = score(task, unigram(task), limit=10)
    assert (result.count, result.partial) == (10, True)


@pytest.mark.parametrize(("stateful", "fields"), [(False, {"window": 77, "stride": 60}), (True, {"lanes": 7})])
def test_the_real_penn_treebank(real_data, stateful, fields):
    words, characters = (make_task(name, real_data, stateful, **fields) for name in ("ptb-word", "ptb-char"))
    result = score(words, unigram(words))
    assert result.count == 82_430
    assert (result.metrics["perplexity"], result.baseline["perplexity"]) == pytest.approx((639.30, 639.30), abs=0.005)
    result = score(characters, unigram(characters), batch_size=64)
    assert result.count == 442_423
    assert math.log(result.metrics["perplexity_per_word"]) == pytest.approx(result.loss * 442_423 / 82_430)


class Letters:
    """A tokeniser with a piece for each letter."""

    size, start, end, prefix, fingerprint = 128, 0, 0, (), ""

    def encode(self, text):
        return np.array([ord(letter) for letter in text]), np.arange(1, len(text) + 1)


def lambada(folder, passages, tokenizer=None):
    official_files.write_lambada(folder)
    official_files.write(folder / "lambada" / "lambada_test_plain_text.txt", "\n".join(passages))
    return make_task("lambada", folder, tokenizer=tokenizer)


def test_the_last_word_is_not_in_the_input(tmp_path):
    task = lambada(tmp_path, ["the cat dog"])
    (batch,) = task.eval_batches("test", 4, None)
    assert (task.lexicon.decode(batch.inputs[0]), task.lexicon.decode(batch.targets)) == (" \n the cat", " dog")


def test_every_piece_of_the_last_word_counts(tmp_path):
    task, table = lambada(tmp_path, ["a b c", "b c"], Letters()), np.full((128, 128), 0.5 / 127)
    table[ord("b"), ord(" ")] = table[ord(" "), ord("c")] = 0.5
    result = score(task, Lookup(table))
    assert (result.count, result.metrics) == (2, pytest.approx({"perplexity": 4, "accuracy": 1}))
    table[ord("b"), 0] = 0.6  # now the first piece is wrong, and the last still right
    assert score(task, Lookup(table)).metrics["accuracy"] == 0


def test_an_unknown_last_word_is_scored_as_unk_and_counted_wrong(tmp_path):
    task = lambada(tmp_path, ["the cat zebra", "the cat dog", "zebra the cat", "a big dog"])
    chances = np.full(task.lexicon.size, 0.01)
    chances[task.lexicon.unknown] = 0.81
    expected = {"perplexity": (0.81 * 0.01**3) ** -0.25, "accuracy": 0, "unknown_rate": 0.25}
    assert score(task, Lookup([chances])).metrics == pytest.approx(expected)
