"""Finds the width at which a model has a given number of parameters."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from seqarena.core.equal_cost import is_near
from seqarena.core.overrides import parse_size
from seqarena.examine.faults import ignoring_faults
from seqarena.examine.precision import runs
from seqarena.models.blueprint import Blueprint
from seqarena.nn.networks.config import MAX_WIDTH
from seqarena.utils.errors import InputError

MAX_PARAMETERS = 2_000_000_000
_WIDEST_GAP = 128  # between widths that a model accepts
_WIDEST_FAILURE = 32  # to either side, of widths that build and do not run
_ROUND = 8  # what tensor cores and most fused kernels want


def fit_size(
    model: Blueprint, size: int | str | None, device: torch.device | None = None, rounded: bool = True,
    embeddings: bool = True,
) -> Blueprint:  # fmt: skip
    """At the width nearest to `size`, if one is given. `embeddings` says whether they count towards it.

    With `rounded`, a multiple of 8 within the tolerance comes first. On `device`, a user's layer is tried at that
    width, since it may build at one that it cannot run at.
    """
    if size is None:
        return model
    if "width" not in type(model.settings).model_fields:
        raise InputError(f"The size of {model.architecture.name} is fixed. Leave --params out.")
    _require_within_limit(target := parse_size(size), model.architecture.name)
    count = cache(lambda width: count_parameters(model.changed(width=width), embeddings))
    nearest = nearest_width(count, target)
    rounder = _by_distance(_multiples_around(nearest, _ROUND), count, target) if rounded else []
    widths = chain((each for each in rounder if is_near(count(each), target)), _nearest_first(nearest, count, target))
    running = (width for width in widths if device is None or runs(model.changed(width=width), device))
    return model.changed(width=next(running, nearest))


def allowed_parameters(model: Blueprint, label: str) -> int:
    """Their number, unless it is beyond the limit."""
    _require_within_limit(parameters := count_parameters(model), label)
    return parameters


def size_warnings(parameters: int, size: int | str | None) -> list[str]:
    if size is None or is_near(parameters, target := parse_size(size)):
        return []
    return [
        f"the nearest size is {parameters:,} parameters, {parameters / target - 1:+.0%} from the {target:,} asked for"
    ]


def _multiples_around(width: int, factor: int) -> set[int]:
    return {each for each in (width // factor * factor, -(-width // factor) * factor) if each}


def _by_distance(widths: Iterable[int], count: Callable[[int], int], target: int) -> list[int]:
    sizes = {}
    for width in sorted(widths):
        with ignoring_faults():  # such as a width that its heads do not divide
            sizes[width] = count(width)
    return sorted(sizes, key=lambda width: abs(sizes[width] - target))


def _nearest_first(width: int, count: Callable[[int], int], target: int) -> Iterator[int]:
    yield width
    near = range(max(2, width - _WIDEST_FAILURE), min(width + _WIDEST_FAILURE, MAX_WIDTH) + 1)
    others = {*near, *_multiples_around(width, _WIDEST_GAP // 2), *_multiples_around(width, _WIDEST_GAP)}
    yield from _by_distance(others - {width}, count, target)


class _NoNormalDraws(TorchFunctionMode):
    """On the meta device they give no numbers, and still take most of the time of a build."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function is torch.nn.init.normal_ and kwargs["tensor"].is_meta:
            return kwargs["tensor"]
        return function(*args, **(kwargs or {}))


def count_parameters(model: Blueprint, embeddings: bool = True) -> int:
    def count() -> int:
        built = model.build()
        return built.count_parameters() if embeddings else built.count_non_embedding_parameters()

    try:
        with torch.device("meta"), _NoNormalDraws():  # shapes only, so that no size can exhaust the memory
            return count()
    except (RuntimeError, NotImplementedError, TypeError):  # it may compute with its weights while it builds them
        return count()


def _require_within_limit(parameters: int, name: str) -> None:
    if parameters > MAX_PARAMETERS:
        raise InputError(
            f"{name} would have {parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            "Lower --params or model.width."
        )


def nearest_width(count: Callable[[int], int], target: int) -> int:
    """The width whose count is nearest to `target`. Widths at which `count` raises are passed over."""
    sizes: dict[int, int] = {}
    tried: set[int] = set()

    def usable_from(width: int) -> int | None:
        for candidate in range(width, min(width + _WIDEST_GAP, MAX_WIDTH) + 1):
            if candidate not in tried:
                tried.add(candidate)
                with ignoring_faults():  # such as a width that its heads do not divide
                    sizes[candidate] = count(candidate)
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
    high = bisect_left(range(high), True, low + 1, key=reaches)
    usable_from(high)
    if not sizes:
        sizes[96] = count(96)  # nearly any model takes this width, so the error that it raises is the one that matters
    # Where the width equals the input's or the embedding's, a projection drops out and the count dips.
    for neighbour in (max(2, high - 2), high + 1):
        usable_from(neighbour)
    return min(sizes, key=lambda width: (abs(sizes[width] - target), width))
