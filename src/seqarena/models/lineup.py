"""The models that a command names, and their labels, before any of them has been looked at."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from seqarena.utils.errors import InputError

T = TypeVar("T")
Model = str | Callable[..., Any]
Models = Model | Sequence[Model] | Mapping[str, Model]
Lineup = Sequence[tuple[str | None, Model]]
"""Each model after its label. None leaves it its own name."""


def parse_models(models: Models) -> Lineup:
    """Read "a,b", "small=tcn,big=tcn", a list of names and factories, or a map from labels to them."""
    lineup: Lineup
    if isinstance(models, Mapping):
        lineup = [(label, plain(model)) for label, model in models.items()]
    elif isinstance(models, str):
        lineup = [_parse(item) for item in models.split(",") if item.strip()]
    else:
        lineup = [_parse(item) for item in (models if isinstance(models, Sequence) else [models])]
    if not lineup:
        raise InputError("No model was named. Give some, as in --models tcn,lstm.")
    return lineup


def labelled(lineup: Sequence[tuple[str | None, T]], name_of: Callable[[T], str]) -> dict[str, T]:
    models: dict[str, T] = {}
    for given, model in lineup:
        if (label := name_of(model) if given is None else given) in models:
            raise InputError(f"Two entrants are called '{label}'. Name them, as in --models a=FIRST,b=SECOND.")
        models[label] = model
    return models


def plain(name: Any) -> Any:
    """A path as text, and anything else as it is."""
    return os.fspath(name) if isinstance(name, os.PathLike) else name


def _parse(item: Model) -> tuple[str | None, Model]:
    if not isinstance(item, str):
        return None, plain(item)
    label, _, model = item.rpartition("=")
    return label.strip() or None, model.strip()
