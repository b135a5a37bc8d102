import signal
from functools import cache

import numpy as np
import official_files
import pytest
import torch
from support import CPU, SHORT_ADDING, SHORT_ALGORITHM, make_model, make_task, record_of, same_weights, weights_of

import seqarena
from seqarena.core.model import ModelInput
from seqarena.core.task import BatchRequest
from seqarena.core.train_config import TrainConfig
from seqarena.papers.neural_gpu.tasks.algorithmic import Algorithmic
from seqarena.runs.folder import find_runs
from seqarena.training.evaluator import Evaluator
from seqarena.training.optimizer import WeightAverage, learning_rate
from seqarena.training.trainer import Trainer

CURRICULUM = SHORT_ALGORITHM | {
    "model.width": 4,
    "train.feedback_steps": 2,
    "train.curriculum": 1.0,
    "train.pull": 0.09,
}
RUNS = {
    "epochs": ("adding", "tcn", SHORT_ADDING | {"task.train_size": 100, "model.width": 6, "train.average": 0.9}),
    "fused convolution": (
        "copy-memory",
        "tcn",
        SHORT_ADDING | {"task.length": 250, "model.width": 4, "model.levels": 2},
    ),
    "padded": ("jsb", "gru", {"model.width": 6, "train.optimizer": "rmsprop", "train.validations": 5}),
    "carried": (
        "ptb-word",
        "lstm",
        {"model.width": 6, "model.embedding": 4, "task.window": 16, "train.validations": 2},
    ),
    "fused scans": (
        "ptb-word",
        "mamba+gated-deltanet",
        {"model.width": 8, "model.embedding": 4, "task.stride": 16, "task.history": "carried", "train.validations": 2},
    ),
    "curriculum": ("binary-add", "neural-gpu", CURRICULUM),
    "saturation": ("bit-sort", "dngpu", SHORT_ALGORITHM | {"model.width": 6, "train.feedback_steps": 3}),
}


def train(kind, out, data_dir=None, fields=None, **options):
    task, model, usual = RUNS[kind]
    settings = usual | {"model.dropout": 0.2} | (fields or {})
    return seqarena.run(task, model, **{"steps": 10, "set": settings, "out": out, "data_dir": data_dir} | options)


def at_step(monkeypatch, step, action):
    take = Trainer.step

    def stepping(self):
        take(self)
        if self.state.log.step == step:
            action()

    monkeypatch.setattr(Trainer, "step", stepping)


def count_steps(monkeypatch):
    steps, take = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self: (steps.append(self.state.log.step), take(self)))
    return steps


@pytest.mark.slow
@pytest.mark.parametrize("kind", RUNS)
def test_ten_steps_equal_seven_and_three_bit_for_bit(kind, tmp_path, tiny_data, monkeypatch):
    whole = train(kind, tmp_path / "whole", tiny_data)
    with monkeypatch.context() as patch:
        at_step(patch, 7, lambda: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt, match="step 7 of 10"):
            train(kind, tmp_path / "parts", tiny_data)
    assert [run.record.status for run in find_runs(tmp_path / "parts")] == ["interrupted"]
    steps = count_steps(monkeypatch)
    resumed = train(kind, tmp_path / "parts", tiny_data)
    assert steps == [7, 8, 9]
    assert same_weights(whole, resumed)
    assert (resumed["results"], record_of(resumed).history) == (whole["results"], record_of(whole).history)


