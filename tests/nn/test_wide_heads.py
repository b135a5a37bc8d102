"""The delta rules' heads stay within what flash-linear-attention takes, and runs from before that still load."""

import pytest
import torch

from seqarena.core.signature import Classes, Images, Signature
from seqarena.models.resolve import find_architecture
from seqarena.nn import KDA, DeltaNet, GatedDeltaNet
from seqarena.nn.layers.linear_rnn.deltanet import DeltaRule
from seqarena.runs.upgrade import upgrade_record

CONVNEXT = {"width": 96, "depths": [3, 3, 9, 3], "mixer_heads": None}


def upgraded(name, settings):
    spec = {"task": {"name": "imagenet", "settings": {}}, "model": {"name": name, "settings": settings}}
    return upgrade_record({"format_version": 2, "spec": spec | {"train": {}}})["spec"]["model"]["settings"]


def rule_of(kind, width):
    with torch.device("meta"):
        return kind(width).rule


@pytest.mark.parametrize(
    ("kind", "heads"),
    [
        (GatedDeltaNet, {64: 2, 685: 2, 686: 3, 768: 3, 1024: 3, 1280: 4, 1536: 5, 2048: 6}),
        (DeltaNet, {64: 2, 256: 4, 768: 4, 1027: 4, 1028: 5, 1280: 5, 1536: 6}),
        (KDA, {383: 2, 768: 6, 1280: 10, 1536: 12}),
    ],
)
def test_heads_are_added_only_where_the_keys_would_pass_256(kind, heads):
    rules = {width: rule_of(kind, width) for width in heads}
    assert {width: rule.heads for width, rule in rules.items()} == heads
    assert max(rule.keys for rule in rules.values()) <= 256


@pytest.mark.parametrize(
    ("name", "stored", "heads"),
    [
        ("gated-deltanet", {"width": 768, "heads": None}, {"heads": 2}),
        ("gated-deltanet", {"width": 768, "heads": 6}, {"heads": 6}),
        ("gated-deltanet", {"width": 685, "heads": None}, {"heads": None}),
        ("deltanet", {"width": 1536, "heads": None}, {"heads": 4}),
        (
            "attention+gated-deltanet",
            {"width": 1536, "heads": None, "mixer_heads": None},
            {"heads": None, "mixer_heads": 4},
        ),
        ("convnext+gated-deltanet", CONVNEXT | {"pattern": "m"}, {"mixer_heads": [2, 2, 2, 2]}),
        ("convnext+gated-deltanet", CONVNEXT | {"pattern": "mc"}, {"mixer_heads": None}),
    ],
)
def test_a_run_of_format_2_keeps_the_heads_of_its_weights(name, stored, heads):
    settings = upgraded(name, stored)
    assert {field: settings[field] for field in heads} == heads


@pytest.mark.parametrize(("mixer", "heads"), [("deltanet", [3, 4, 4, 4]), ("gated-deltanet", [2, 2, 2, 4])])
def test_a_wide_convnext_of_format_2_is_built_with_the_heads_that_each_stage_had(mixer, heads):
    name, signature = f"convnext+{mixer}", Signature(Images(32), Classes(3), 1, causal=False, pooled=True)
    settings = upgraded(name, {"width": 192, "depths": [1, 1, 1, 1], "pattern": "m", "mixer_heads": None})
    architecture = find_architecture(name, None)
    with torch.device("meta"):
        stages = architecture.build(architecture.fields(signature)(**settings), signature).stages
    found = [{part.heads for part in stage.modules() if isinstance(part, DeltaRule)} for stage in stages]
    assert found == [{count} for count in heads]
