"""Finds the width at which a model has a given number of parameters."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from seqarena.core.config import Config
from seqarena.core.equal_cost import SIZE_TOLERANCE
from seqarena.core.model import ModelSpec
from seqarena.core.overrides import parse_size
from seqarena.core.signature import Signature
from seqarena.models.user_layers.plugin_adapters import PluginLayer
from seqarena.nn.networks.config import MAX_WIDTH
from seqarena.training.runtime.devices import is_out_of_memory
from seqarena.utils.errors import InputError
from seqarena.utils.watchdog import Stalled

MAX_PARAMETERS = 2_000_000_000
_WIDEST_GAP = 128  # between widths that a model accepts
_WIDEST_FAILURE = 32  # to either side, of widths that build and do not run
_SHORT = 64
_LONG = 128  # kernels often change above a chunk of 64
_ROUND = 8  # what tensor cores and most fused kernels want


def fit_size(
    architecture: ModelSpec,
    settings: Config,
    signature: Signature,
    size: int | str | None,
    label: str,
    device: torch.device | None = None,
    rounded: bool = True,
) -> tuple[Config, int]:
    """The settings at the width nearest to `size`, if one is given, and their number of parameters.

    With `rounded`, a multiple of 8 within the tolerance comes first. On `device`, a user's layer is tried at that
    width, since it may build at one that it cannot run at.
    """
    if size is not None:
        if "width" not in type(settings).model_fields:
            raise InputError(f"The size of {architecture.name} is fixed. Leave --params out.")
        require_within_limit(target := parse_size(size), architecture.name)

        @cache
        def count(width: int) -> int:
            return count_parameters(architecture, settings.changed(width=width), signature)

        nearest = nearest_width(count, target)
        candidates = chain(
            _round_widths(nearest, count, target) if rounded else (), _nearest_first(nearest, count, target)
        )
        if architecture.is_plugin and device is not None:
            running = (w for w in candidates if runs(architecture, settings.changed(width=w), signature, device))
            width = next(running, nearest)
        else:
            width = next(candidates)
        settings = settings.changed(width=width)
    parameters = count_parameters(architecture, settings, signature)
    require_within_limit(parameters, label)
    return settings, parameters


def size_warnings(parameters: int, size: int | str | None) -> list[str]:
    if size is None or _is_near(parameters, target := parse_size(size)):
        return []
    return [
        f"the nearest size is {parameters:,} parameters, {parameters / target - 1:+.0%} from the {target:,} asked for"
    ]


def _is_near(parameters: int, target: int) -> bool:
    return abs(parameters - target) <= SIZE_TOLERANCE * target


def _multiples_around(width: int, factor: int) -> set[int]:
    return {each for each in (width // factor * factor, -(-width // factor) * factor) if each}


def _by_distance(widths: Iterable[int], count: Callable[[int], int], target: int) -> list[int]:
    sizes = {}
    for width in sorted(widths):
        with suppress(Exception):  # such as a width that its heads do not divide
            sizes[width] = count(width)
    return sorted(sizes, key=lambda width: abs(sizes[width] - target))


def _round_widths(nearest: int, count: Callable[[int], int], target: int) -> list[int]:
    widths = _by_distance(_multiples_around(nearest, _ROUND), count, target)
    return [width for width in widths if _is_near(count(width), target)]


def _nearest_first(width: int, count: Callable[[int], int], target: int) -> Iterator[int]:
    yield width
    near = range(max(2, width - _WIDEST_FAILURE), min(width + _WIDEST_FAILURE, MAX_WIDTH) + 1)
    others = {*near, *_multiples_around(width, _WIDEST_GAP // 2), *_multiples_around(width, _WIDEST_GAP)}
    yield from _by_distance(others - {width}, count, target)


def _mixers(architecture: ModelSpec, settings: Config, signature: Signature, device: torch.device) -> list[PluginLayer]:
    predictor = architecture.build(settings, signature).to(device)
    return [module for module in predictor.modules() if isinstance(module, PluginLayer)]


def _takes(mixer: PluginLayer, length: int, device: torch.device, in_bf16: bool = False) -> bool:
    """In both modes, since a layer may keep its fused kernel for training."""
    length = min(length, mixer.site.max_length)
    length -= length == mixer.width  # or a layer that confuses the two would run at this width alone
    before, mixer.autocast = mixer.autocast, mixer.autocast or in_bf16
    try:
        with torch.no_grad():
            for training in (False, True):
                mixer.train(training)(torch.zeros(2, length, mixer.width, device=device), None)
    except Stalled:
        raise
    except Exception as error:
        return is_out_of_memory(error)  # no width or precision is to blame, and the run will record it
    finally:
        mixer.autocast = before
    return True


def runs(architecture: ModelSpec, settings: Config, signature: Signature, device: torch.device) -> bool:
    """Whether each of the user's layers takes a short batch, in one precision or the other."""
    mixers = _mixers(architecture, settings, signature, device)
    return all(_takes(mixer, _SHORT, device) or _takes(mixer, _SHORT, device, in_bf16=True) for mixer in mixers)


def autocast_fields(
    architecture: ModelSpec, settings: Config, signature: Signature, device: torch.device, fixed: Collection[str]
) -> dict[str, bool]:
    """Those to switch on, for the user's layers that run in bf16 at a length at which they do not in float32."""

    def needs_it(mixer: PluginLayer) -> bool:
        failing = [length for length in (_SHORT, _LONG) if not _takes(mixer, length, device)]
        if any(_takes(mixer, length, device, in_bf16=True) for length in failing):
            return True
        own = mixer.site.max_length  # it may take no other length
        return bool(failing) and not _takes(mixer, own, device) and _takes(mixer, own, device, in_bf16=True)

    mixers = _mixers(architecture, settings, signature, device) if architecture.is_plugin else []
    unset = (mixer for mixer in mixers if mixer.fields["autocast"] not in fixed)
    return {mixer.fields["autocast"]: True for mixer in unset if needs_it(mixer)}


def all_in_bf16(architecture: ModelSpec, settings: Config, signature: Signature) -> dict[str, bool]:
    if not architecture.is_plugin:
        raise InputError("train.precision applies only to the check of a layer of your own. Leave it out.")
    return {mixer.fields["autocast"]: True for mixer in _mixers(architecture, settings, signature, torch.device("cpu"))}


class _NoNormalDraws(TorchFunctionMode):
    """On the meta device they give no numbers, and still take most of the time of a build."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function is torch.nn.init.normal_ and kwargs["tensor"].is_meta:
            return kwargs["tensor"]
        return function(*args, **(kwargs or {}))


def count_parameters(architecture: ModelSpec, settings: Config, signature: Signature) -> int:
    try:
        with torch.device("meta"), _NoNormalDraws():  # shapes only, so that no size can exhaust the memory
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
