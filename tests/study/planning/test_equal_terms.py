"""The same layer, entered twice, ties; and nothing that stands around a layer depends on its name."""

import numpy as np
import pytest
import torch
from support import CPU, EXAMPLE_LAYER, SHORT_ADDING, SHORT_ALGORITHM, record_of, same_weights
from torch import nn

import seqarena
import seqarena.nn
from seqarena import InputError
from seqarena.core.registry import LAYERS, MODELS
from seqarena.core.task import BatchRequest
from seqarena.study.driver import plan_all
from seqarena.study.options import CompareOptions, RunOptions
from seqarena.study.request import parse_request

ONCE = {"preset": "quick", "seeds": 1, "trials": 0}


def plans(task, models=None, **options):
    return plan_all(parse_request(CompareOptions(task, models, **options)), CPU)


def plan_of_run(task, model, **options):
    return plan_all(parse_request(RunOptions(task, model, **options)), CPU)[0]


def losses(document):
    return [run["results"]["test"]["loss"] for run in document["runs"]]


class Wrapped(nn.Module):
    def __init__(self, recurrent):
        super().__init__()
        self.recurrent = recurrent

    def forward(self, x):
        return self.recurrent(x)[0]


def torch_lstm(width):
    return Wrapped(nn.LSTM(width, width, batch_first=True))


def torch_gru(width):
    return Wrapped(nn.GRU(width, width, batch_first=True))


def test_pytorchs_lstm_scores_as_ours_does(here, tiny_data):
    document = seqarena.compare("jsb", ["lstm", torch_lstm], params="9k", steps=12, data_dir=tiny_data, **ONCE)
    ours, theirs = document["runs"]
    assert [ours[key] for key in ("form", "width", "layers", "parameters")] == [
        "layers", theirs["width"], theirs["layers"], theirs["parameters"],
    ]  # fmt: skip
    assert losses(document)[0] == pytest.approx(losses(document)[1], rel=1e-4)


def test_on_the_real_chorales_both_lstms_beat_a_layer_that_mixes_nothing(here, real_data):
    models = {"lstm": "lstm", "mine": torch_lstm, "nothing": lambda width: nn.Identity()}
    options = ONCE | {"params": "30k", "set": {"train.validations": 1}}
    ours, theirs, nothing = losses(seqarena.compare("jsb", models, data_dir=real_data, **options))
    assert ours == pytest.approx(theirs, abs=0.02)
    assert max(ours, theirs) < nothing - 0.05


@pytest.mark.slow
def test_a_plug_in_that_returns_our_s4d_equals_s4d_bit_for_bit(here):
    def mine(width, causal):
        return seqarena.nn.S4D(width, causal=causal)

    document = seqarena.compare("adding", ["s4d", mine], preset="quick", seeds=1, steps=8, set=SHORT_ADDING)
    ours, theirs = document["runs"]
    assert ours["results"] == theirs["results"]
    assert [t["score"] for t in ours["tuning"]["trials"]] == [t["score"] for t in theirs["tuning"]["trials"]]


def test_the_control_is_a_plug_in_that_does_nothing(here):
    document = seqarena.compare("adding", ["identity", lambda width: nn.Identity()], steps=5, set=SHORT_ADDING, **ONCE)
    assert losses(document)[0] == losses(document)[1]


def test_our_transformer_as_a_whole_network_of_the_users_gets_the_same_recipe(tiny_data):
    def same(width, causal):
        return seqarena.nn.Transformer(width, width, causal=causal)

    fields = {"models.same.blocks": 0}
    ours, theirs = plans("jsb", ["transformer", same], preset="quick", params="30k", set=fields, data_dir=tiny_data)
    assert (ours.recipe, ours.settings.dropout) == (theirs.recipe, theirs.settings.dropout)
    assert ours.parameters == pytest.approx(theirs.parameters, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "preset"), [("lra-text", "cpu"), ("jsb", "cpu"), ("bit-copy", "quick")])
