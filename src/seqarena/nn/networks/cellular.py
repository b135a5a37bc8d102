"""What the Neural GPU and its successor share: a cell applied to the whole state once for each input symbol."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from seqarena.nn.kernels.padding import Lengths, Sequences
from seqarena.nn.kernels.precision import full_precision
from seqarena.utils.transfer import on_host

Penalties = dict[str, Float[Tensor, ""]]

_POSITIONS_IN_CACHE = 1024  # evaluated at one time on a CPU


class Cellular(nn.Module, ABC):
    @abstractmethod
    def evolve(self, x: Sequences, penalties: Penalties) -> Iterator[Sequences]:
        """The part of the state that is read, at the start and after each step. In training, fill `penalties`."""

    def final_state(self, x: Sequences, lengths: Lengths) -> tuple[Sequences, Penalties]:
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
        return torch.cat(finals), totals


class CellularLayer(nn.Module):
    """It sees the whole input, and takes one step for each position."""

    def __init__(self, cell: Cellular) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        return self.cell.final_state(x, lengths)[0]

    def with_penalty(self, x: Sequences, lengths: Lengths = None) -> tuple[Sequences, Float[Tensor, ""]]:
        """Also the relaxation or saturation cost, which training should add to its loss with a small weight."""
        state, penalties = self.cell.final_state(x, lengths)
        return state, sum(penalties.values(), x.new_zeros(()))
