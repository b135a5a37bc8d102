"""PyTorch's elementwise operations as values. Where one has a kink, its branches give PyTorch's own gradient there."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from seqarena.nn.kernels.scan.graph import Value, apply, number, where
from seqarena.nn.kernels.scan.refusal import CannotCompile

_OWN = "abs ceil cos erf exp expm1 floor log log1p neg sigmoid sign sin sqrt tanh trunc atan2 fmod eq ne lt le".split()  # noqa: SIM905
_LARGEST = (2 - 2**-23) * 2**127


def _clamp(x: Value, low: Any = None, high: Any = None) -> Value:
    x = x if low is None else where(x < low, low, x)
    return x if high is None else where(x > high, high, x)


def _hardtanh(x: Value, low: float, high: float) -> Value:
    return where(x <= low, low, where(x >= high, high, x))


def _power(x: Any, exponent: Any) -> Value:
    if isinstance(exponent, Value) or not (exponent in (0.5, -0.5) or exponent in range(-4, 9)):
        return apply("pow", x, exponent)
    base = apply("sqrt", x) if abs(exponent) == 0.5 else x
    return reduce(Value.__mul__, [base if exponent > 0 else 1 / base] * math.ceil(abs(exponent)), number(1))


def _divide(x: Value, y: Any, rounding: str | None = None) -> Value:
    if rounding:
        raise CannotCompile("divides with rounding")
    return number(x) / y


def _round(x: Value, decimals: int = 0) -> Value:
    if decimals:
        raise CannotCompile("rounds to decimals")
    return apply("rint", x)


def _elu(x: Value, alpha: float, scale: float = 1, input_scale: float = 1) -> Value:
    return where(x > 0, scale * x, alpha * scale * apply("expm1", input_scale * _clamp(x, high=0)))


def _gelu(x: Value, approximate: str) -> Value:
    if approximate == "tanh":
        return 0.5 * x * (1 + apply("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + apply("erf", x * math.sqrt(0.5)))


def _softplus(x: Value, beta: float, threshold: float) -> Value:
    return where(beta * x > threshold, x, apply("softplus", beta * x) * (1 / beta))


def _lerp(start: Value, end: Value, weight: Any) -> Value:
    weight, step = number(weight), end - start
    return where(apply("abs", weight) < 0.5, start + weight * step, end - step * (1 - weight))


def _logaddexp(x: Value, y: Value) -> Value:
    larger, smaller = where(x < y, y, x), where(x < y, x, y)
    return larger + apply("softplus", where(apply("eq", x, y) * (apply("abs", x) >= math.inf), 0, smaller - larger))


def _remainder(x: Any, y: Any) -> Value:
    rest = apply("fmod", x, y)
    return where(rest * y < 0, rest + y, rest)


def _nan_to_num(x: Value, nan: float | None, high: float | None, low: float | None) -> Value:
    high, low = _LARGEST if high is None else high, -_LARGEST if low is None else low
    return where(apply("ne", x, x), nan or 0, where(x >= math.inf, high, where(x <= -math.inf, low, x)))


def _true(x: Any) -> Value:
    return apply("ne", x, 0)


POINTWISE: dict[str, Callable[..., Value]] = {name: partial(apply, name) for name in _OWN} | {
    "add": lambda x, y, alpha: x + number(y) * alpha,
    "sub": lambda x, y, alpha: x - number(y) * alpha,
    "rsub": lambda x, y, alpha: y - x * alpha,
    "mul": partial(apply, "mul"),
    "div": _divide,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "pow": _power,
    "exp2": lambda x: apply("exp", x * math.log(2)),
    "log2": lambda x: apply("log", x) / math.log(2),
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "atan": lambda x: apply("atan2", x, 1),
    "sinh": lambda x: (apply("expm1", x) - apply("expm1", -x)) / 2,
    "cosh": lambda x: (apply("exp", x) + apply("exp", -x)) / 2,
    "remainder": _remainder,
    "nan_to_num": _nan_to_num,
    "threshold": lambda x, limit, value: where(x <= limit, value, x),
    "softshrink": lambda x, size: x - _clamp(x, -size, size),
    "round": _round,
    "sgn": partial(apply, "sign"),
    "addcmul": lambda x, y, z, value: x + value * y * z,
    "addcdiv": lambda x, y, z, value: x + value * y / z,
    "lerp": _lerp,
    "logaddexp": _logaddexp,
    "maximum": partial(apply, "max"),
    "minimum": lambda x, y: -apply("max", -x, -y),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, high: _clamp(x, high=high),
    "relu": lambda x: where(x <= 0, 0, x),
    "leaky_relu": lambda x, slope: where(x > 0, x, slope * x),
    "_prelu_kernel": lambda x, slope: where(x > 0, x, slope * x),
    "hardtanh": _hardtanh,
    "hardsigmoid": lambda x: (_hardtanh(x, -3, 3) + 3) / 6,
    "hardswish": lambda x: x * (_hardtanh(x, -3, 3) + 3) / 6,
    "elu": _elu,
    "celu": lambda x, alpha: _elu(x, alpha, 1, 1 / alpha),
    "gelu": _gelu,
    "silu": lambda x: x * apply("sigmoid", x),
    "mish": lambda x: x * apply("tanh", apply("softplus", x)),
    "softplus": _softplus,
    "log_sigmoid": lambda x: -apply("softplus", -x),
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "fill": lambda x, value: number(value),
    "zero": lambda x: number(0),
    "gt": lambda x, y: x > y,
    "ge": lambda x, y: x >= y,
    "isnan": lambda x: apply("ne", x, x),
    "isinf": lambda x: apply("abs", x) >= math.inf,
    "clone": lambda x, layout: x,
    "_to_copy": lambda x, *options: x,
}
for _kind in ("logical", "bitwise"):  # whole numbers are refused, so the second too has truth values only
    POINTWISE |= {
        f"{_kind}_not": lambda x: 1 - _true(x),
        f"{_kind}_and": lambda x, y: _true(x) * _true(y),
        f"{_kind}_or": lambda x, y: _true(x) + _true(y),
        f"{_kind}_xor": lambda x, y: _true(x) - _true(y),
    }
