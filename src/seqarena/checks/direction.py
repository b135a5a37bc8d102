"""Which way a user's layer looks, and whether padding disturbs it. Both decide how the stack treats it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from seqarena.models.stack.plugin_adapters import PluginLayer
from seqarena.training.runtime.devices import reseed

_LENGTH = 64
_NOISE = 0.1  # on the weights, which opens any gate that starts at zero
_ROUNDING = 1e-4  # of the largest output


@dataclass(frozen=True)
class Behaviour:
    only_looks_back: bool
    """A layer that mixes nothing does not look back either."""
    reads_padding: bool


@torch.no_grad()
def observe(mixer: PluginLayer, device: torch.device) -> Behaviour:
    """It changes the layer's weights, so give it one that is thrown away."""
    reseed(device, 0)
    for weight in mixer.parameters():
        if weight.is_floating_point():
            weight.add_(torch.randn_like(weight), alpha=_NOISE)
    mixer.eval()
    length = min(_LENGTH, mixer.site.max_length)
    x, other = torch.randn(2, 2, length, mixer.width, device=device)

    def run(inputs: Tensor, real: int | None = None) -> Tensor:
        reseed(device, 0)
        lengths = None if real is None else torch.full((len(inputs),), real, device=device)
        return mixer.padded(inputs.clone(), lengths).nan_to_num(0, 0, 0)

    y = run(x)

    def differs(part: Tensor, expected: Tensor) -> bool:
        return bool((part - expected).abs().max() > _ROUNDING * y.abs().max())

    cuts = sorted({1, length // 3, length // 2, length // 2 + 1, length - 1} - {0, length})
    ahead = any(differs(run(torch.cat([x[:, :cut], other[:, cut:]], 1))[:, :cut], y[:, :cut]) for cut in cuts)
    back = any(differs(run(torch.cat([other[:, :cut], x[:, cut:]], 1))[:, cut:], y[:, cut:]) for cut in cuts)
    try:
        disturbed = any(differs(run(x, cut)[:, :cut], run(x[:, :cut])) for cut in cuts)
    except (RuntimeError, ValueError, AssertionError, IndexError):  # it takes some lengths only
        disturbed = ahead
    return Behaviour(back and not ahead, disturbed and "lengths" not in mixer.asked)
