"""A limited validation set is a fixed sample of the whole split."""

import numpy as np
import pytest
from own_files import noise, opened, sentences, write
from support import make_task, record_of

import seqarena

pytestmark = pytest.mark.usefixtures("here")


def numbers(task, limit, batch_size=7):
    batches = task.sampled("valid", limit).eval_batches("valid", batch_size, limit)
    return np.unique(np.concatenate([batch.ids for batch in batches]))


def test_selection_sees_both_labels_of_a_sorted_file():
    write("a.csv", label=["no"] * 200 + ["yes"] * 200, values=noise(400, 4).tolist())
    fields = {"train.valid_limit": 20, "train.validations": 1, "model.width": 4}
    spread, unlimited = (
        record_of(seqarena.run("a.csv", "gru", preset="quick", steps=1, limit=10, set=fields | more))
        for more in ({}, {"train.valid_limit": 60})
    )
    assert spread.history[0].result.chance["accuracy"] == 0.5
    assert spread.result.chance["accuracy"] == 1.0  # --limit takes the first
    assert [run.spec.train.get("valid_sample") for run in (spread, unlimited)] == ["spread", None]


@pytest.mark.parametrize("name", ["jsb", "lambada", "masked-lm", "series", "texts"])
def test_the_sample_reaches_every_part_of_the_split(name, tiny_data, here):
    (here / "a.txt").write_text(" ".join(sentences(400)))
    task = {
        "series": lambda: opened(write("a.csv", value=noise(300))),
        "texts": lambda: opened(write("a.csv", text=sentences(200), label=[0, 1] * 100)),
        "masked-lm": lambda: make_task(name, corpus="a.txt", length=8),
    }.get(name, lambda: make_task(name, tiny_data))()
    size = task.size("valid")
    first, second = numbers(task, 2)
    assert first < size // 2 <= second
    assert numbers(task, 2, batch_size=1).tolist() == [first, second]
    assert next(task.eval_batches("valid", 9, 2)).ids.max() == 1


@pytest.mark.parametrize("limit", [3, 53, 200])
def test_running_text_is_sampled_in_the_same_stretches_with_and_without_carried_state(limit, tiny_data):
    windows, lanes = (make_task("ptb-char", tiny_data, stateful, window=8) for stateful in (False, True))
    places, ids = numbers(windows, limit), windows.stream("valid").ids
    assert places.tolist() == numbers(lanes, limit).tolist()
    assert len(places) == limit
    assert np.bincount(places * 3 // len(ids)).min() >= limit // 4
    assert places.max() > 2 * len(ids) // 3
    for task in (windows, lanes):
        batches = list(task.sampled("valid", limit).eval_batches("valid", 4, limit))
        assert sum(len(batch.targets) for batch in batches) == limit
        for batch in batches:
            assert np.array_equal(batch.targets, ids[batch.ids])
            assert np.array_equal(batch.inputs[batch.scored], ids[batch.ids - 1])


@pytest.mark.parametrize("name", ["lra-text", "smnist", "glue-sst2", "imagenet"])
def test_a_shuffled_split_needs_no_sample(name, tiny_data):
    task = make_task(name, tiny_data)
    assert task.sampled("valid", 1) is task
