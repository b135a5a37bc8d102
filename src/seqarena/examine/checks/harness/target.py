"""What a check is made on: a user's bare layer or a whole model, as a repeatable function of real inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput, Predictor
from seqarena.core.signature import Bits, Images, Signature, Tokens
from seqarena.examine.checks.harness.float64 import float64_copy, in_float64
from seqarena.examine.faults import ignoring_faults, succeeds
from seqarena.examine.measures.offsets import position_shape, run_with_offset, token_table
from seqarena.models.user_layers.plugin_adapters import PluginLayer
from seqarena.nn.kernels.watching import hearing_refusals
from seqarena.training.runtime.devices import reseed

T = TypeVar("T")
Inputs = Float[Tensor, "rows length ..."]
Outputs = Float[Tensor, "rows position width"]

# Shares of the largest output below which a change counts as none.
COARSE = 1e-4
_FINE = 1e-10
_FINEST_IN_FLOAT32 = 5e-7
COARSEST = 5e-2
"""No honest rounding goes beyond this, in bf16 either."""

_NUDGE = 2**-8  # about a step of bf16
_WORST_OVER_TYPICAL = 4
_SYMBOLS = 32  # few, so that they recur


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckTarget(ABC):
    awkward_lengths: ClassVar[tuple[int, ...]] = (1, 2, 3, 5, 8, 17, 32, 33, 64, 100, 129)
    module: nn.Module
    device: torch.device
    longest: int
    rebuild: Callable[[int], "CheckTarget"] | None = None
    """The same part of an untrained model that is built from a seed."""
    original: "CheckTarget | None" = None
    """For a copy that runs in float64, what it is a copy of."""
    floor: float = COARSE
    _taken: dict[tuple[int, int, bool], bool] = field(default_factory=dict, init=False)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """That of the input at one position."""

    @property
    @abstractmethod
    def steps(self) -> bool: ...

    @abstractmethod
    def _forward(self, x: Inputs, lengths: Sequence[int] | None) -> Outputs: ...

    @abstractmethod
    def _step(self, x: Inputs, state: Any) -> tuple[Outputs, Any]: ...

    @property
    def lengths(self) -> list[int]:
        """Those worth trying: even, odd, and on either side of a power of two."""
        return sorted({n for n in (*self.awkward_lengths, self.longest - 1, self.longest) if 1 <= n <= self.longest})

    def random_inputs(self, rows: int, length: int, seed: int = 0) -> Inputs:
        generator = torch.Generator().manual_seed(seed)
        return torch.randn(rows, length, *self.shape, generator=generator, dtype=torch.float32).to(self.device)

    def unlike(self, x: Inputs) -> Inputs:
        """Other sizes and the opposite signs, so that no sign or argmax stays the same by chance."""
        return self.random_inputs(len(x), x.shape[1], seed=1).copysign(-x)

    def track(self, x: Inputs, lengths: Sequence[int] | None = None, training: bool = False, seed: int = 0) -> Outputs:
        """The outputs with their graph. The same seed gives the same dropout."""
        with self._prepared(training, seed):
            return self._forward(self._own(x), lengths)

    @torch.no_grad()
    def __call__(
        self, x: Inputs, lengths: Sequence[int] | None = None, training: bool = False, seed: int = 0
    ) -> Outputs:
        """The outputs, with the running statistics that training mode updates put back."""
        saved = self.module.state_dict() if training else {}
        before = {name: buffer.clone() for name, buffer in self.module.named_buffers() if name in saved}
        y = self.track(x, lengths, training, seed).clone()  # a layer may reuse the memory
        for name, buffer in self.module.named_buffers():
            if name in before and before[name].shape == buffer.shape:
                buffer.copy_(before[name])
        return y

    @torch.no_grad()
    def step_through(self, pieces: Sequence[Inputs]) -> Outputs:
        state, outputs = None, []
        with self._prepared(training=False, seed=0):
            for piece in pieces:
                y, state = self._step(self._own(piece), state)
                outputs.append(y.clone())
        return torch.cat(outputs, dim=1)

    @contextmanager
    def _prepared(self, training: bool, seed: int) -> Iterator[None]:
        self.module.train(training)
        reseed(self.device, seed)
        # That `scan` does not compile in a precision that a check has chosen is nothing to warn of.
        with in_float64() if self.original else nullcontext(), hearing_refusals():
            yield

    def _own(self, x: Inputs) -> Inputs:
        """A copy, since a layer may write into its input."""
        return x.to(torch.float64 if self.original else x.dtype, copy=True, memory_format=torch.contiguous_format)

    def takes(self, length: int, rows: int = 2, training: bool = False) -> bool:
        """A crash at some shape is one check's finding, and the others go round it."""
        if (key := (length, rows, training)) not in self._taken:
            self._taken[key] = succeeds(lambda: self(self.random_inputs(rows, length), training=training))
        return self._taken[key]

    def usable_length(self, at_most: int) -> int:
        """The longest that it takes within the bound, or else the one that it was built for."""
        return next((n for n in reversed(self.lengths) if 1 < n <= at_most and self.takes(n)), self.longest)

    def varies(self, seed: int) -> bool:
        """Whether it gives other outputs after another batch, with this seed in place of 0."""
        x = self.random_inputs(2, self.usable_length(8))
        first, _, again = self(x), self(x + 1), self(x, seed=seed)
        return gap(first, again) > COARSE

    @cached_property
    def rounding(self) -> float:
        """How far two ways of computing its outputs may differ by its own rounding, as a share of the largest.

        Over a small nudge, a smooth function is a straight line, so what bends it is rounding. The median leaves out
        the kinks of a ReLU and the flips of an argmax. A layer may take another kernel for longer inputs.
        """
        bends = [0.0]
        for length in {self.usable_length(33), self.usable_length(129)}:
            x, nudge = self.random_inputs(2, length), _NUDGE * self.random_inputs(2, length, seed=3)
            before, y, after = (finite(self(each)) for each in (x - nudge, x, x + nudge))
            if (live := y != 0).any():
                bends.append(((before + after - 2 * y)[live].abs().median() / y[live].abs().median()).item())
        return min(COARSEST, _WORST_OVER_TYPICAL * max(bends))

    @cached_property
    def _twin(self) -> Self:
        return replace(self, module=float64_copy(self.module), original=self, floor=_FINE)

    def finely(self, probe: Callable[["CheckTarget"], T]) -> T:
        """Probe it in float64 if it can be copied and run so, which no layer has to allow."""
        with ignoring_faults():
            return probe(self._twin)
        return probe(replace(self, floor=_FINEST_IN_FLOAT32) if isinstance(self, LayerTarget) else self)


