"""Elementary functions on vectors of float32, as LLVM's instructions. LLVM cannot vectorise the C library's own.

They are right to a few units in the last place, over the whole range, and keep infinities and NaN as the library does.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
FUSING = ("contract",)  # a product and a sum may become one instruction, but nothing is reordered
FLOAT, INT32 = ir.FloatType(), ir.IntType(32)


def _arithmetic(instruction: str, swapped: bool = False) -> Callable[["Lanes", Any], "Lanes"]:
    def emit(self: "Lanes", other: Any) -> "Lanes":
        sides = [self.value, self.like(other).value]
        return self.like(getattr(self.builder, instruction)(*sides[:: -1 if swapped else 1], flags=FUSING))

    return emit


class Lanes:
    """A vector, whose arithmetic is emitted as it is written. A plain number stands for a vector of it."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", True)

    def __neg__(self) -> "Lanes":
        return self.like(self.builder.fneg(self.value))

    def like(self, other: Any) -> "Lanes":
        if isinstance(other, int | float):
            other = self.value.type([float(other)] * self.value.type.count)
        return other if isinstance(other, Lanes) else Lanes(self.builder, other)

    def choose(self, comparison: str, other: Any, then: Any, otherwise: Any) -> "Lanes":
        """`then` where the comparison holds. With NaN, only `!=` does."""
        compare = self.builder.fcmp_unordered if comparison == "!=" else self.builder.fcmp_ordered
        holds = compare(comparison, self.value, self.like(other).value)
        return self.like(self.builder.select(holds, self.like(then).value, self.like(otherwise).value))

    def intrinsic(self, name: str, *others: "Lanes") -> "Lanes":
        values = [each.value for each in (self, *others)]
        return self.like(_call(self.builder, f"llvm.{name}.v{self.value.type.count}f32", values))

    def by_library(self, name: str, *others: "Lanes") -> "Lanes":
        """One lane at a time."""
        builder, result = self.builder, self.value
        for lane in map(INT32, range(result.type.count)):
            numbers = [builder.extract_element(each.value, lane) for each in (self, *others)]
            result = builder.insert_element(result, _call(builder, name, numbers), lane)
        return self.like(result)

    def integers(self, number: int | None = None) -> Any:
        """Its bits, or a vector of that number."""
        kind = ir.VectorType(INT32, self.value.type.count)
        return self.builder.bitcast(self.value, kind) if number is None else kind([number] * kind.count)

    def from_bits(self, bits: Any) -> "Lanes":
        return self.like(self.builder.bitcast(bits, self.value.type))


def _call(builder: Any, name: str, values: Sequence[Any]) -> Any:
    kind = ir.FunctionType(values[0].type, [each.type for each in values])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), values)


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """From the constant term up."""
    total = x.like(coefficients[-1])
    for each in reversed(coefficients[:-1]):
        total = total * x + each
    return total


def exp(x: Lanes, saturating: bool = False) -> Lanes:
    """2ⁿ · exp(r), where r = x − n ln 2 is small enough for seven terms of the series.

    `saturating` is a little faster, and stops at 1.6e-38 and 1.7e38 instead of going on to zero and infinity.
    """
    builder, (low, high) = x.builder, (-87, 88) if saturating else (-104, 89)
    x = x.choose("<", low, low, x)
    x = x.choose(">", high, high, x)
    offset = 1.5 * 2**23 + (127 if saturating else 254)  # adding it rounds, and leaves n in the lowest bits
    shifted = x * (1 / math.log(2)) + offset
    n, coarse = shifted - offset, 355 / 512  # the part of ln 2 that n multiplies without rounding
    result = _polynomial(n * (coarse - math.log(2)) + (n * -coarse + x), [1 / math.factorial(i) for i in range(7)])
    exponents = [shifted.integers()]
    if not saturating:  # 2ⁿ itself may be out of range, and its two halves are not
        half = builder.lshr(exponents[0], x.integers(1))
        exponents = [half, builder.sub(exponents[0], half)]
    for each in exponents:
        result = result * x.from_bits(builder.shl(each, x.integers(23)))
    return result


def sigmoid(x: Lanes, saturating: bool = False) -> Lanes:
    return 1 / (1 + exp(-x, saturating))


def expm1(x: Lanes) -> Lanes:
    series = x * _polynomial(x, [1 / math.factorial(i) for i in range(1, 8)])
    return x.intrinsic("fabs").choose("<", 0.35, series, exp(x) - 1)


def tanh(x: Lanes) -> Lanes:
    size = x.intrinsic("fabs")
    below_one = expm1(-2 * size.choose(">", 10, 10, size))
    return (below_one / (below_one + 2)).intrinsic("copysign", x)


def log(x: Lanes) -> Lanes:
    """n ln 2 + 2 artanh((m − 1) / (m + 1)), where x = 2ⁿ m with m between √½ and √2."""
    builder, root_half = x.builder, x.integers(0x3F3504F3)
    bits = builder.sub(x.choose("<", 2**-126, x * 2**23, x).integers(), root_half)
    n = x.like(builder.sitofp(builder.ashr(bits, x.integers(23)), x.value.type)) - x.choose("<", 2**-126, 23, 0)
    m = x.from_bits(builder.add(builder.and_(bits, x.integers(2**23 - 1)), root_half))
    s = (m - 1) / (m + 1)
    result = n * math.log(2) + s * _polynomial(s * s, [2 / i for i in (1, 3, 5, 7, 9)])
    return x.choose(">", 0, x.choose("<", math.inf, result, x), x.choose("==", 0, -math.inf, math.nan))


def log1p(x: Lanes) -> Lanes:
    """The quotient undoes the rounding of 1 + x."""
    rounded = 1 + x
    return rounded.choose("==", 1, x, x.choose("==", math.inf, x, log(rounded) * (x / (rounded - 1))))


def softplus(x: Lanes) -> Lanes:
    return x.choose("<", 0, 0, x) + log1p(exp(-x.intrinsic("fabs")))


def erf(x: Lanes) -> Lanes:
    """Its series near zero, and beyond that formula 7.1.26 of Abramowitz and Stegun."""
    size = x.intrinsic("fabs")
    series = [2 / math.sqrt(math.pi) * (-1) ** i / (math.factorial(i) * (2 * i + 1)) for i in range(7)]
    t = 1 / (1 + 0.3275911 * size)
    tail = t * _polynomial(t, [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]) * exp(-(x * x))
    return size.choose("<", 0.6, x * _polynomial(x * x, series), (1 - tail).intrinsic("copysign", x))
