"""A stored run that lacks a field counts as having its neutral value, so that value must never change.

`python tests/core/test_neutral_values.py` notes the values of new fields. It changes none that is noted.
"""

import json
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from typing import Annotated

import seqarena.own_data
from seqarena.core.config import Config
from seqarena.core.neutral import Neutral, as_it_ran, at_neutral, neutral_values
from seqarena.core.registry import LAYERS, MODELS, TASKS, hooks
from seqarena.core.signature import Classes, Images, Signature, Tokens
from seqarena.core.train_config import TrainConfig
from seqarena.models.resolve import find_architecture

NOTED = Path(__file__).parents[1] / "samples" / "neutral-values.json"
SIGNATURES = (Signature(Tokens(2), Tokens(2), 8, pooled=True), Signature(Images(32), Classes(2), 8, pooled=True))


def users_layer(width):
    raise NotImplementedError


def configs():
    for kind in (TrainConfig, *hooks("recipe")):
        yield "train", kind
    for name, entry in TASKS.items():
        yield f"task {name}", entry.load().config_class
    for module in walk_packages(seqarena.own_data.__path__, "seqarena.own_data."):
        for kind in vars(import_module(module.name)).values():
            if hasattr(kind, "training_only") and kind.__module__ == module.name:
                yield f"task {kind.__name__}", kind.config_class
    models = {f"model {name}": find_architecture(name) for name in MODELS}
    models |= {f"layer {name}": find_architecture(name, as_layer=True) for name in LAYERS}
    for name, model in (models | {"a user's layer": find_architecture(users_layer)}).items():
        yield from ((name, model.fields(signature)) for signature in SIGNATURES)


def todays():
    found = {}
    for owner, kind in configs():
        found.setdefault(owner, {}).update(json.loads(json.dumps(neutral_values(kind))))
    return found


def test_no_neutral_value_has_changed_and_each_is_noted():
    noted, today = json.loads(NOTED.read_text()), todays()
    values = [(owner, name, value) for owner, fields in today.items() for name, value in fields.items()]
    changed = [(owner, name) for owner, name, value in values if noted.get(owner, {}).get(name, value) != value]
    assert not changed, "stored runs had the noted value: keep it beside the new default, as Neutral(value)"
    new = [(owner, name) for owner, name, _ in values if name not in noted.get(owner, {})]
    assert not new, f"add Neutral(value) unless the default changes nothing, then run: python {__file__}"


def test_a_declared_neutral_value_takes_the_place_of_the_default():
    class Settings(Config):
        size: int
        gain: float = 1.0
        clip: Annotated[float | None, Neutral(None)] = 5.0

    assert at_neutral(Settings(size=1)) == ["gain"]
    assert at_neutral(Settings(size=1, gain=2, clip=None)) == ["clip"]
    assert Settings(**as_it_ran(Settings, {"size": 1})) == Settings(size=1, clip=None)
    assert Settings(**as_it_ran(Settings, {"size": 1, "clip": 2})).clip == 2


if __name__ == "__main__":
    earlier = json.loads(NOTED.read_text())
    merged = earlier | {owner: fields | earlier.get(owner, {}) for owner, fields in todays().items()}
    lines = (f"{json.dumps(owner)}: {json.dumps(fields, sort_keys=True)}" for owner, fields in sorted(merged.items()))
    NOTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
