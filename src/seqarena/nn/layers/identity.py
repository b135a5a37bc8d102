"""The control: a layer that mixes nothing. What it scores is the work of the stack around it."""

from seqarena.nn.kernels.padding import Lengths, Sequences
from seqarena.nn.layers.base import Layer


class Identity(Layer):
    receptive_field = 1

    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        return x

    def step(self, x: Sequences, state: None = None) -> tuple[Sequences, None]:
        return x, None