@dataclass(frozen=True, eq=False, kw_only=True)
class LayerTarget(CheckTarget):
    """A user's layer without the blocks around it, given padding just as a run gives it."""

    module: PluginLayer

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.module.width,)

    @property
    def steps(self) -> bool:
        return self.module.steps

    def _forward(self, x: Inputs, lengths: Sequence[int] | None) -> Outputs:
        return self.module(x, None if lengths is None else torch.tensor(lengths, device=self.device))

    def _step(self, x: Inputs, state: Any) -> tuple[Outputs, Any]:
        return self.module.step(x, state)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelTarget(CheckTarget):
    """A predictor without its head. On a pooled task its outputs have one position."""

    awkward_lengths = (1, 2, 8, 33, 64)  # fewer, since each pass costs more
    module: Predictor
    signature: Signature
    carries: bool = False
    """Whether it starts from the state that an earlier segment left."""
    on_symbols: bool = False
    """Whether it gets its task's tokens or chords: noise never repeats a value, and a leak may wait for that."""

    @property
    def shape(self) -> tuple[int, ...]:
        return position_shape(self.module, self.signature)

    @property
    def steps(self) -> bool:
        return self.module.steps

    @property
    def lengths(self) -> list[int]:
        return [self.longest] if isinstance(self.signature.inputs, Images) else super().lengths

    @torch.no_grad()
    def random_inputs(self, rows: int, length: int, seed: int = 0) -> Inputs:
        inputs, targets, fixed = self.signature.inputs, self.signature.targets, torch.Generator().manual_seed(0)
        if self.on_symbols and isinstance(inputs, Tokens):
            table = token_table(self.module, inputs).weight
            symbols = table[torch.randperm(inputs.size, generator=fixed)[:_SYMBOLS]] - table[0]  # added to token 0
        elif self.on_symbols and isinstance(targets, Bits):
            symbols = (torch.rand(_SYMBOLS, inputs.size, generator=fixed) < targets.rate).to(self.device)
        else:
            return super().random_inputs(rows, length, seed)
        chosen = torch.randint(len(symbols), (rows, length), generator=torch.Generator().manual_seed(seed))
        return symbols.float()[chosen]

    def unlike(self, x: Inputs) -> Inputs:
        return self.random_inputs(len(x), x.shape[1], seed=1) if self.on_symbols else super().unlike(x)

    def _forward(self, x: Inputs, lengths: Sequence[int] | None) -> Outputs:
        earlier = self._own(self.random_inputs(len(x), self.longest, seed=99)) if self.carries else None
        return self._run(x, lengths, None if earlier is None else self._run(earlier, None, None)[1])[0]

    def _step(self, x: Inputs, state: Any) -> tuple[Outputs, Any]:
        return self._run(x, None, state, stepping=True)

    def _run(self, x: Inputs, lengths: Sequence[int] | None, state: Any, stepping: bool = False) -> tuple[Outputs, Any]:
        pooled, tokens = self.signature.pooled, isinstance(self.signature.inputs, Tokens)
        blank = np.zeros(x.shape[:2], np.int64) if tokens else np.zeros(x.shape, np.float32)
        scored, ends = None if pooled else np.ones(x.shape[:2], bool), None if lengths is None else np.array(lengths)
        model_input = ModelInput.of(Batch(blank, np.empty(0), scored, ends), self.device)
        output = run_with_offset(self.module, self.signature, model_input, x, state, stepping)
        return output.hidden.unflatten(0, (-1, 1) if pooled else x.shape[:2]), output.state


def finite(y: Tensor) -> Tensor:
    """NaN compares as neither large nor small, and must not hide what the other values show."""
    return y.nan_to_num(0, 0, 0)


def gap(expected: Outputs, found: Outputs) -> float:
    """The largest difference, as a share of the largest output."""
    expected, found = finite(expected), finite(found)
    scale = max(expected.abs().max().item(), found.abs().max().item())
    return (found - expected).abs().max().item() / scale if scale else 0.0
