"""The Neural GPU with diagonal gates, of Freivalds and Liepins (2017), arXiv:1702.08727.

One cell of width 3 updates the state once for each input symbol:

    s ← u ⊙ shift(s) + (1 − u) ⊙ dropout(clip(U ∗ (r ⊙ s) + b, −1, 1)),   u, r = clip((U′ ∗ s + b′ + 1) / 2, 0, 1)

The shift moves a third of the channels right and a third left. The penalty `saturation` is the sum of
max(0, |x| − 0.9) over everything that is clipped, divided by length² × batch.
Departures from the authors' code: the state is never masked by the target, and the weights start smaller.
`extra_steps`, `input_at_rest` and `noise` are new, and off by default.
"""

from collections.abc import Iterator

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional

from seqarena.core.config import Fraction
from seqarena.nn.kernels.diagonal_gru import SATURATION_LIMIT, take_step, unroll, unroll_plainly
from seqarena.nn.kernels.dropout import Dropout, dropout_mask, uniform_noise
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.networks.cellular import Cellular, CellularLayer, Penalties
from seqarena.nn.networks.config import MAX_WIDTH, NetworkConfig

_WITHOUT_STRIDED_WRITES = ("mps",)  # some versions drop such writes without an error
_RESET_BIAS = 0.5
_INITIAL_SCALE = 0.3  # of Glorot's; signals then cross the state undisturbed at first, and it learns sooner


class DngpuConfig(NetworkConfig):
    width: int = Field(48, ge=3, le=MAX_WIDTH, multiple_of=3)
    """Channels of the state, a multiple of 3; --params sets it."""
    extra_steps: NonNegativeInt = 0
    """Train for up to this many further steps, at random, so that a finished answer learns to stay."""
    extra_share: Fraction = 1.0
    """The share of batches that get them. The others keep the answer on time."""
    input_at_rest: bool = False
    """Write the input only into the third of the channels that does not shift, so that moving it must be learnt."""
    noise: NonNegativeFloat = 0.0
    """The deviation of noise on the state after each step of training."""
    update_bias: float = 0.7
    """Added to the update gate before it is clipped; 1 would keep the whole state."""

    def inactive(self) -> dict[str, str]:
        return super().inactive() | ({} if self.extra_steps else {"extra_share": "model.extra_steps above 0"})


class DngpuCell(Cellular):
    def __init__(self, settings: DngpuConfig, inputs: int) -> None:
        super().__init__()
        self.width = width = settings.width
        self.extra_steps, self.extra_share, self.noise = settings.extra_steps, settings.extra_share, settings.noise
        self.empty = width // 3 if settings.input_at_rest else 0  # channels at each end that the input leaves out
        self.inward = nn.Linear(inputs, width - 2 * self.empty)
        self.gates = nn.Conv1d(width, 2 * width, 3)
        self.candidate = nn.Conv1d(width, width, 3)
        self.dropout = Dropout(settings.dropout)
        with torch.no_grad():
            for convolution in (self.gates, self.candidate):
                assert convolution.bias is not None
                convolution.weight.uniform_(-_INITIAL_SCALE / width**0.5, _INITIAL_SCALE / width**0.5)
                convolution.bias.zero_()
        self.offsets: Tensor
        offsets = torch.tensor([_RESET_BIAS, settings.update_bias]).repeat_interleave(width)
        self.register_buffer("offsets", offsets, persistent=False)

    def _weights(self) -> tuple[Tensor, ...]:
        gates, candidate = (
            weight.unsqueeze(2).contiguous(memory_format=torch.channels_last)
            for weight in (self.gates.weight / 2, self.candidate.weight)
        )
        assert self.gates.bias is not None
        assert self.candidate.bias is not None
        return gates, (self.gates.bias + self.offsets + 1) / 2, candidate, self.candidate.bias

    def _draw_extra_steps(self) -> int:
        if self.extra_share < 1 and float(torch.rand(())) >= self.extra_share:
            return 0
        return int(torch.randint(self.extra_steps + 1, ()))

    def evolve(self, x: Sequences, penalties: Penalties) -> Iterator[Sequences]:
        size, length = x.shape[:2]
        raw, weights = functional.pad(self.inward(x), (self.empty, self.empty)), self._weights()
        start = self.dropout(raw.clamp(-1, 1))
        yield start
        plainly = x.device.type in _WITHOUT_STRIDED_WRITES
        if self.training or torch.is_grad_enabled():
            steps = length + (self._draw_extra_steps() if self.training else 0)
            rate = self.dropout.rate if self.training else 0.0
            masks = dropout_mask(start, (steps, *start.shape), rate) if rate else None
            noise = uniform_noise(start, (steps, *start.shape), self.noise) if self.training and self.noise else None
            final, cost = (unroll_plainly if plainly else unroll)(start, masks, noise, steps, *weights)
            first_cost = length * functional.softshrink(raw, SATURATION_LIMIT).abs().sum()
            penalties["saturation"] = (first_cost + cost) / (length**2 * size)
            yield final
            return
        if plainly:
            for _ in range(length):
                yield (start := unroll_plainly(start, None, None, 1, *weights)[0])
            return
        # Three buffers serve all the steps, so memory does not grow with their number.
        state, gated, spare = start.new_zeros(3, size, length + 2, self.width).unbind()
        state[:, 1:-1] = start
        for _ in range(length):
            take_step(state, weights, None, gated, spare, remember=False)
            state, spare = spare, state
            yield state[:, 1:-1]


class DNGPU(CellularLayer):
    """The Neural GPU with diagonal gates (Freivalds and Liepins, 2017). `width` is a multiple of 3."""

    def __init__(self, width: int, *, dropout: float = 0.0) -> None:
        super().__init__(DngpuCell(DngpuConfig(width=width, dropout=dropout), width))
