"""Vectors of float32 for kernels, held in the processor's registers.

LLVM's own vectoriser gives up on the short loops of a small head, and cannot vectorise `exp`. So kernels name their
vectors. A *vector* has `LANES` numbers. A *block* is `ROWS` vectors side by side, whose sums do not wait for each
other. Blocks, vectors and plain numbers mix in `+`, `-`, `*` and `/`, and the smaller one is repeated.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from seqarena.nn.kernels.fused import elementary
from seqarena.nn.kernels.fused.elementary import FUSING, Lanes

LANES = elementary.LANES
REGISTERS = 2 * LANES
"""How many vectors the processor holds."""
ROWS = 4

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)


class Vectors(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vectors({count})")


@register_model(Vectors)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vectors) -> None:
        super().__init__(manager, kind, ir.ArrayType(_VECTOR, kind.count))


def _emit(count: int | None, kinds: tuple[Any, ...], build: Callable[..., Any]) -> tuple[Any, Any]:
    """An intrinsic that gives `count` vectors, or nothing, from `build(context, builder, *arguments)`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result = build(context, builder, *arguments)
        return cgutils.pack_array(builder, result) if count else context.get_dummy_value()

    return (Vectors(count) if count else types.none)(*kinds), generate


def _repeated(builder: Any, number: Any) -> Any:
    empty = ir.Constant(ir.VectorType(number.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, number, _INT(0)), empty, _INTS(None))


def _parts(context: Any, builder: Any, kind: Any, value: Any, count: int) -> list[Any]:
    if isinstance(kind, Vectors):
        return cgutils.unpack_tuple(builder, value, kind.count) * (count // kind.count)
    return [_repeated(builder, context.cast(builder, value, kind, types.float32))] * count


def _address(context: Any, builder: Any, kinds: tuple[Any, Any], array: Any, index: Any) -> tuple[Any, Any]:
    """Of `array[index]`, and how many numbers lie from there to the end of the last axis."""
    view, places = context.make_array(kinds[0])(context, builder, array), cgutils.unpack_tuple(builder, index)
    if len(places) != kinds[0].ndim:
        raise TypeError(f"{len(places)} indices for {kinds[0]}")
    *outer, last = (context.cast(builder, *each, types.intp) for each in zip(places, kinds[1], strict=True))
    address = builder.bitcast(view.data, cgutils.voidptr_t)
    for place, stride in zip(outer, cgutils.unpack_tuple(builder, view.strides), strict=False):
        address = builder.gep(address, [builder.mul(place, stride)])
    room = builder.sub(cgutils.unpack_tuple(builder, view.shape)[-1], last)
    return builder.gep(builder.bitcast(address, _FLOAT.as_pointer()), [last]), room


def _vector_at(builder: Any, address: Any, row: int = 0) -> Any:
    return builder.gep(builder.bitcast(address, _VECTOR.as_pointer()), [_INT(row)])


def _below(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _INTS(list(range(LANES))), _repeated(builder, builder.trunc(count, _INT)))


def _masked(builder: Any, action: str, room: Any, before: list[Any], after: list[Any]) -> Any:
    arguments = [*before, _INT(4), _below(builder, room), *after]
    kind = ir.FunctionType(_VECTOR if after else ir.VoidType(), [each.type for each in arguments])
    name = f"llvm.masked.{action}.v{LANES}f32.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at `array[index]`, with zeros past the end of the last axis."""

    def build(context: Any, builder: Any, *values: Any) -> list[Any]:
        address, room = _address(context, builder, (array, index), *values)
        pointer, result = _vector_at(builder, address), cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else(builder.icmp_signed(">=", room, room.type(LANES)), likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(pointer, align=4), result)
            with part:
                builder.store(_masked(builder, "load", room, [pointer], [_VECTOR(None)]), result)
        return [builder.load(result)]

    return _emit(1, (array, index), build)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from `array[index]` on, as far as the last axis goes."""

    def build(context: Any, builder: Any, *values: Any) -> None:
        address, room = _address(context, builder, (array, index), *values[:2])
        pointer, (value,) = _vector_at(builder, address), _parts(context, builder, vector, values[2], 1)
        with builder.if_else(builder.icmp_signed(">=", room, room.type(LANES)), likely=True) as (whole, part):
            with whole:
                builder.store(value, pointer, align=4)
            with part:
                _masked(builder, "store", room, [value, pointer], [])

    return _emit(None, (array, index, vector), build)


@intrinsic
def load_whole(_: Any, array: Any, index: Any) -> Any:
    """Faster than `load`, where the vector is known to lie within the last axis."""

    def build(context: Any, builder: Any, *values: Any) -> list[Any]:
        return [builder.load(_vector_at(builder, _address(context, builder, (array, index), *values)[0]), align=4)]

    return _emit(1, (array, index), build)


@intrinsic
def first_lanes(_: Any, count: Any) -> Any:
    """Ones in so many lanes, and zeros in the rest."""

    def build(context: Any, builder: Any, value: Any) -> list[Any]:
        return [builder.select(_below(builder, value), _all(1.0), _all(0.0))]

    return _emit(1, (types.intp,), build)


@intrinsic
def load_block(_: Any, array: Any, index: Any) -> Any:
    """The `ROWS` × `LANES` numbers that follow each other in memory from `array[index]` on."""

    def build(context: Any, builder: Any, *values: Any) -> list[Any]:
        address, _ = _address(context, builder, (array, index), *values)
        return [builder.load(_vector_at(builder, address, row), align=4) for row in range(ROWS)]

    return _emit(ROWS, (array, index), build)


@intrinsic
def store_block(_: Any, array: Any, index: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, *given: Any) -> None:
        address, _ = _address(context, builder, (array, index), *given[:2])
        for row, part in enumerate(_parts(context, builder, values, given[2], ROWS)):
            builder.store(part, _vector_at(builder, address, row), align=4)

    return _emit(None, (array, index, values), build)


@intrinsic
def spread(_: Any, array: Any, index: Any) -> Any:
    """A block from the `ROWS` numbers that start at `array[index]`: each fills a vector."""

    def build(context: Any, builder: Any, *values: Any) -> list[Any]:
        address, _ = _address(context, builder, (array, index), *values)
        return [_repeated(builder, builder.load(builder.gep(address, [_INT(row)]))) for row in range(ROWS)]

    return _emit(ROWS, (array, index), build)


@intrinsic
def vector(_: Any, number: Any) -> Any:
    return _emit(1, (number,), lambda context, builder, value: _parts(context, builder, number, value, 1))


@intrinsic
def block(_: Any, part: Any) -> Any:
    """From a number or a vector."""
    return _emit(ROWS, (part,), lambda context, builder, value: _parts(context, builder, part, value, ROWS))


@intrinsic
def fold(_: Any, values: Any) -> Any:
    """The sum of a block's vectors."""

    def build(context: Any, builder: Any, value: Any) -> list[Any]:
        first, second, third, fourth = _parts(context, builder, values, value, ROWS)
        return [builder.fadd(builder.fadd(first, second), builder.fadd(third, fourth))]

    return _emit(1, (values,), build)


def _lane_sum(builder: Any, sums: Any) -> Any:
    half = LANES
    while half := half // 2:
        sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, _INTS([i ^ half for i in range(LANES)])))
    return builder.extract_element(sums, _INT(0))


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of a vector's numbers."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _lane_sum(builder, *_parts(context, builder, values, arguments[0], 1))

    return types.float32(values), generate


