"""Matrices that a kernel makes, or cuts from flat arrays, itself. Each that Python hands over costs microseconds.

Weights come as one flat array. Their gradients leave in the same order, in a row for each work item.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import populate_array
from torch import Tensor
from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors

from seqarena.nn.kernels.fused.runtime import Floats, allocating
from seqarena.nn.kernels.fused.simd import LANES

_ROWS_IN_ITEM, _MOST_ITEMS = 192, 16


@register_jitable
def whole_vectors(size: int) -> int:
    return -(-size // LANES) * LANES


def items_for(rows: int) -> int:
    """Few, as each has gradients of its own to add up."""
    return min(-(-rows // _ROWS_IN_ITEM), _MOST_ITEMS)


def flattened(weights: Sequence[Tensor | None]) -> Tensor:
    return _flatten_dense_tensors([each for each in weights if each is not None])


def gradients(sums: Tensor, weights: Sequence[Tensor | None]) -> list[Any]:
    parts = iter(_unflatten_dense_tensors(sums.sum(dim=0), [each for each in weights if each is not None]))
    return [None if each is None else next(parts) for each in weights]


@intrinsic
def _matrix(_: Any, flat: Any, start: Any, rows: Any, columns: Any, stride: Any) -> Any:
    """Typed for any strides, so that no subroutine is compiled again for it."""
    kind = types.Array(types.float32, 2, "A")

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source = context.make_array(flat)(context, builder, arguments[0])
        view = context.make_array(kind)(context, builder)
        (start, *shape, stride), size = arguments[1:], context.get_constant(types.intp, 4)
        strides = [builder.mul(stride, size), size]
        populate_array(view, builder.gep(source.data, [start]), shape, strides, size, source.meminfo)
        context.nrt.incref(builder, kind, view._getvalue())
        return view._getvalue()

    return kind(flat, *[types.intp] * 4), generate


@allocating
def take(flat: Floats, start: int, rows: int, columns: int) -> tuple[Floats, int]:
    """A matrix, and where the next starts."""
    if start + rows * columns > len(flat):
        raise IndexError("a kernel's flat array is too short")
    return _matrix(flat, start, rows, columns, columns), start + rows * columns


@allocating
def scratch(rows: int, columns: int) -> Floats:
    """Zeros. Its rows are made up to whole vectors, and one more vector may be read after the last."""
    padded = whole_vectors(columns)
    memory = np.zeros(rows * padded + 2 * LANES, np.float32)
    return _matrix(memory, -np.intp(memory.ctypes.data // 4) % LANES, rows, padded, padded)


@allocating
def repeated(row: Floats, rows: int) -> Floats:
    """The first row of a matrix, so many times, in the same memory."""
    return _matrix(row[0], 0, rows, row.shape[1], 0)
