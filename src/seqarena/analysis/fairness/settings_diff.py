"""The fields of a recipe or a stack in which entrants differ."""

from collections.abc import Mapping, Sequence
from typing import Any

from seqarena.analysis.row import Row
from seqarena.core.registry import LAYERS
from seqarena.core.train_config import RUNTIME_FIELDS, TrainConfig

_NOT_IN_RECIPE = {*RUNTIME_FIELDS, "accumulate", "steps", "seconds", "flops"}  # the last three are the budget
_DROPOUTS = ("dropout", "embedding_dropout")
_DEFAULTS = TrainConfig().model_dump(mode="json")

Varied = dict[str, dict[str, Any]]
"""By a field's dotted name, each entrant's value by its label."""


def recipe_differences(rows: Sequence[Row]) -> Varied:
    return _varied({row.label: _without_exempt(row, _recipe(row)) for row in rows})


def stack_differences(rows: Sequence[Row]) -> Varied:
    """Among those that stand in one."""
    return _varied({row.label: _without_exempt(row, _stack(row)) for row in rows})


def could_be_a_layer(row: Row) -> bool:
    """Whether it is a network of its own, although it could have stood in the stack."""
    record = row.first
    return record.stack is None and record.is_built_in and record.spec.model.name in LAYERS


def met_as_networks(rows: Sequence[Row]) -> bool:
    """Whether one comparison set them side by side in that form, as it must once an entrant is no layer."""
    setups = [row.first.setup for row in rows]
    return len({setup.command for setup in setups}) == 1 and all(setup.form == "networks" for setup in setups)


def _recipe(row: Row) -> dict[str, Any]:
    record = row.first
    train = _DEFAULTS | record.training.train
    idle = _NOT_IN_RECIPE | TrainConfig.model_construct(**train).inactive().keys()
    settings = record.spec.model.settings
    dropouts = {f"model.{name}": settings[name] for name in _DROPOUTS if name in settings}
    fields = {f"train.{name}": value for name, value in train.items() if name not in idle}
    return {name: value for name, value in fields.items() if name not in record.training.inactive} | dropouts


def _stack(row: Row) -> dict[str, Any]:
    """Less the dropout, where the recipe has it."""
    in_recipe = {"dropout"} & row.first.spec.model.settings.keys()
    return {f"model.{name}": value for name, value in (row.first.stack or {}).items() if name not in in_recipe}


def _without_exempt(row: Row, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Less what a search chose, and what the method needs in order to be itself."""
    exempt = {*row.first.declared, *(row.tuning.space if row.tuning else ()), *["train.lr"] * row.carries_rate}
    return {name: value for name, value in fields.items() if name not in exempt}


def _varied(fields: Mapping[str, Mapping[str, Any]]) -> Varied:
    by_name: Varied = {}
    for label, own in fields.items():
        for name, value in own.items():
            by_name.setdefault(name, {})[label] = value
    return {name: values for name, values in by_name.items() if len(set(map(_comparable, values.values()))) > 1}


def _comparable(value: Any) -> Any:
    return repr(value) if isinstance(value, list | dict) else value
