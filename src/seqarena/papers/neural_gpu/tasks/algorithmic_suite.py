"""The six algorithmic tasks, and how a user types an input for them."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Float
from numpy.random import Generator
from pydantic import NonNegativeInt

from seqarena.core.prompting import Answerable, Prompt
from seqarena.papers.neural_gpu.tasks import algorithms
from seqarena.papers.neural_gpu.tasks.algorithmic import LARGEST, Algorithmic, AlgorithmicConfig
from seqarena.papers.neural_gpu.tasks.algorithms import PAD, Arithmetic, Ids, Operands, Rewriting, to_digits, to_number

_MOST_DECIMALS = 2000  # a product of two stays within what Python will print


def _spell(ids: Ids) -> str:
    """Digits as they stand, with _ for any padding that is not at the end."""
    return "".join("_" if index == PAD else str(index - 1) for index in ids.tolist()).rstrip("_")


class ArithmeticTask(Algorithmic, Answerable):
    problem: ClassVar[Arithmetic]

    def prompt(self, text: str) -> Prompt:
        number = rf"\s*([0-9]{{1,{_MOST_DECIMALS}}})\s*"
        match = re.fullmatch(number + (r"\+" if self.problem.sign == "+" else "[*x×]") + number, text)
        if not match:
            raise self.unreadable(text)
        numbers, base = [int(group) for group in match.groups()], self.settings.base
        size = len(to_digits(max(numbers), base))
        inputs, _ = self.problem.encode(tuple(to_digits(each, base, size) for each in numbers), base, size)
        note = f"Given as two numbers of {size} digits in base {base}; it was trained on up to {self.settings.length}."
        return Prompt(inputs, len(inputs), self.problem.calculate(*numbers), note)

    def reply(self, outputs: Float[np.ndarray, "length size"]) -> dict[str, Any]:
        ids = outputs.argmax(axis=1)
        spelt = _spell(ids)
        # Gaps and high zeros are scored as wrong, so they must not be shown as a tidy number.
        if not spelt or "_" in spelt or (len(spelt) > 1 and spelt.endswith("0")):
            return {"answer": f"not a number: {spelt or '_'} (low digit first, _ for padding)"}
        return {"answer": to_number(ids[: len(spelt)] - 1, self.settings.base)}


class RewritingTask(Algorithmic, Answerable):
    problem: ClassVar[Rewriting]
    input_form = "two or more digits of the task's base, as in 0010111"

    def prompt(self, text: str) -> Prompt:
        typed = re.sub(r"[\s,]", "", text)
        if not re.fullmatch(f"[0-{self.settings.base - 1}]{{2,{LARGEST}}}", typed):
            raise self.unreadable(text)
        digits = np.array([int(digit) for digit in typed])
        inputs, target = self.problem.encode((digits,), self.settings.base, len(digits) * self.problem.growth)
        return Prompt(inputs, len(inputs), _spell(target))

    def reply(self, outputs: Float[np.ndarray, "length size"]) -> dict[str, Any]:
        return {"answer": _spell(outputs.argmax(axis=1))}


class AdditionConfig(AlgorithmicConfig):
    ease_in: NonNegativeInt = 0
    """For this many steps the first operand is zero; its digits then appear gradually, over as many steps again."""


class BinaryAdd(ArithmeticTask):
    config_class = AdditionConfig
    settings: AdditionConfig
    problem = algorithms.ADD
    input_form = "a sum of two decimal numbers, as in 1234+987"

    def _eased(self, generator: Generator, operands: Operands, step: int) -> Operands:
        if step >= 2 * self.settings.ease_in:
            return operands
        a, b = operands
        return a * (generator.random(len(a)) < step / self.settings.ease_in - 1), b

    def training_only(self, split: str) -> Sequence[str]:
        return (*super().training_only(split), "ease_in")


class BinaryMul(ArithmeticTask):
    problem = algorithms.MULTIPLY
    input_form = "a product of two decimal numbers, as in 1234x987"


class BitCopy(RewritingTask):
    problem = algorithms.COPY


class BitReverse(RewritingTask):
    problem = algorithms.REVERSE


class BitDuplicate(RewritingTask):
    problem = algorithms.DUPLICATE


class BitSort(RewritingTask):
    problem = algorithms.SORT