@pytest.mark.parametrize(
    ("fields", "saved"), [({"train.checkpoint_steps": 4}, 4), ({"train.checkpoint_seconds": 1e-9}, 6)]
)
def test_a_crash_loses_only_the_steps_since_the_last_checkpoint(fields, saved, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        at_step(patch, 7, lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train("epochs", tmp_path, fields=fields)
    steps = count_steps(monkeypatch)
    assert train("epochs", tmp_path)["status"] == "done"  # when to save is no part of a run's identity
    assert steps == list(range(saved, 10))


def test_a_failed_save_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def full_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        at_step(patch, 5, lambda: patch.setattr("pathlib.Path.write_bytes", full_disk))
        with pytest.raises(seqarena.SeqarenaError, match=r"No space.*Free some space"):
            train("epochs", tmp_path, fields={"train.checkpoint_steps": 3})
    steps = count_steps(monkeypatch)
    train("epochs", tmp_path)
    assert steps[0] == 3


def test_a_finished_run_is_skipped_unless_forced(tmp_path, monkeypatch):
    first, steps = train("epochs", tmp_path), count_steps(monkeypatch)
    assert (train("epochs", tmp_path), steps) == (first, [])
    assert (train("epochs", tmp_path, force=True), len(steps)) == (first, 10)


def test_forcing_a_run_drops_the_scores_of_its_old_weights(tmp_path):
    seqarena.eval(train("epochs", tmp_path)["path"], split="valid")
    assert len(find_runs(tmp_path)) == 2
    train("epochs", tmp_path, force=True)
    assert len(find_runs(tmp_path)) == 1


def test_another_split_or_limit_scores_the_same_weights_without_training_again(tmp_path, monkeypatch):
    whole = train("epochs", tmp_path / "whole")
    train("epochs", tmp_path, split="valid", limit=3)
    steps = count_steps(monkeypatch)
    assert (train("epochs", tmp_path)["results"], steps) == (whole["results"], [])


def test_weights_outlive_a_failure_in_the_final_scoring(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("seqarena.study.scoring.take_trace", lambda *_: torch.empty(2**55))
        stranded = train("epochs", tmp_path)
    assert (stranded["status"], "seqarena eval" in stranded["message"]) == ("out_of_memory", True)
    assert seqarena.eval(stranded["path"])["status"] == "done"


def test_the_best_validation_is_reported_and_the_test_split_scored_once(tmp_path, monkeypatch):
    scores, asked, at, real = {"valid": [3, 1, 2], "test": [1, 5, 2]}, [], [], Evaluator.score

    def scripted(self, name, *rest, **options):
        bias = self.predictor.head.linear.bias.item()
        at.extend([bias] * (name == "valid"))
        asked.append(name)
        return real(self, name, *rest, **options).model_copy(update={"metrics": {"mse": scores[name][at.index(bias)]}})

    monkeypatch.setattr(Evaluator, "score", scripted)
    run = train("epochs", tmp_path, fields={"train.validations": 3}, steps=9)
    assert (run["selected_step"], run["results"]["test"]["metrics"]["mse"]) == (6, 5)
    assert asked == ["valid"] * 3 + ["test"]


def test_a_model_that_fails_beyond_its_training_range_is_not_scored_by_an_early_checkpoint(tmp_path):
    run = train("saturation", tmp_path, fields={"train.validations": 10, "task.select_length": 60, "train.lr": 0.2})
    history = record_of(run).history
    assert run["selected_step"] == history[-1].step > min(history, key=lambda entry: entry.result.loss).step


def test_ties_go_to_the_lower_loss(tmp_path, monkeypatch):
    monkeypatch.setattr(Algorithmic, "validates_beyond_training", False)
    fields = {"train.validations": 10, "task.select_length": 60, "train.lr": 0.2}
    run = train("saturation", tmp_path, fields=fields)
    history = record_of(run).history
    assert {entry.result.metrics["fully_correct_output_rate"] for entry in history} == {0}
    assert run["selected_step"] == min(history, key=lambda entry: entry.result.loss).step != history[0].step


def test_other_test_data_never_changes_the_chosen_weights(tmp_path):
    rolls = official_files.write_music(tmp_path / "a")
    official_files.write_music(tmp_path / "b", rolls=rolls | {"test": [1 - piece for piece in rolls["test"]]})
    first, second = (train("padded", tmp_path / "runs", tmp_path / name) for name in "ab")
    assert same_weights(first, second)
    assert first["id"] != second["id"]
    assert first["results"]["test"]["loss"] != second["results"]["test"]["loss"]


@pytest.mark.parametrize("clip", [None, 0.01])
def test_a_step_is_the_clipped_gradient_of_the_mean_loss_over_all_micro_batches(clip, tmp_path):
    task = make_task("bit-copy", length=9, test_lengths=[9], select_length=12, valid_size=2)
    ours, plain = (make_model("rnn", task.signature) for _ in range(2))
    recipe = TrainConfig(steps=1, optimizer="sgd", lr=1.0, clip=clip, batch_size=3)
    Trainer(Evaluator(task, ours, CPU, 4), recipe, 0, tmp_path / "checkpoint").fit("")
    batches = task.train_batches(BatchRequest(0, 0, 3))
    loss = torch.cat(
        [plain.head.loss(plain(ModelInput.of(b, CPU)).hidden, torch.tensor(b.targets)) for b in batches]
    ).mean()
    gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(plain.parameters()))])
    before, after = (torch.nn.utils.parameters_to_vector(model.parameters()) for model in (plain, ours))
    torch.testing.assert_close(before - after, gradient * (clip / gradient.norm() if clip else 1), atol=1e-6, rtol=1e-3)


