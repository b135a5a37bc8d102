"""The inner loops of matrix products, each of which holds a tile of the result in registers.

They are written as LLVM's instructions, so that one text serves every shape of tile and compiles quickly. A tile that
reaches past the last row of `out` repeats that row. Every sum runs in order, whatever the shape, so a result does not
depend on how rows are cut into tiles or shared among threads.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from seqarena.nn.kernels.fused.elementary import FUSING
from seqarena.nn.kernels.fused.simd import _VECTOR, LANES, _lane_sum, _masked, _repeated, _vector_at

Grid = list[list[Any]]


class _Writer:
    """Emits instructions on the arguments of an intrinsic."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def size(self, array: Any, axis: int) -> Any:
        return self.builder.extract_value(array.shape, axis)

    def at(self, array: Any, *index: Any) -> Any:
        address = self.builder.bitcast(array.data, cgutils.voidptr_t)
        for axis, place in enumerate(index):
            address = self.builder.gep(
                address, [self.builder.mul(place, self.builder.extract_value(array.strides, axis))]
            )
        return self.builder.bitcast(address, array.data.type)

    def line(self, array: Any, lines: Any, k: Any) -> Any:
        """Row k, or with a table, what lies `lines[k]` numbers into the array."""
        return (
            self.at(array, k) if lines is None else self.builder.gep(array.data, [self.builder.load(self.at(lines, k))])
        )

    def places(self, first: Any, count: int, limit: Any) -> list[Any]:
        builder = self.builder
        last, wanted = builder.sub(limit, limit.type(1)), (builder.add(first, first.type(n)) for n in range(count))
        return [builder.select(builder.icmp_signed("<", place, last), place, last) for place in wanted]

    def vector(self, address: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(_vector_at(self.builder, address), [index]), align=4)

    def outer_products(self, start: Grid, count: Any, factors: Callable[[Any], tuple[list[Any], list[Any]]]) -> Grid:
        """start[r][c] + Σₖ left[r] · right[c], where `factors(k)` loads the two lists of vectors."""
        builder = self.builder
        sums = [[cgutils.alloca_once_value(builder, value) for value in row] for row in start]
        with cgutils.for_range(builder, count) as loop:
            lefts, rights = factors(loop.index)
            for left, row in zip(lefts, sums, strict=True):
                for right, cell in zip(rights, row, strict=True):
                    term = builder.fmul(left, right, flags=FUSING)
                    builder.store(builder.fadd(builder.load(cell), term, flags=FUSING), cell)
        return [[builder.load(cell) for cell in row] for row in sums]


def product_tile(height: int, vectors: int) -> Any:
    """out = start + left · right, for `height` rows from i on, and the first `vectors` vectors of each.

    The last vector may end early in `out` and `start`, but is read in full from `right`. `lines` may be None.
    """

    @intrinsic
    def tile(_: Any, out: Any, start: Any, left: Any, right: Any, lines: Any, i: Any) -> Any:
        has_table = isinstance(lines, types.Array)

        def generate(context: Any, builder: Any, *given: Any) -> Any:
            code = _Writer(context, builder, *given)
            out, start, left, right, lines, i = code.arguments
            rows, parts = code.places(i, height, code.size(out, 0)), [i.type(part) for part in range(vectors)]
            room = builder.sub(code.size(out, 1), i.type((vectors - 1) * LANES))

            def first(row: Any) -> list[Any]:
                address = code.at(start, row)
                end = _masked(builder, "load", room, [_vector_at(builder, address, vectors - 1)], [_VECTOR(None)])
                return [*(code.vector(address, part) for part in parts[:-1]), end]

            def factors(k: Any) -> tuple[list[Any], list[Any]]:
                line = code.line(right, lines if has_table else None, k)
                numbers = [_repeated(builder, builder.load(code.at(left, row, k))) for row in rows]
                return numbers, [code.vector(line, part) for part in parts]

            sums = code.outer_products([first(row) for row in rows], code.size(left, 1), factors)
            for row, (*whole, end) in zip(rows, sums, strict=True):
                address = code.at(out, row)
                for part, value in enumerate(whole):
                    builder.store(value, _vector_at(builder, address, part), align=4)
                _masked(builder, "store", room, [end, _vector_at(builder, address, vectors - 1)], [])
            return context.get_dummy_value()

        return types.none(out, start, left, right, lines, types.intp), generate

    return tile


def dot_tile(height: int, width: int) -> Any:
    """out[i + r, k + c] += left[i + r] · (line k + c of `right`), over all of a row of `left`, in whole vectors."""

    @intrinsic
    def tile(_: Any, out: Any, left: Any, right: Any, lines: Any, i: Any, k: Any) -> Any:
        def generate(context: Any, builder: Any, *given: Any) -> Any:
            code = _Writer(context, builder, *given)
            out, left, right, lines, i, k = code.arguments
            rows, columns = code.places(i, height, code.size(out, 0)), code.places(k, width, code.size(out, 1))
            sides = [code.at(left, row) for row in rows], [code.line(right, lines, column) for column in columns]

            def factors(step: Any) -> tuple[list[Any], list[Any]]:
                return [code.vector(each, step) for each in sides[0]], [code.vector(each, step) for each in sides[1]]

            steps = builder.sdiv(code.size(left, 1), i.type(LANES))
            sums = code.outer_products([[_VECTOR(None)] * width] * height, steps, factors)
            cells = [code.at(out, row, column) for row in rows for column in columns]
            totals = (_lane_sum(builder, value) for row in sums for value in row)
            # All are read before any is written, so that a repeated cell is added to once.
            for cell, value in [
                (cell, builder.fadd(builder.load(cell), each)) for cell, each in zip(cells, totals, strict=True)
            ]:
                builder.store(value, cell)
            return context.get_dummy_value()

        return types.none(out, left, right, lines, types.intp, types.intp), generate

    return tile