def test_all_layers_get_one_stack_and_one_recipe(task, preset, tiny_data):
    networks = [name for name in LAYERS if MODELS[name].location]  # only these have presets of their own
    found = plans(task, [*networks, "identity", "mamba2", "transformer+gru"], preset=preset, data_dir=tiny_data)
    assert len({repr((plan.architecture.stack(plan.settings), plan.recipe, plan.size)) for plan in found}) == 1


@pytest.mark.parametrize(("model", "starts"), [("deltanet", [0, 64, 96, 112, 120, 124, 126, 127, 128]), ("lstm", [0])])
def test_a_carried_layer_is_also_trained_from_the_empty_state_that_scoring_gives_it(model, starts, tiny_data):
    task = plan_of_run(
        "ptb-char", model, set={"task.history": "carried", "task.stride": 2, "model.width": 8}, data_dir=tiny_data
    ).task
    batches = [task.train_batches(BatchRequest(seed=0, step=step, size=2))[0] for step in range(140)]
    assert [step for step, batch in enumerate(batches) if not batch.continues.any()] == starts


def test_a_network_and_a_stack_are_not_carried_side_by_side(tiny_data):
    found = plans("ptb-char", ["lstm", "mingru"], form="networks", set={"model.width": 8}, data_dir=tiny_data)
    assert [plan.task.context()["history"] for plan in found] == ["windows", "windows"]


def test_a_layer_that_looks_ahead_does_not_meet_causal_rivals_on_a_probe():
    class Centred(torch.nn.Conv1d):
        def __init__(self, width):
            super().__init__(width, width, 3, padding=1)

        def forward(self, x):
            return super().forward(x.mT).mT

    with pytest.raises(seqarena.CheckFailed, match="rivals on this task only look back"):
        plan_of_run("selective-copy", Centred, preset="quick", set={"model.width": 8})


def test_a_plug_in_gets_the_stack_and_recipe_that_s4d_has_on_long_texts(tiny_data):
    ours, theirs = plans("lra-text", ["s4d", EXAMPLE_LAYER], data_dir=tiny_data)
    assert theirs.architecture.stack(theirs.settings) == ours.architecture.stack(ours.settings) is not None
    assert theirs.recipe == ours.recipe


@pytest.mark.slow
@pytest.mark.parametrize("task", ["jsb", "adding", "smnist", "ptb-char"])
def test_networks_get_one_recipe_in_a_comparison_and_their_own_in_a_run(task, tiny_data):
    found = plans(task, "tcn,lstm,gru,rnn,transformer", data_dir=tiny_data)
    assert len({(plan.recipe, plan.settings.dropout, plan.setup.form) for plan in found}) == 1
    assert plan_of_run(task, "transformer", data_dir=tiny_data).recipe != found[-1].recipe


def test_paper_keeps_each_models_published_recipe_and_start(tiny_data):
    tcn, lstm, rnn = plans("smnist", "tcn,lstm,rnn", preset="paper", data_dir=tiny_data)
    assert (tcn.recipe.optimizer, lstm.recipe.optimizer) == ("adamw", "rmsprop")
    assert (lstm.settings.chrono, lstm.settings.forget_bias, rnn.settings.orthogonal) == (None, 1.0, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("models", "options", "form"),
    [
        ("tcn,lstm", {}, "networks"),
        ("tcn,lstm", {"form": "layers"}, "layers"),
        ("tcn,identity", {}, "layers"),
        ("tcn,lstm+s4d", {}, "layers"),
        ("tcn,identity", {"form": "networks"}, "networks"),
        ("tcn,identity", {"preset": "paper"}, "networks"),
        ("dngpu,identity", {}, "networks"),
    ],
)
def test_the_form(models, options, form):
    first, _ = plans("bit-copy", models, **{"preset": "quick"} | options)
    assert (first.setup.form, first.architecture.stack(first.settings) is not None) == (form, form == "layers")


