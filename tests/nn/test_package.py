"""`seqarena.nn` as a package by itself."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import seqarena.nn
from seqarena.core.registry import LAYERS, load

USE_EVERYTHING = """
import sys
import torch
import seqarena.nn as nn

sizes = {"TCN": (6, [6]), "Transformer": (6, 6), "SGConv": (6, 8)}
for name in (name for name in nn.__all__ if name[0].isupper() and name != "OneWayLayer"):
    layer = getattr(nn, name)(*sizes.get(name, (6,)))
    with nn.unfused():
        layer(torch.randn(2, 5, 6, requires_grad=True)).sum().backward()
    nn.parameter_groups(layer)
print(*(name.removeprefix("seqarena.") for name in sys.modules if name.startswith("seqarena.")))
"""


@pytest.mark.slow
def test_every_public_name_works_with_only_the_bottom_of_seqarena():
    done = subprocess.run([sys.executable, "-c", USE_EVERYTHING], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    others = {name for name in done.stdout.split() if name.partition(".")[0] not in ("nn", "utils")}
    others.discard("arena")  # an empty package, which `seqarena` loads before it gives the function that name
    assert others == {"core", "core.built_in", "core.config", "core.signature", "core.wing"}


def test_editors_are_shown_every_public_name_where_it_lies():
    tree = ast.parse(Path(seqarena.nn.__file__).read_text(encoding="utf-8"))
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    shown = {each.asname: node.module for node in imports for each in node.names if each.asname}
    assert shown.pop("functional") == "seqarena.nn"
    assert shown == {name: getattr(seqarena.nn, name).__module__ for name in seqarena.nn.__all__}


def test_a_layer_with_a_config_class_has_the_same_defaults_in_its_signature():
    layers = [layer for layer in map(load, LAYERS.values()) if layer.config_class]
    assert layers
    for layer in layers:
        parameters, fields = inspect.signature(layer).parameters, layer.config_class().model_dump()
        assert {name: parameters[name].default for name in fields} == fields, layer.__name__
