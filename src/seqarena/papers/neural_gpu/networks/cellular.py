"""What the Neural GPU and its successor share: a cell applied to the whole state once for each input symbol."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from seqarena.core.model import ModelOutput, State
from seqarena.nn.backbone import Backbone, Encoded
from seqarena.nn.kernels.padding import Lengths, Sequences
from seqarena.nn.kernels.precision import full_precision
from seqarena.utils.transfer import on_host

Penalties = dict[str, Float[Tensor, ""]]

_POSITIONS_IN_CACHE = 1024  # evaluated at one time on a CPU


class Cellular(Backbone):
    has_causal_form = causal = False
    mixes_precision = False
    needs = (
        "train.optimizer", "train.beta2", "train.eps", "train.curriculum", "train.gradient_noise", "train.saturation",
        "train.feedback_steps", "model.dropout", "task.test_lengths", "task.valid_size",
    )  # fmt: skip

    @abstractmethod
    def evolve(self, x: Encoded, penalties: Penalties) -> Iterator[Sequences]:
        """The part of the state that is read, at the start and after each step. In training, fill `penalties`."""

    def forward(self, x: Encoded, *, lengths: Lengths, state: State | None, keep: int) -> ModelOutput:
        size, length = x.shape[:2]
        if lengths is not None:  # a row's depth is its own length, whatever it is padded to
            parts = [x[row : row + 1, :own] for row, own in enumerate(on_host(lengths).tolist())]
        else:
            parts = list(x.split(size if self.training or not x.is_cpu else max(1, _POSITIONS_IN_CACHE // length)))
        finals, totals = [], Penalties()
        for part in parts:
            penalties = Penalties()
            with full_precision(x):  # rounding would add up over thousands of steps
                (final,) = deque(self.evolve(part, penalties), maxlen=1)  # earlier states are dropped as it goes
            finals.append(functional.pad(final, (0, 0, 0, length - part.shape[1])))
            totals = {name: totals.get(name, 0) + cost * len(part) / size for name, cost in penalties.items()}
        return ModelOutput(torch.cat(finals), penalties=totals)

    def trace(self, x: Float[Tensor, "1 length input_width"]) -> Float[Tensor, "step length width"]:
        return torch.cat([state.clone() for state in self.evolve(x, {})])
