import math
import subprocess
import sys

import numpy as np
import official_files
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, log_loss, mean_squared_error
from support import CPU, Lookup, make_model, make_task, score

from seqarena.core.batch import Batch, Scored
from seqarena.core.model import ModelInput
from seqarena.core.task import BatchRequest
from seqarena.metrics.accumulator import MetricAccumulator
from seqarena.metrics.classification import ACCURACY
from seqarena.tasks.base import hold_out, shuffled


def whole(task, split="test"):
    return next(task.eval_batches(split, 100_000, None))


def baseline(task):
    tally = MetricAccumulator(task.metrics)
    tally.add(task.baseline_scores(whole(task)))
    return tally.values()


def test_adding_marks_two_places_anywhere_and_sums_them():
    task = make_task("adding", length=10, eval_size=4000)
    batch = whole(task)
    assert (batch.inputs[..., 1].sum(axis=1) == 2).all()
    assert (batch.inputs[:, :5, 1].sum(axis=1) == 2).any()  # not one in each half
    assert batch.targets[:, 0] == pytest.approx([row[row[:, 1] == 1, 0].sum() for row in batch.inputs])
    assert baseline(task)["mse"] == pytest.approx(1 / 6, abs=0.01)


def test_generated_splits_are_disjoint_and_the_same_at_any_batch_size():
    task = make_task("adding", length=6, eval_size=50, train_size=50)
    splits = [{row.tobytes() for row in whole(task, split).inputs} for split in ("train", "valid", "test")]
    assert len(set.union(*splits)) == 150
    assert np.array_equal(np.concatenate([b.inputs for b in task.eval_batches("test", 7, None)]), whole(task).inputs)


def test_copy_memory_has_the_papers_layout():
    batch = whole(make_task("copy-memory", length=5, eval_size=50))
    inputs, targets = batch.inputs[..., 0], batch.targets.reshape(50, 25)
    assert set(inputs[:, :10].ravel()) == set(range(1, 9))
    assert inputs[0, 10:].tolist() == [0] * 4 + [9] * 11
    assert targets[0].tolist() == [0] * 15 + inputs[0, :10].tolist()


def test_blanks_are_not_counted_as_recall():
    task = make_task("copy-memory", length=1000, eval_size=8)
    batch, tally = whole(task), MetricAccumulator(task.metrics)
    tally.add(Scored(batch, np.zeros(len(batch.targets)), np.zeros_like(batch.targets)))
    assert (round(tally.values()["accuracy"], 4), tally.values()["recall_accuracy"]) == (0.9902, 0)
    assert baseline(task)["nll"] == pytest.approx(0.02039, abs=5e-6)


def test_accuracy_is_not_averaged_over_classes_and_needs_every_answer():
    batch, tally = Batch(np.zeros((4, 1)), np.array([0, 0, 0, 1])), MetricAccumulator([ACCURACY])
    tally.add(Scored(batch, np.zeros(4), np.zeros(4)))
    assert tally.values() == {"accuracy": 0.75}
    with pytest.raises(ValueError, match="one answer for each target"):
        tally.add(Scored(batch, np.zeros(4), np.zeros(1)))


@pytest.mark.parametrize("batch_size", [1, 2, 3, 5, 8])
def test_the_last_batch_counts(batch_size, monkeypatch):
    task = make_task("smnist")
    monkeypatch.setattr(task, "size", lambda _: 5)
    monkeypatch.setattr(task, "batch", lambda _, rows: Batch(np.zeros((len(rows), 1), int), (rows < 4).astype(int)))
    result = score(task, Lookup([[0.9, 0.1]]), batch_size=batch_size)
    assert (result.count, result.metrics["accuracy"], result.partial) == (5, 0.2, False)


def test_metrics_agree_with_scikit_learn(tiny_data):
    for name, task in (("mse", make_task("adding", length=6, eval_size=21)), ("nll", make_task("smnist", tiny_data))):
        model, batch = make_model("tcn", task.signature).eval(), whole(task)
        outputs = model.head(model(ModelInput.of(batch, CPU)).hidden).detach().numpy()
        if name == "mse":
            expected = {"mse": mean_squared_error(batch.targets, outputs)}
        else:
            expected = {
                "nll": log_loss(batch.targets, np.exp(outputs)),
                "accuracy": accuracy_score(batch.targets, outputs.argmax(1)),
            }
        assert score(task, model).metrics == pytest.approx(expected, rel=1e-5)


def test_mnist_is_standardised_in_row_order_and_permuted_alike_everywhere(tmp_path):
    images, labels = official_files.write_mnist(tmp_path)["test"]
    plain, task = whole(make_task("smnist", tmp_path)), make_task("pmnist", tmp_path)
    assert plain.inputs[..., 0] == pytest.approx((images.reshape(-1, 784) / 255 - 0.1307) / 0.3081, abs=1e-5)
    assert plain.targets.tolist() == labels.tolist()
    assert np.array_equal(whole(task).inputs, plain.inputs[:, task.order])
    assert sorted(task.order) == list(range(784)) != task.order.tolist()
    script = "from seqarena.papers.tcn.tasks.mnist import PermutedMnist as P; print(P.order.tolist())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == str(task.order.tolist())


def test_a_tenth_is_held_out():
    parts = hold_out(60_000)
    assert (len(parts["train"]), len(parts["valid"]), len({*parts["train"], *parts["valid"]})) == (54_000, 6000, 60_000)


@given(st.integers(1, 30), st.integers(1, 40), st.integers(0, 9))
def test_every_epoch_visits_every_example_once(size, batch_size, seed):
    seen = np.concatenate([shuffled(BatchRequest(seed, step, batch_size), size) for step in range(2 * size)])
    assert (np.sort(seen.reshape(-1, size), axis=1) == np.arange(size)).all()


def test_music_sums_over_keys_and_averages_over_frames_without_padding(tmp_path):
    pieces = [np.eye(88, dtype=np.uint8)[:frames] for frames in (3, 6)]
    official_files.write_music(tmp_path, rolls=dict.fromkeys(official_files.SPLITS, pieces))
    task = make_task("jsb", tmp_path)
    batch, model = whole(task), make_model("gru", task.signature)
    assert batch.targets.argmax(1).tolist() == [1, 2, 1, 2, 3, 4, 5]
    assert batch.inputs[batch.scored].argmax(1).tolist() == [0, 1, 0, 1, 2, 3, 4]
    alone, together = (score(task, model, batch_size=size) for size in (1, 2))
    assert (alone.count, together.count) == (7, 7)
    assert alone.metrics == pytest.approx(together.metrics)
    for parameter in model.head.parameters():
        torch.nn.init.zeros_(parameter)
    assert score(task, model).metrics["nll"] == pytest.approx(88 * math.log(2))  # 60.997


@pytest.mark.parametrize(("name", "frames", "nll"), [("jsb", 4725 - 77, 11.09), ("nottingham", 44_463 - 170, 10.26)])
def test_the_key_frequency_baseline_on_the_real_files(real_data, name, frames, nll):
    task = make_task(name, real_data)
    assert len(whole(task).targets) == frames
    assert baseline(task)["nll"] == pytest.approx(nll, abs=0.005)
