"""What a layer's constructor is given, and what its parameters ask of the optimiser."""

import copy

import pytest
import torch
from torch import nn

from seqarena.core.registry import LAYERS, load
from seqarena.core.signature import Classes, Images, Signature, Tokens
from seqarena.core.train_config import TrainConfig
from seqarena.models.layer_factory import MIXER_PREFIX, LayerFactory
from seqarena.models.resolve import MODELS, find_architecture
from seqarena.models.stack_spec import StackSpec
from seqarena.models.user_layers.plugin_adapters import PluginLayer
from seqarena.plugins.loading import live_plugin
from seqarena.training.optimizer import build_optimizer

TOKENS = Signature(Tokens(5), Classes(5), 8, causal=False)


class Placed(nn.Linear):
    def __init__(self, width, layer_idx=0, n_layers=1):
        super().__init__(width, width)
        self.place = (layer_idx, n_layers)


def built(architecture, signature=TOKENS, **fields):
    return architecture.build(architecture.fields(signature)(**{"width": 8} | fields), signature)


def places(model):
    return [module.place for module in model.modules() if isinstance(module, Placed)]


def layers_of(factory, **fields):
    model = built(find_architecture(factory), **fields)
    return [module.layer for module in model.modules() if isinstance(module, PluginLayer)]


@pytest.mark.parametrize("is_plugin", [True, False])
def test_a_layer_in_the_stack_is_told_its_depth_and_the_number_of_blocks(is_plugin):
    architecture = StackSpec(LayerFactory(live_plugin(Placed), is_plugin))
    assert places(built(architecture, blocks=3)) == [(0, 3), (1, 3), (2, 3)]
    assert places(built(architecture, blocks=0)) == [(0, 1)]


@pytest.mark.parametrize(
    ("host", "signature", "fields", "expected"),
    [
        ("bert", TOKENS, {"layers": 3}, [(0, 3), (2, 3)]),
        ("transformer-xl", TOKENS, {"layers": 3}, [(0, 3), (2, 3)]),
        ("convnext", Signature(Images(16), Classes(3), 256), {"depths": (1, 2), "pattern": "cm"}, [(1, 3), (2, 3)]),
    ],
)
def test_a_hosted_layer_is_told_its_depth_in_the_host(host, signature, fields, expected):
    architecture = MODELS[host].load()(host, LayerFactory(live_plugin(Placed), True, MIXER_PREFIX))
    assert places(built(architecture, signature, **fields)) == expected


def test_a_value_that_is_set_or_stored_stays():
    assert places(built(find_architecture(Placed), layer_idx=0, n_layers=7)) == [(0, 7), (0, 7)]


@pytest.mark.parametrize("name", ["attention", "mamba", "mamba3", "mlstm", "hyena"])
def test_a_built_in_entered_as_a_plug_in_starts_from_the_same_weights(name):
    def weights(model):
        architecture = find_architecture(model)
        torch.manual_seed(0)
        return list(built(architecture).parameters())

    torch.testing.assert_close(weights(load(LAYERS[name])), weights(name), rtol=0, atol=0)


def test_a_count_of_its_own_layers_keeps_its_default():
    def deep(width, n_layers=2):
        return nn.Sequential(*(nn.Linear(width, width) for _ in range(n_layers)))

    def scaled(width, num_layers=1):
        return Placed(width, n_layers=num_layers)

    def repeated(width, num_layers=6):
        return nn.Sequential(*[nn.Linear(width, width)] * num_layers)

    assert [len(layer) for layer in layers_of(repeated)] == [6, 6]
    assert [len(layer) for layer in layers_of(deep, blocks=3)] == [2, 2, 2]
    assert [layer.place[1] for layer in layers_of(scaled, blocks=3)] == [3, 3, 3]
    assert [layer.num_layers for layer in layers_of(nn.LSTM)] == [1, 1]


@pytest.mark.parametrize(
    "factory",
    [
        lambda mode="chunk", hidden_size=1024: nn.Linear(hidden_size, hidden_size),
        lambda num_heads=2, embed_dim=512: nn.Linear(embed_dim, embed_dim),
        lambda layer_idx, d_model: nn.Linear(d_model, d_model),
        lambda *, expand=2, dim: nn.Linear(dim, dim),
        lambda size, dim=-1: nn.Linear(size, size),
        nn.Linear,
    ],
)
def test_the_width_is_found_under_its_usual_names(factory):
    assert [layer.weight.shape for layer in layers_of(factory)] == [(8, 8), (8, 8)]


@pytest.mark.parametrize("moved", [lambda model: model, copy.deepcopy, lambda m: m.to("meta").to_empty(device="cpu")])
def test_a_parameter_that_asks_for_no_weight_decay_stays(moved):
    def marked(width):
        layer = nn.Linear(width, width)
        layer.bias._no_weight_decay = True
        return layer

    model = moved(built(find_architecture(marked), blocks=0))
    optimizer = build_optimizer(model, TrainConfig(lr=0.5, weight_decay=1.0))
    for weight in model.parameters():
        nn.init.ones_(weight).grad = torch.zeros_like(weight)
    optimizer.step()
    layer = model.backbone.stack.mixer.layer
    assert (layer.bias.unique().tolist(), layer.weight.unique().tolist()) == ([1.0], [0.5])