@intrinsic
def where_positive(_: Any, signs: Any, values: Any) -> Any:
    """A vector's numbers, with zeros where those of `signs` are zero or less."""

    def build(context: Any, builder: Any, *given: Any) -> list[Any]:
        (sign,), (value,) = (_parts(context, builder, *side, 1) for side in zip((signs, values), given, strict=True))
        return [builder.select(builder.fcmp_ordered("<=", sign, _all(0.0)), _all(0.0), value)]

    return _emit(1, (signs, values), build)


@intrinsic
def maximum(_: Any, first: Any, second: Any) -> Any:
    """Of two vectors, lane by lane. A NaN in the second is passed over."""

    def build(context: Any, builder: Any, *given: Any) -> list[Any]:
        (left,), (right,) = (_parts(context, builder, *side, 1) for side in zip((first, second), given, strict=True))
        return [builder.select(builder.fcmp_ordered(">", right, left), right, left)]

    return _emit(1, (first, second), build)


def _all(number: float) -> Any:
    return _VECTOR([number] * LANES)


def _by_lane(function: Callable[..., Lanes]) -> Any:
    @intrinsic
    def apply(_: Any, values: Any) -> Any:
        def build(context: Any, builder: Any, value: Any) -> list[Any]:
            parts = _parts(context, builder, values, value, values.count)
            return [function(Lanes(builder, part), saturating=True).value for part in parts]

        return _emit(values.count, (values,), build)

    return apply


exp, sigmoid = _by_lane(elementary.exp), _by_lane(elementary.sigmoid)
softplus = _by_lane(lambda x, saturating: elementary.softplus(x))


def _define(instruction: str, *operators: Any) -> None:
    def result(_: Any) -> Callable[[Any, Any], Any]:
        def of(left: Any, right: Any) -> Vectors | None:
            counts = [kind.count for kind in (left, right) if isinstance(kind, Vectors)]
            return Vectors(max(counts)) if counts else None

        return of

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = signature.return_type.count
        sides = (_parts(context, builder, *side, count) for side in zip(signature.args, values, strict=True))
        parts = [getattr(builder, instruction)(*pair, flags=FUSING) for pair in zip(*sides, strict=True)]
        return cgutils.pack_array(builder, parts)

    for each in operators:
        type_callable(each)(result)
        for kinds in ((Vectors, Vectors), (Vectors, types.Number), (types.Number, Vectors)):
            lower_builtin(each, *kinds)(generate)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
