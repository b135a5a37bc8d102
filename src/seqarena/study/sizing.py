"""Finds the width at which a model has a given number of parameters."""

from collections.abc import Callable
from functools import cache

import torch

from seqarena.core.errors import InputError
from seqarena.core.predictor import Architecture
from seqarena.core.settings import Settings
from seqarena.core.signature import Signature
from seqarena.models.backbone import MAX_WIDTH
from seqarena.presets.overrides import parse_size

TOLERANCE = 0.05
MAX_PARAMETERS = 2_000_000_000
_WIDEST_GAP = 128  # between widths that a model accepts


def fit_size(
    architecture: Architecture, settings: Settings, signature: Signature, size: int | str | None, label: str
) -> tuple[Settings, int, list[str]]:
    """The settings at the width nearest to `size`, if one is given; their number of parameters; and any warning."""
    target = None if size is None else parse_size(size)
    if target is not None:
        settings = _sized(architecture, settings, signature, target)
    parameters = count_parameters(architecture, settings, signature)
    require_within_limit(parameters, label)
    if target is None or abs(parameters - target) <= TOLERANCE * target:
        return settings, parameters, []
    off = f"{parameters / target - 1:+.0%}"
    return settings, parameters, [f"the nearest size is {parameters:,} parameters, {off} from the {target:,} asked for"]


def _sized(architecture: Architecture, settings: Settings, signature: Signature, target: int) -> Settings:
    if "width" not in type(settings).model_fields:
        raise InputError(f"The size of {architecture.name} is fixed. Leave --params out.")
    require_within_limit(target, architecture.name)

    def at(width: int) -> Settings:
        return type(settings).model_validate(settings.model_dump(exclude_unset=True) | {"width": width})

    return at(nearest_width(lambda width: count_parameters(architecture, at(width), signature), target))


def count_parameters(architecture: Architecture, settings: Settings, signature: Signature) -> int:
    try:
        with torch.device("meta"):  # shapes only, so that no size can exhaust the memory
            return architecture.build(settings, signature).count_parameters()
    except (RuntimeError, NotImplementedError, TypeError):  # it may compute with its weights while it builds them
        return architecture.build(settings, signature).count_parameters()


def require_within_limit(parameters: int, name: str) -> None:
    if parameters > MAX_PARAMETERS:
        raise InputError(
            f"{name} would have {parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            "Lower --params or model.width."
        )


def nearest_width(count: Callable[[int], int], target: int) -> int:
    """The width whose count is nearest to `target`. Widths at which `count` raises are passed over."""
    sizes: dict[int, int] = {}
    errors: dict[int, Exception] = {}

    @cache
    def usable_from(width: int) -> int | None:
        for candidate in range(width, min(width + _WIDEST_GAP, MAX_WIDTH) + 1):
            if candidate not in sizes and candidate not in errors:
                try:
                    sizes[candidate] = count(candidate)
                except Exception as error:  # such as a width that its heads do not divide
                    errors[candidate] = error
            if candidate in sizes:
                return candidate
        return None

    def reaches(width: int) -> bool:
        usable = usable_from(width)
        return usable is None or sizes[usable] >= target

    # Widths below 2 leave layer normalisation nothing to work on.
    low, high = 1, 2
    while high < MAX_WIDTH and not reaches(high):
        low, high = high, high * 2
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if reaches(middle) else (middle, high)
    usable_from(high)
    if not sizes:
        raise errors[96]  # a width that nearly any model takes, so that the error is the one that matters
    # Where the width equals the input's or the embedding's, a projection drops out and the count dips.
    for neighbour in (max(2, high - 2), high + 1):
        usable_from(neighbour)
    return min(sizes, key=lambda width: (abs(sizes[width] - target), width))