@cache
def usual_run(kind, out, data_dir):
    return train(kind, out, data_dir)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        *(("epochs", {name: value}) for name, value in {
            "train.batch_size": 5, "train.optimizer": "adamax", "train.lr": 0.1, "train.beta2": 0.5, "train.eps": 0.1,
            "train.weight_decay": 0.5, "train.clip": 0.01, "train.schedule": "constant", "train.warmup": 0.5,
            "train.decay_start": 0.2, "train.average": 0.1, "task.length": 9, "task.train_size": 50,
            "model.dropout": 0.3, "model.channel_dropout": True, "model.init_std": 0.1, "model.last_width": 3,
            "model.levels": 2, "model.kernel_size": 2,
        }.items()),
        ("padded", {"train.reduction": "example"}), ("padded", {"model.recurrent_dropout": 0.1}),
        ("carried", {"model.tied": False}), ("carried", {"model.embedding_dropout": 0.4}),
        ("carried", {"model.cutoffs": [5]}), ("carried", {"task.stride": 5}), ("carried", {"task.history": "windows"}),
        ("curriculum", {"train.gradient_noise": 0.0}), ("curriculum", {"train.pull": 0.0}),
        ("curriculum", {"train.curriculum": None}), ("saturation", {"train.saturation": 0.0}),
        ("saturation", {"task.patterned": 0.9}), ("saturation", {"task.bins": 1}),
        ("saturation", {"train.reduction": "target"}), ("saturation", {"model.extra_steps": 1}),
    ],
    ids=str,
)  # fmt: skip
def test_every_option_changes_the_weights_and_the_id(kind, fields, tiny_data, tmp_path_factory, tmp_path):
    usual, changed = (
        usual_run(kind, tmp_path_factory.getbasetemp(), tiny_data),
        train(kind, tmp_path, tiny_data, fields),
    )
    assert changed["id"] != usual["id"]
    assert not same_weights(usual, changed)


def test_the_curriculum_moves_on_only_when_the_error_is_low_and_then_merges_the_copies(tmp_path, monkeypatch):
    stuck = train("curriculum", tmp_path, fields={"train.curriculum": 0.0})
    assert record_of(stuck).history[-1].stage == 0
    monkeypatch.setattr("torch.Tensor.count_nonzero", lambda _: 0)  # as if no example were wrong
    moving = train("curriculum", tmp_path, fields={"train.validations": 1, "train.average": 0})
    assert record_of(moving).history[-1].stage == 5
    spreads = [weights_of(run)["backbone.cells.0.weight"].std(dim=0).max() for run in (stuck, moving)]
    assert spreads[0] > 0.01 > 1e-6 > spreads[1]


def test_the_callers_random_numbers_and_signal_handlers_are_left_alone(tmp_path):
    state, handler = torch.get_rng_state(), signal.getsignal(signal.SIGINT)
    assert not same_weights(train("epochs", tmp_path), train("epochs", tmp_path, seed=1))
    assert torch.equal(torch.get_rng_state(), state)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    ("fields", "rates"),
    [
        ({"schedule": "constant", "warmup": 0.5}, [0.5, 1, 1, 1]),
        ({"schedule": "linear"}, [1, 0.75, 0.5, 0.25]),
        ({"schedule": "cosine", "decay_start": 0.5}, [1, 1, 1, 0.5]),
        ({"schedule": "step", "decay_start": 0.5}, [1, 1, 0.1, 0.1]),
    ],
)
def test_schedules(fields, rates):
    assert [learning_rate(TrainConfig(steps=4, lr=1, **fields), step, []) for step in range(4)] == pytest.approx(rates)


def test_a_plateau_is_a_loss_worse_than_each_of_those_before():
    recipe, losses = TrainConfig(lr=1, schedule="plateau", patience=2, decay_factor=0.5), [5, 3, 4, 4.5, 2, 6]
    assert [learning_rate(recipe, 0, losses[:seen]) for seen in range(1, 7)] == [1, 1, 1, 0.5, 0.5, 0.25]


def test_the_average_is_swapped_in_and_out():
    weight = torch.nn.Parameter(torch.zeros(1))
    average = WeightAverage([weight], 0.75)
    weight.data += 8
    average.update(1000)
    with average.applied():
        assert weight.item() == 2
    assert np.array([weight.item(), average.values[0].item()]).tolist() == [8, 2]
