"""Finds the width at which a model has a given number of parameters."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import torch

from seqarena.core.config import Config
from seqarena.core.model import ModelSpec
from seqarena.core.signature import Signature
from seqarena.models.backbone import MAX_WIDTH
from seqarena.models.stack.plugin_adapters import PluginLayer
from seqarena.presets.overrides import parse_size
from seqarena.utils.errors import InputError

TOLERANCE = 0.05
MAX_PARAMETERS = 2_000_000_000
_WIDEST_GAP = 128  # between widths that a model accepts
_WIDEST_FAILURE = 32  # to either side, of widths that build and do not run
_SHORT = 64


def fit_size(
    architecture: ModelSpec,
    settings: Config,
    signature: Signature,
    size: int | str | None,
    label: str,
    device: torch.device | None = None,
) -> tuple[Config, int]:
    """The settings at the width nearest to `size`, if one is given, and their number of parameters.

    On `device`, a user's layer is tried at that width, since it may build at one that it cannot run at.
    """
    if size is not None:
        if "width" not in type(settings).model_fields:
            raise InputError(f"The size of {architecture.name} is fixed. Leave --params out.")
        require_within_limit(target := parse_size(size), architecture.name)

        def count(width: int) -> int:
            return count_parameters(architecture, settings.changed(width=width), signature)

        width = nearest_width(count, target)
        if architecture.is_plugin and device is not None:
            candidates = _nearest_first(width, count, target)
            width = next(
                (w for w in candidates if runs(architecture, settings.changed(width=w), signature, device)), width
            )
        settings = settings.changed(width=width)
    parameters = count_parameters(architecture, settings, signature)
    require_within_limit(parameters, label)
    return settings, parameters


def size_warnings(parameters: int, size: int | str | None) -> list[str]:
    if size is None or abs(parameters - (target := parse_size(size))) <= TOLERANCE * target:
        return []
    return [
        f"the nearest size is {parameters:,} parameters, {parameters / target - 1:+.0%} from the {target:,} asked for"
    ]


def _nearest_first(width: int, count: Callable[[int], int], target: int) -> Iterator[int]:
    yield width
    sizes = {}
    for other in range(max(2, width - _WIDEST_FAILURE), min(width + _WIDEST_FAILURE, MAX_WIDTH) + 1):
        with suppress(Exception):  # such as a width that its heads do not divide
            sizes[other] = count(other)
    yield from sorted(sizes.keys() - {width}, key=lambda other: abs(sizes[other] - target))


def runs(architecture: ModelSpec, settings: Config, signature: Signature, device: torch.device) -> bool:
    """Whether each of the user's layers takes a short batch."""
    predictor = architecture.build(settings, signature).to(device).eval()
    try:
        with torch.no_grad():
            for mixer in (module for module in predictor.modules() if isinstance(module, PluginLayer)):
                length = min(_SHORT, mixer.site.max_length)
                length -= length == mixer.width  # or a layer that confuses the two would run at this width alone
                mixer(torch.zeros(2, length, mixer.width, device=device), None)
    except Exception:
        return False
    return True


def count_parameters(architecture: ModelSpec, settings: Config, signature: Signature) -> int:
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
