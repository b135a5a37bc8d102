"""The size of the state of a user's layer that has no `step`, from what its scans and our kernels carry.

Their states may not be all that it remembers. So it reads two sequences that differ only before some *cut*, and at each
position from there on the second is handed the states that the first had. Whatever else it remembers then shows as a
difference in the outputs. One that ends within a few positions is a short convolution or the like, and keeping that
many inputs would be enough to go on. One that lasts is a memory of unknown size.
"""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map, tree_map_only

from seqarena.core.model import Predictor
from seqarena.examine.measures.decoding import state_bytes
from seqarena.models.stack import Stack
from seqarena.models.user_layers.plugin_adapters import PluginLayer, has_step
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.watching import Recurrence, watching_states
from seqarena.nn.stack.short_convolution import ShortConvolution
from seqarena.plugins.loading import describe_plugin_error
from seqarena.utils.watchdog import Stalled

LONGEST_WINDOW = 16
"""The most positions that a layer may remember outside its scans, and still be measured."""

_SHORTEST = 4
_SHAKE = 0.02


class UnseenState(Exception):
    """Its message goes on from "since"."""


@torch.no_grad()
def carried_bytes(predictor: Predictor, length: int, device: torch.device) -> int | None:
    """Of a causal stack, after one sequence of this length. None if a layer has neither a scan nor our `step`."""
    stack = getattr(predictor, "backbone", None)
    if not (isinstance(stack, Stack) and stack.causal and length >= _SHORTEST):
        return None
    stack.eval()
    x, other = torch.randn(2, 1, length, stack.width, generator=torch.Generator().manual_seed(0)).to(device)
    convolutions = (part for part in stack.modules() if isinstance(part, ShortConvolution) and part.taps)
    total = sum(x[0, 0].nbytes * (part.taps - 1) for part in convolutions)
    for mixer in stack.stack.mixers:
        if isinstance(mixer, PluginLayer):
            size = _of_users_layer(mixer, x, other)
        else:
            size = state_bytes(cast(Any, mixer).step(x, None)[1]) if has_step(mixer) else None
        if size is None:
            return None
        total += size
    return total


def _of_users_layer(layer: PluginLayer, x: Sequences, other: Sequences) -> int | None:
    whole = _Pass(x.shape[1])
    try:
        whole.run(layer, x)
        if not whole.sizes:
            return None
        shaken = _shaken(layer)
        # Just past the start of a chunk, of whatever size, a memory within chunks lasts longest.
        window = max(_window(shaken, x, other, cut) for cut in (1, x.shape[1] // 2 + 1))
    except (UnseenState, Stalled):
        raise
    except Exception as error:
        if not whole.sizes:
            return None
        raise UnseenState(f"it fails when its scans are run in pieces ({describe_plugin_error(error)})") from None
    return sum(whole.sizes) + window * x[0, 0].nbytes


def _shaken(layer: nn.Module) -> nn.Module:
    """A copy, in which no gate that starts at zero hides a path."""
    layer, generator = copy.deepcopy(layer), torch.Generator().manual_seed(0)
    for weight in layer.parameters():
        if weight.is_floating_point():
            weight.add_(torch.randn(weight.shape, generator=generator).to(weight), alpha=_SHAKE)
    return layer


def _window(layer: nn.Module, x: Sequences, other: Sequences, cut: int) -> int:
    """For how many positions the inputs before the cut reach the outputs, other than through the states."""
    length = x.shape[1]
    first = _Pass(length, range(cut, min(cut + LONGEST_WINDOW + 1, length)))
    y = first.run(layer, x)
    again = _Pass(length, first.borders, first.states).run(layer, torch.cat([other[:, :cut], x[:, cut:]], dim=1))
    # Equal numbers go through equal arithmetic, so there is no rounding to allow for.
    differing = (y != again)[0, cut:].any(dim=1).nonzero()
    window = int(differing[-1]) + 1 if len(differing) else 0
    if window > LONGEST_WINDOW or cut + window == length:
        raise UnseenState(
            "it also remembers outside its scans, as attention or a long convolution does, and has no "
            "step(x, state) that would show how much"
        )
    return window


class _Pass:
    """Runs each recurrence in pieces between `borders`. At each it keeps the state, or takes the next of `given`."""

    def __init__(self, length: int, borders: Sequence[int] = (), given: Sequence[Any] | None = None) -> None:
        self.length, self.borders, self._given = length, borders, given
        self.states: list[Any] = []
        self.sizes: list[int] = []
        """Of each recurrence's last state."""

    def run(self, layer: nn.Module, x: Sequences) -> Sequences:
        with watching_states(self._in_pieces):
            return layer(x.clone(), None).clone()

    def _in_pieces(self, recurrence: Recurrence, state: Any, *inputs: Tensor | None) -> tuple[Any, Any]:
        steps = next(each.shape[1] for each in inputs if each is not None)
        if steps % self.length:  # a multiple is several steps for each position
            raise UnseenState("one of its scans runs over something other than the positions, and it has no step")
        outputs = []
        for start, stop in pairwise(at * steps // self.length for at in (0, *self.borders, self.length)):
            if start:
                state = state if self._given is None else self._given[len(self.states)]
                self.states.append(tree_map_only(Tensor, Tensor.clone, state))
            with watching_states(None):
                y, state = recurrence(state, *(None if each is None else each[:, start:stop] for each in inputs))
            outputs.append(y)
        self.sizes.append(state_bytes(state))
        return tree_map(lambda *pieces: torch.cat(pieces, dim=1), *outputs), state
