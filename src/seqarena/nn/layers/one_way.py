"""A layer that is defined looking back. Where a task reads both ways, a second copy reads each row from its end."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Lengths, Sequences, both_directions
from seqarena.nn.kernels.shapes import check_input, check_step
from seqarena.nn.layers.base import Layer

Constructor = TypeVar("Constructor", bound=Callable[..., None])


class OneWayLayer(Layer, ABC):
    """A subclass writes `advance`, and decorates its `__init__(width, causal, *, ...)` with `both_ways`."""

    no_weight_decay: tuple[str, ...] = ()
    """The names of the parameters that its authors exempt."""
    join: Linear
    _input_width: int | None = None

    def __init__(self) -> None:
        super().__init__()
        self.backwards: OneWayLayer | None = None

    @abstractmethod
    def advance(self, x: Sequences, state: Any) -> tuple[Sequences, Any]:
        """The outputs for the positions after those that `state` remembers, and the next state, batch first."""

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        """Rows are padded on the right to `lengths`."""
        check_input(self, x, self._input_width)
        if self.backwards is None:
            return self.advance(x, None)[0]
        return self.join(both_directions(lambda x: self.advance(x, None)[0], self.backwards, x, lengths))

    def step(self, x: Sequences, state: Any = None) -> tuple[Sequences, Any]:
        """The outputs for one or more further positions, and the state to pass with the next ones."""
        check_step(self, self.backwards is None, x, self._input_width, state)
        return self.advance(x, state)

    def optimizer_settings(self) -> dict[str, dict[str, float]]:
        return {name: {"weight_decay": 0.0} for name in self.no_weight_decay}


def both_ways(constructor: Constructor) -> Constructor:
    """With `causal=False`, add a copy with weights of its own, and a linear map that joins the two."""

    @wraps(constructor)
    def build(self: OneWayLayer, width: int, causal: bool = True, **options: Any) -> None:
        constructor(self, width, causal, **options)
        self._input_width = width
        if not causal:
            self.backwards = cast(Any, type(self))(width, **options)
            self.join = Linear(2 * width, width)

    return cast(Constructor, build)