def test_a_whole_network_cannot_be_compared_as_a_layer():
    with pytest.raises(InputError, match="dngpu is a whole network"):
        plans("bit-copy", "dngpu,tcn", form="layers")


def test_gates_start_with_the_tasks_span_of_memory_only_where_it_is_long(tiny_data):
    def start(task, model="lstm", **fields):
        return plan_of_run(task, model, preset="quick", set=fields, data_dir=tiny_data).settings

    assert [start("adding").chrono, start("smnist", "gru").chrono, start("jsb").chrono] == [50, 784, None]
    assert [start("adding", **{"model.forget_bias": 2}).chrono, start("adding", "rnn").orthogonal] == [None, True]


def test_a_presets_span_of_memory_goes_above_the_tasks_and_below_the_users_choice(tiny_data):
    def start(**fields):
        settings = plan_of_run("pmnist", "gru", preset="cpu", set=fields, data_dir=tiny_data).settings
        return settings.chrono, settings.forget_bias

    assert [start(), start(**{"model.forget_bias": 2})] == [(150, 0.0), (None, 2.0)]


@pytest.mark.slow
def test_the_lstm_solves_adding_under_quick(here):
    assert seqarena.run("adding", "lstm", preset="quick")["results"]["test"]["metrics"]["mse"] < 0.005


@pytest.mark.slow
def test_a_layer_that_only_looks_back_runs_both_ways_as_our_gru_does(here):
    fields = SHORT_ALGORITHM | {"models.gru.forget_bias": 0}
    document = seqarena.compare("bit-reverse", ["gru", torch_gru], params="10k", steps=12, set=fields, **ONCE)
    ours, theirs = document["runs"]
    assert (ours["parameters"], ours["width"]) == (theirs["parameters"], theirs["width"])
    assert losses(document)[0] == pytest.approx(losses(document)[1], rel=1e-3)


def test_a_layer_trains_without_the_padding_that_it_is_scored_without(here):
    def means(split):
        random = np.random.default_rng(list(split.encode()))
        for _ in range(64):
            x = random.normal(random.normal(), size=(random.integers(3, 12), 1)).astype(np.float32)
            yield x, float(x.mean())

    class Unaware(nn.Module):
        def forward(self, x):
            return x.mean(1, keepdim=True).expand_as(x)

    class Aware(nn.Module):
        def forward(self, x, lengths):
            return (x.sum(1, keepdim=True) / lengths.view(-1, 1, 1)).expand_as(x)

    models = {"unaware": lambda width: Unaware(), "aware": lambda width: Aware()}
    unaware, aware = losses(seqarena.compare(means, models, steps=20, params="2k", **ONCE))
    assert unaware == pytest.approx(aware, rel=1e-3)


@pytest.mark.parametrize(
    ("form", "warnings"),
    [("layers", ["the nearest size is 5,491 parameters, -8% from the 6,000 asked for"]), ("networks", [])],
)
def test_the_tcn_covers_the_longest_test_set_unless_the_user_fixed_its_depth(form, warnings):
    (grown,) = plans("bit-reverse", "tcn", preset="quick", form=form)
    assert (grown.task.reach, grown.receptive_field >= 128, grown.warnings) == (128, True, warnings)
    (fixed,) = plans("bit-reverse", "tcn", preset="quick", form=form, set={"model.levels": 2})
    assert (fixed.settings.levels, "but the task needs 128" in fixed.warnings[0]) == (2, True)


def test_in_the_stack_each_tcn_covers_the_input_by_itself():
    (plan,) = plans("adding", "tcn", preset="arena", form="layers")
    assert [layer.receptive_field for layer in plan.build().backbone.stack.mixers] == [1021, 1021]  # 509 is too few


@pytest.mark.slow
def test_neither_an_entrant_of_the_demo_nor_the_control_has_a_warning():
    assert [warning for plan in plans("demo") + plans("adding", "identity") for warning in plan.warnings] == []


