"""What a task offers so that a trained model can answer a user's own input."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Float, Shaped
from numpy import ndarray

from seqarena.utils.errors import InputError


@dataclass(frozen=True)
class Prompt:
    inputs: Shaped[ndarray, "length ..."]
    read: int = 1
    """How many of the last positions hold the answer."""
    expected: Any = None
    """The right answer, where the input decides it."""
    note: str = ""
    segments: Shaped[ndarray, " length"] | None = None


class Answerable(ABC):
    input_form: ClassVar[str]
    """What to type, with an example."""

    def unreadable(self, text: str) -> InputError:
        shown = text if len(text) <= 60 else f"{text[:57]}..."
        return InputError(f"Cannot read the input '{shown}'. Give {self.input_form}.")

    @abstractmethod
    def prompt(self, text: str) -> Prompt:
        """Read what the user typed, or raise `unreadable`."""

    @abstractmethod
    def reply(self, outputs: Float[ndarray, "read size"]) -> dict[str, Any]:
        """The head's outputs as an `answer`, and perhaps the `probabilities` of the likeliest ones."""


class Continuable(Answerable):
    """For tasks whose answer is the next input."""

    @abstractmethod
    def draw(
        self, output: Float[ndarray, " size"], temperature: float, generator: np.random.Generator
    ) -> Shaped[ndarray, "..."]:
        """The next element: the likeliest at temperature 0, and a sample from the model at 1."""

    @abstractmethod
    def spell(self, elements: Shaped[ndarray, "length ..."]) -> str: ...
