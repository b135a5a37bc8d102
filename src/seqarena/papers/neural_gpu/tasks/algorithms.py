"""The problems of Kaiser and Sutskever (2015), arXiv:1511.08228: their encoding, answers and hard cases.

Digit d has the id d + 1, and numbers are written least significant digit first.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int64
from numpy import ndarray
from numpy.random import Generator

PAD, PLUS, TIMES = 0, 11, 12
SYMBOLS = 13
_SMALL_DIGITS = 8

Digits = Int64[ndarray, " digit"]
Ids = Int64[ndarray, " length"]
Operands = tuple[Digits, ...]


def to_number(digits: Digits, base: int) -> int:
    number = 0
    for digit in digits[::-1].tolist():  # not through a string, whose length Python limits
        number = number * base + digit
    return number


def to_digits(number: int, base: int, size: int = 1) -> Digits:
    """With high zeros up to `size` digits, and no more."""
    digits: list[int] = []
    while number or len(digits) < size:
        number, digit = divmod(number, base)
        digits.append(digit)
    return np.array(digits, dtype=np.int64)


def padded(digits: Digits, length: int) -> Ids:
    return np.concatenate([digits + 1, np.full(length - len(digits), PAD)])


def runs(generator: Generator, base: int, size: int) -> Digits:
    """Random digits, each repeated for a while."""
    changes = generator.random(size) < generator.uniform(0, 0.4)
    return generator.integers(base, size=size + 1)[np.cumsum(changes)]


def _prefix(digits: Digits, count: int) -> Digits:
    return np.where(np.arange(len(digits)) < count, digits, 0)


@dataclass(frozen=True)
class Arithmetic:
    """Its size is the number of digits in each of two operands."""

    sign: str
    hard_sets = ("long-carry", "zero-padded", "all-ones", "symmetric")
    smallest = 1

    def calculate(self, a: int, b: int) -> int:
        return {"+": operator.add, "*": operator.mul}[self.sign](a, b)

    def length(self, size: int) -> int:
        """The number of symbols in an example of this size."""
        return 2 * size + 1

    def random(self, generator: Generator, base: int, size: int) -> Operands:
        return tuple(generator.integers(base, size=(2, size)))

    def hard(self, kind: str, first: bool, generator: Generator, base: int, size: int) -> Operands:
        """A member of a hard set. The `first` is its most extreme."""
        a, b = self.random(generator, base, size)
        top = np.full(size, base - 1)
        if kind == "long-carry" and self.sign == "+":  # a + b = base ** size: one carry crosses every digit
            a = top if first else np.concatenate([[max(a[0], 1)], a[1:]])
            return a, to_digits(base**size - to_number(a, base), base, size)
        if kind == "long-carry":  # a × b falls just short of a power of the base, and a × (b + 1) just past it
            factor = max(2, to_number(a[: max(1, min(size // 2, _SMALL_DIGITS))], base) | 1)
            factor = min(factor, base**size - 1)
            other = min(base**size // factor + 1, base**size - 1)
            return to_digits(factor, base, size), to_digits(other, base, size)
        if kind == "zero-padded":
            return tuple(_prefix(x, int(generator.integers(1, _SMALL_DIGITS + 1))) for x in (a, b))
        if kind == "all-ones":
            return tuple(_prefix(top, size if first else int(generator.integers(size // 2, size + 1))) for _ in "ab")
        return a, a

    def patterned(self, generator: Generator, base: int, size: int) -> Operands:
        """Training operands with the long runs that uniform digits almost never have."""
        a, b = (
            runs(generator, base, size) if generator.random() < 0.7 else x for x in self.random(generator, base, size)
        )
        if generator.random() < 0.4:  # stretches in which a carry passes on
            b = np.where(runs(generator, 4, size) > 0, base - 1 - a, b)
        return a, b

    def encode(self, operands: Operands, base: int, size: int) -> tuple[Ids, Ids]:
        """The input and the target, of equal length."""
        a, b = operands
        inputs = np.concatenate([a + 1, [PLUS if self.sign == "+" else TIMES], b + 1])
        return inputs, padded(to_digits(self.calculate(to_number(a, base), to_number(b, base)), base), len(inputs))


@dataclass(frozen=True)
class Rewriting:
    """As `Arithmetic`, for one string. Its size is the number of symbols, padding included."""

    rewrite: Callable[[Digits], Digits]
    growth: int = 1
    hard_sets = ("long-runs", "zero-padded", "all-ones", "symmetric")
    smallest = 2

    def length(self, size: int) -> int:
        return size

    def random(self, generator: Generator, base: int, size: int) -> Operands:
        return (generator.integers(base, size=size // self.growth),)

    def hard(self, kind: str, first: bool, generator: Generator, base: int, size: int) -> Operands:
        (digits,) = self.random(generator, base, size)
        count = len(digits)
        if kind == "long-runs":
            edges = np.sort(generator.integers(count, size=3))
            return ((digits[0] + np.searchsorted(edges, np.arange(count))) % base,)
        if kind == "zero-padded":
            return (_prefix(digits, int(generator.integers(1, _SMALL_DIGITS + 1))),)
        if kind == "all-ones":  # or all but one
            return (np.where(np.arange(count) == (-1 if first else generator.integers(count)), 0, base - 1),)
        return (np.where(np.arange(count) < count / 2, digits, digits[::-1]),)

    def patterned(self, generator: Generator, base: int, size: int) -> Operands:
        return (runs(generator, base, size // self.growth),)

    def encode(self, operands: Operands, base: int, size: int) -> tuple[Ids, Ids]:
        return padded(operands[0], size), padded(self.rewrite(operands[0]), size)


Problem = Arithmetic | Rewriting

ADD, MULTIPLY = Arithmetic("+"), Arithmetic("*")
COPY, REVERSE, SORT = Rewriting(np.copy), Rewriting(np.flip), Rewriting(np.sort)
DUPLICATE = Rewriting(lambda digits: np.tile(digits, 2), growth=2)
