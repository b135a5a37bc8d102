"""A layer that is defined looking back. Where a task reads both ways, a second copy reads each row from its end."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any

from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Lengths, Sequences, both_directions
from seqarena.nn.kernels.shapes import check_input, check_step
from seqarena.nn.layers.base import Layer

_OUTERMOST = "_outermost_arguments"  # an attribute only while a layer is built


class OneWayLayer(Layer, ABC):
    """A base for recurrent layers. A subclass writes `advance`, and gets `forward` and `step`.

    If its constructor takes `width` and `causal`, then `causal=False` adds a second copy, which reads each row from its
    end, and a linear map that joins the two. The constructor itself need do nothing with `causal`.
    """

    no_weight_decay: tuple[str, ...] = ()
    """The names of the parameters that its authors exempt."""
    join: Linear
    _input_width: int | None = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "__init__" in vars(cls):
            cls.__init__ = _with_both_ways(cls.__init__)  # type: ignore[method-assign]

    def __init__(self) -> None:
        super().__init__()
        self.backwards: OneWayLayer | None = None

    @abstractmethod
    def advance(self, x: Sequences, state: Any) -> tuple[Sequences, Any]:
        """The outputs for the positions after those that `state` remembers, and the next state, batch first.

        `state` is None at the start of a sequence.
        """

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        """Rows are padded on the right to `lengths`."""
        check_input(self, x, self._input_width)
        if self.backwards is None:
            return self._advanced(x, None)[0]
        return self.join(both_directions(lambda x: self._advanced(x, None)[0], self.backwards, x, lengths))

    def step(self, x: Sequences, state: Any = None) -> tuple[Sequences, Any]:
        """The outputs for one or more further positions, and the state to pass with the next ones."""
        check_step(self, self.backwards is None, x, self._input_width, state)
        return self._advanced(x, state)

    def _advanced(self, x: Sequences, state: Any) -> tuple[Sequences, Any]:
        """A lone tensor of two rows would unpack without an error."""
        answer = self.advance(x, state)
        if not (isinstance(answer, tuple | list) and len(answer) == 2):
            raise TypeError(f"{type(self).__name__}.advance must return a pair: the outputs and the next state")
        return answer[0], answer[1]

    def optimizer_settings(self) -> dict[str, dict[str, float]]:
        return {name: {"weight_decay": 0.0} for name in self.no_weight_decay}


def _with_both_ways(constructor: Callable[..., None]) -> Callable[..., None]:
    """Constructors call their bases'. The first to end with `causal=False` adds the copy, as the outermost makes it."""
    signature = inspect.signature(constructor)

    @wraps(constructor)
    def build(self: OneWayLayer, *arguments: Any, **keywords: Any) -> None:
        given = signature.bind(self, *arguments, **keywords)
        given.apply_defaults()
        outermost = vars(self).setdefault(_OUTERMOST, given)
        constructor(self, *arguments, **keywords)
        self._input_width = width = self._input_width or given.arguments.get("width")
        if outermost is not None and self.backwards is None and not given.arguments.get("causal", True):
            if width is None:
                raise TypeError(f"to read both ways, the constructor of {type(self).__name__} needs a `width`")
            self.backwards, self.join = _looking_back(type(self), outermost), Linear(2 * width, width)
        if outermost is given:
            del vars(self)[_OUTERMOST]

    return build


def _looking_back(kind: type[OneWayLayer], given: inspect.BoundArguments) -> OneWayLayer:
    again = given.signature.bind(*given.args, **given.kwargs)
    if "causal" in again.arguments:
        again.arguments["causal"] = True
    layer = kind.__new__(kind)
    vars(layer)[_OUTERMOST] = None  # so it gets no copy of its own, wherever `causal` comes from
    kind.__init__(layer, *again.args[1:], **again.kwargs)
    del vars(layer)[_OUTERMOST]
    return layer
