"""The recipe for text, which follows the size or the budget."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import around, runs, verdicts
from support import CPU

import seqarena
from seqarena.core.overrides import section
from seqarena.runs.setup import Setup
from seqarena.study.driver import plan_all
from seqarena.study.options import CompareOptions
from seqarena.study.planning.dial import DIALLED, Text, dialled
from seqarena.study.request import parse_request

ENDLESS = Text(tokens=10**12, vocabulary=2048, window=128, stride=128)


def fields(asked=None, flops=None, text=ENDLESS):
    return dialled("100k", asked or {}, 20, text, flops)


def tokens(found):
    return found["train.steps"] * found["train.batch_size"] * 128


def plans(data_dir, models="attention", task="enwik8", **options):
    return plan_all(
        parse_request(CompareOptions(task, models, data_dir=data_dir, **options)), CPU, lambda plan, _: plan
    )


@given(st.integers(4_000, 10**9))
def test_a_size_gets_its_share_of_tokens_and_a_larger_one_more_of_everything_but_the_rate(size):
    small, large = fields({"params": size}), fields({"params": 2 * size})
    assert tokens(small) == pytest.approx(20 * size, rel=0.01)
    assert all(large[name] >= small[name] for name in ("model.blocks", "train.batch_size", "train.steps"))
    assert large["train.lr"] < small["train.lr"]


@given(st.floats(1e11, 1e19))
def test_a_budget_picks_the_size_whose_share_of_tokens_it_pays_for(flops):
    found = fields(flops=flops)
    assert 19.8 <= tokens(found) / found["params"] <= 28
    assert fields(flops=4 * flops)["params"] > 1.7 * found["params"]


def test_a_short_text_gets_a_small_model_with_dropout_whatever_the_budget():
    found = fields(flops=1e15, text=Text(50_000, 2048, 128, 128))
    assert (found["params"], found["model.dropout"], found["train.validations"]) == (40_000, 0.2, 20)
    assert fields(flops=1e15)["model.dropout"] == 0


def test_a_large_model_on_a_short_text_stops_after_16_passes_unless_its_share_is_set():
    short, asked = Text(50_000, 2048, 128, 128), {"params": "1M"}
    assert tokens(fields(asked, text=short)) == pytest.approx(8e5, rel=0.01)
    assert tokens(fields(asked | {"train.tokens_per_parameter": 20}, text=short)) == pytest.approx(2e7, rel=0.01)


def test_the_audit_knows_every_field_of_the_dial():
    assert fields().keys() == {"params", *DIALLED}


@pytest.mark.parametrize(
    ("asked", "verdict"),
    [
        ({"params": "1M"}, "better"),
        ({"flops": 1e15}, "better"),
        ({"task.tokenizer": "bytes"}, "better"),
        ({}, "not comparable"),
    ],
)
def test_the_recipe_that_follows_from_a_choice_is_part_of_that_choice(asked, verdict):
    def entrant(label, score, size, asked, **more):
        train = section(fields({"params": size}), "train")
        return runs(label, around(score, **more), train=train, non_embedding_parameters=size, setup=Setup(asked=asked))

    (found,) = verdicts(entrant("large", 0.9, 10**6, asked) + entrant("small", 0.7, 10**5, {}, turn=1))
    assert found["verdict"] == verdict


def test_a_batch_that_is_set_leaves_the_tokens_as_they_are():
    assert tokens(fields({"train.batch_size": 5})) == pytest.approx(2e6, rel=0.001)


def test_all_entrants_get_one_recipe_and_one_size_without_embeddings(tiny_data):
    found = plans(tiny_data, "attention,mamba2,lstm", params="30k")
    assert len({plan.recipe for plan in found}) == 1
    for plan in found:
        blocks = sum(each.numel() for each in plan.build().backbone.parameters())
        assert plan.non_embedding_parameters == blocks == pytest.approx(30_000, rel=0.05)
        assert plan.parameters == blocks + plan.signature.inputs.size * (2 * plan.settings.width + 1)


def test_an_untied_softmax_does_not_count(tiny_data):
    tied, untied = (plans(tiny_data, params="30k", set={"model.tied": each})[0] for each in (True, False))
    assert (tied.non_embedding_parameters, tied.settings.width) == (
        untied.non_embedding_parameters,
        untied.settings.width,
    )
    assert untied.parameters > tied.parameters


def test_seconds_pick_a_size_without_timing_anything(tiny_data, monkeypatch):
    monkeypatch.setattr("seqarena.study.planning.dial._MOST_PASSES", 10**9)
    brief, long = (plans(tiny_data, seconds=each)[0] for each in (5, 500))
    assert long.size > 10 * brief.size
    assert plans(tiny_data, set={"train.seconds": 5})[0].size == brief.size
    assert plans(tiny_data, seconds=500, params="10k")[0].size == 10_000


def test_the_share_of_tokens_brings_the_recipe_to_another_text_and_to_nothing_else(tiny_data):
    share = {"train.tokens_per_parameter": 10}
    (plan,) = plans(tiny_data, task="ptb-char", params="20k", set=share)
    assert (plan.recipe.optimizer, plan.recipe.steps * plan.recipe.batch_size * 128) == (
        "muon",
        pytest.approx(2e5, 0.01),
    )
    with pytest.raises(seqarena.InputError, match="needs running text"):
        plans(None, task="adding", set=share)
    with pytest.raises(seqarena.InputError, match="would have no effect"):
        plans(tiny_data, params="20k", flops=1e11, set=share)


def test_a_layers_own_norm_is_not_given_the_stacks(tiny_data, here):
    (here / "own.py").write_text(
        "from torch import nn\n\ndef build(width, causal, norm: bool = False):\n    return nn.Linear(width, width)\n"
    )
    (plan,) = plans(tiny_data, "own.py:build", params="10k")
    assert (plan.settings.norm, plan.architecture.stack(plan.settings)["norm"]) == (False, "rms")