def test_transformer_xl_keeps_its_memory_beside_a_model_that_has_none(tiny_data):
    xl, plain = plans("ptb-char", "transformer-xl,transformer", preset="quick", data_dir=tiny_data)
    assert (xl.declared["task.history"], xl.task.context()["history"]) == ("carried", "carried")
    assert plain.task.context()["history"] == "windows"


def test_a_layers_default_dropout_does_not_become_its_stacks():
    ours, theirs = plans("adding", ["gru", lambda width, dropout=0.3: nn.Linear(width, width)], preset="quick")
    assert ours.settings.dropout == theirs.settings.dropout == 0


def wide(expansion):
    return lambda width: nn.Sequential(nn.Linear(width, expansion * width), nn.Linear(expansion * width, width))


def test_the_stack_gives_way_for_all_before_a_large_layer_is_sized_to_nothing(capsys):
    found = plans("adding", {"large": wide(64), "gru": "gru"}, preset="quick")
    assert [plan.settings.blocks for plan in found] == [1, 1]
    assert found[0].settings.width >= 8
    assert "every stack has model.blocks=1" in capsys.readouterr().err


def test_a_layer_that_is_still_too_narrow_asks_for_a_size_that_serves():
    models = {"large": wide(600), "gru": "gru"}
    with pytest.raises(InputError, match="too narrow to be itself") as refusal:
        plans("adding", models, preset="quick")
    large, gru = plans("adding", models, preset="quick", params=int(str(refusal.value).split()[-1]))
    assert (large.settings.width >= 8, large.parameters) == (True, pytest.approx(gru.parameters, rel=0.11))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(lambda x: x * torch.inf, "not finite"), (lambda x: x.new_empty(2**50), "out of memory")],
    ids=["overflow", "memory"],
)
def test_a_further_set_fails_alone(here, fault, cause):
    class Brittle(nn.Module):
        def forward(self, x):
            return fault(x) if x.shape[1] > 200 and not torch.is_grad_enabled() else x

    fields = SHORT_ALGORITHM | {"task.test_lengths": [6, 9, 300]}
    run = seqarena.run("bit-copy", lambda width: Brittle(), preset="quick", steps=2, set=fields)
    assert (run["status"], cause in run["failed_sets"]["test/length=300"]) == ("done", True)
    assert {"test", "test/length=9"} <= run["results"].keys() - run["failed_sets"].keys()


def test_a_hybrid_is_as_deep_as_its_pattern_and_so_are_its_rivals():
    found = plans("adding", "transformer+s4d,gru", preset="quick", set={"models.transformer+s4d.pattern": "mmma"})
    assert [plan.settings.blocks for plan in found] == [4, 4]


@pytest.mark.parametrize(
    ("model", "fields"),
    [("transformer-xl+s4d", {"model.pattern": "mmma"}), ("tcn+s4d", {"model.pattern": "mmma", "model.blocks": 2})],
)
def test_a_pattern_that_would_lose_its_end_is_refused(model, fields):
    with pytest.raises(InputError, match=r"mmma.* is longer than model\.\w+ \(2\)"):
        plan_of_run("copy-memory", model, preset="quick", set=fields)


def test_a_layer_trains_alike_in_a_run_and_in_a_comparison_with_that_recipe(here):
    alone = seqarena.run("adding", "identity", preset="quick", steps=3, set=SHORT_ADDING, out="alone")
    together = seqarena.compare("adding", "identity,gru", steps=3, set=SHORT_ADDING, **ONCE)["runs"][0]
    assert (same_weights(alone, together), record_of(alone).stack) == (True, record_of(together).stack)


def test_the_original_neural_gpu_does_not_bring_its_tuned_optimiser_to_a_comparison():
    found = plans("binary-add", ["neural-gpu", "dngpu", "tcn"], params="190k")
    assert [plan.recipe.optimizer for plan in found] == ["adamw", "adamax", "adamw"]
    assert plan_of_run("binary-add", "neural-gpu").recipe.optimizer == "muon"
