"""One statement as an LLVM function: loops over blocks, each of which is held in vector registers."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any

from llvmlite import ir

from seqarena.nn.kernels.fused import elementary
from seqarena.nn.kernels.fused.elementary import FLOAT, INT32, LANES, Lanes
from seqarena.nn.kernels.scan.blocking import blocking, width_of
from seqarena.nn.kernels.scan.statements import Access, Result, Statement

INT, POINTER = ir.IntType(64), FLOAT.as_pointer()

Block = dict[int, tuple[Any, int]]
"""For some loop axes, where a block starts and how long it is."""
Point = tuple[int, ...]
"""Offsets within a block, on every axis."""

_IN_CACHE = 2**17
_NOTHING = {"add": 0.0, "max": -math.inf}
# Each is rounded by itself, as in PyTorch, so that a value that is computed twice equals itself.
_SHORT: dict[str, Callable[..., Lanes]] = {
    **{name: lambda a, b, name=name: a.like(getattr(a.builder, f"f{name}")(a.value, b.value))
       for name in ("add", "sub", "mul", "div")},
    "neg": operator.neg,
    "detach": lambda x: x,
    "where": lambda condition, a, b: condition.choose("!=", 0, a, b),
    "max": lambda a, b: a.choose("!=", a, a, a.choose(">", b, a, b)),
    "sign": lambda x: x.choose(">", 0, 1, x.choose("<", 0, -1, 0)),
    "abs": lambda x: x.intrinsic("fabs"),
    **{name: lambda x, name=name: x.intrinsic(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
    **{name: lambda a, b, sign=sign: a.choose(sign, b, 1, 0)
       for name, sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}.items()},
}  # fmt: skip
_COMBINE: dict[str, Callable[..., Lanes]] = {"add": operator.add, "max": _SHORT["max"]}
"""Only in a sum may a product go unrounded."""
_BY_LIBRARY = ("sin", "cos", "pow", "atan2", "fmod")


@contextmanager
def loop(builder: Any, count: Any) -> Iterator[Any]:
    """`for index in range(count)`, for a count of at least one."""
    before, body = builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(INT)
    index.add_incoming(INT(0), before)
    yield index
    following, after = builder.add(index, INT(1)), builder.append_basic_block()
    index.add_incoming(following, builder.block)
    builder.cbranch(builder.icmp_signed("<", following, count), body, after)
    builder.position_at_end(after)


def prefetch(builder: Any, address: Any) -> None:
    """Into the second cache. An address past the end does no harm."""
    kind, name = ir.FunctionType(ir.VoidType(), [POINTER, INT32, INT32, INT32]), "llvm.prefetch.p0"
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    builder.call(function, [address, INT32(0), INT32(2), INT32(1)])


def _internal(module: Any, name: str, result: Any, arguments: Sequence[Any], inlined: bool = True) -> Any:
    function = ir.Function(module, ir.FunctionType(result, arguments), name)
    function.linkage = "internal"
    function.attributes.add("alwaysinline" if inlined else "noinline")
    return function


def emit_statement(module: Any, statement: Statement, pointers: int) -> Any:
    """Its arguments are, for each pointer, itself and its strides by example and by step; and the chunk's length."""
    function = _internal(
        module, module.get_unique_name("statement"), ir.VoidType(), [POINTER, INT, INT] * pointers + [INT]
    )
    for each in function.args[:-1:3]:
        each.add_attribute("noalias")
    _Loops(function, statement).emit()
    return function


class _Loops:
    def __init__(self, function: Any, statement: Statement) -> None:
        self.statement, self.arguments = statement, function.args
        self.entry, self.builder = (ir.IRBuilder(function.append_basic_block()) for _ in range(2))
        self.along, self.width = len(statement.sizes) - 1, width_of(statement.sizes[-1])
        self.outer, self.inner, self.steps, self.ways = blocking(statement)
        self.summands = {each.value for each in statement.results if each.combine == "add"}
        self.moving: list[set[int]] = []
        for op, *operands in statement.instructions:
            if op in ("load", "position"):
                self.moving.append(set(filter(operands[0].moves_with, range(self.along + 1))))
            else:
                self.moving.append(set[int]().union(*(self.moving[each] for each in operands if op != "number")))

    def emit(self) -> None:
        builder, statement, start = self.builder, self.statement, self.builder.block
        held = [
            each for each in statement.results if statement.over_chunk or not all(map(each.out.moves_with, self.inner))
        ]
        for outer in self._blocks(self.outer, {}):
            cells = {each: self._cleared_sums(each, outer) for each in held}
            with loop(builder, self.arguments[-1] if statement.over_chunk else INT(1)) as time:
                for block in self._blocks(self.inner, outer):
                    self._emit_block(block, time if statement.over_chunk else None, cells)
            for result, own in cells.items():
                sums: dict[Point, Lanes] = {}
                for point, cell in own.items():
                    self._add(result, sums, point, Lanes(builder, builder.load(cell)))
                self._store(result, outer, sums)
        builder.ret_void()
        self.entry.branch(start)

    def _emit_block(self, block: Block, time: Any, cells: dict[Result, dict[Point, Any]]) -> None:
        """Each vector is finished before the next, or the registers would not hold them."""
        builder, evaluate = self.builder, self._evaluator(block, time)
        totals: dict[Result, dict[Point, Lanes]] = {}
        for point, count in self._points(block):
            values = evaluate(point, count)
            for result in self.statement.results:
                value = self._filled(result, values[result.value], count)
                if result in cells:
                    cell = cells[result][self._cell(result, point)]
                    builder.store(_COMBINE[result.combine](value.like(builder.load(cell)), value).value, cell)
                elif self._sums_lanes(result):
                    self._add(result, totals.setdefault(result, {}), point, value)
                else:
                    self._store(result, block, {point: value})
        for result, sums in totals.items():
            self._store(result, block, sums)

    def _add(self, result: Result, sums: dict[Point, Lanes], point: Point, value: Lanes) -> None:
        own = tuple(at * result.out.moves_with(axis) for axis, at in enumerate(point))
        sums[own] = _COMBINE[result.combine](sums[own], value) if own in sums else value

    def _sums_lanes(self, result: Result) -> bool:
        return not result.out.moves_with(self.along) and self.statement.sizes[-1] > 1

    def _cell(self, result: Result, point: Point) -> Point:
        rows = (at if result.out.moves_with(axis) else at % self.ways for axis, at in enumerate(point[:-1]))
        return *rows, point[-1]

    def _cleared_sums(self, result: Result, outer: Block) -> dict[Point, Any]:
        largest = outer | {axis: (None, min(self.steps[axis], self.statement.sizes[axis])) for axis in self.inner}
        cells = {}
        for point, count in {self._cell(result, point): count for point, count in self._points(largest)}.items():
            kind = ir.VectorType(FLOAT, self.width if self._sums_lanes(result) else width_of(count))
            cells[point] = self.entry.alloca(kind)
            self.builder.store(kind([_NOTHING[result.combine]] * kind.count), cells[point])
        return cells

    def _filled(self, result: Result, value: Lanes, count: int) -> Lanes:
        """Where lanes are summed, those past the end of a row must count for nothing."""
        if count == self.width or not self._sums_lanes(result):
            return value
        lanes = [lane if lane < count else value.value.type.count for lane in range(self.width)]
        return self._shuffled(value, value.like(_NOTHING[result.combine]), lanes)

    def _blocks(self, axes: Sequence[int], block: Block) -> Iterator[Block]:
        """Whatever is emitted for a block that it yields stands inside its loops."""
        if not axes:
            yield block
            return
        axis, step = axes[0], self.steps[axes[0]]
        whole, rest = divmod(self.statement.sizes[axis], step)
        if whole == 1:
            yield from self._blocks(axes[1:], block | {axis: (None, step)})
        elif whole:
            with loop(self.builder, INT(whole)) as index:
                yield from self._blocks(axes[1:], block | {axis: (self.builder.mul(index, INT(step)), step)})
        if rest:
            yield from self._blocks(axes[1:], block | {axis: (INT(whole * step), rest)})

    def _points(self, block: Block) -> Iterator[tuple[Point, int]]:
        """Each with the number of lanes that it fills."""
        lengths = [block[axis][1] if axis in block else 1 for axis in range(self.along + 1)]
        for point in product(*map(range, lengths[:-1]), range(0, lengths[-1], LANES)):
            yield point, min(LANES, lengths[-1] - point[-1])

    def _store(self, result: Result, block: Block, sums: dict[Point, Lanes]) -> None:
        out, base, combine = result.out, self._base(result.out, block, None), _COMBINE[result.combine]
        parts: list[tuple[Point, int | None, int, Lanes]]
        if self._sums_lanes(result):
            across = next((axis for axis, at in enumerate(max(sums)) if at), None)
            parts = [(min(sums), across, len(sums), self._totals(list(sums.values()), combine))]
        else:
            parts = [
                (point, self.along, min(LANES, block[self.along][1] - point[-1]), value)
                for point, value in sums.items()
            ]
        for point, axis, count, value in parts:
            if result.adds:
                value = value + self._load(out, base, point, axis, count, value.value.type.count)
            if count > 1 and self._is_contiguous(out, axis):
                part = self._shuffled(value, value, range(count)).value
                self.builder.store(
                    part, self.builder.bitcast(self._address(out, base, point), part.type.as_pointer()), align=4
                )
                continue
            for lane in range(count):
                number = self.builder.extract_element(value.value, INT32(lane))
                self.builder.store(number, self._address(out, base, _moved(point, axis, lane)))

    def _totals(self, vectors: list[Lanes], combine: Callable[..., Lanes]) -> Lanes:
        """Lane i is the total of vector i. Neighbours are paired within groups of four lanes, then the groups."""
        width = self.width
        in_groups = [side + group + i for group in range(0, width, 4) for side in (0, width) for i in (0, 2)]
        of_groups = [group + i for group in range(0, 2 * width, 8) for i in range(4)]
        for level in range(int(math.log2(width))):
            even, shift = (in_groups, 1) if level < 2 else (of_groups, 4)
            pairs, odd = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False), [i + shift for i in even]
            vectors = [combine(self._shuffled(a, b, even), self._shuffled(a, b, odd)) for a, b in pairs]
        return vectors[0]

    def _evaluator(self, block: Block, time: Any) -> Callable[[Point, int], list[Lanes]]:
        """What the points of a block share is emitted once."""
        instructions, known, bases = self.statement.instructions, dict[Any, Lanes](), dict[int, Any]()

        def evaluate(point: Point, count: int) -> list[Lanes]:
            width = width_of(count)
            values: list[Lanes] = []
            for place, (op, *operands) in enumerate(instructions):
                if (key := (place, width, *(point[axis] for axis in self.moving[place]))) in known:
                    pass
                elif op == "number":
                    known[key] = Lanes(self.builder, ir.VectorType(FLOAT, width)([operands[0]] * width))
                elif op == "position":
                    known[key] = self._position(operands[0], block, point, width)
                elif op == "load":
                    bases[place] = bases.get(place) or self._base(operands[0], block, time)
                    known[key] = self._load(operands[0], bases[place], point, self.along, count, width)
                    if self._is_far(operands[0]):
                        ahead = _moved(point, self.along, self.steps[-1])
                        prefetch(self.builder, self._address(operands[0], bases[place], ahead))
                elif op == "mul" and place in self.summands:
                    known[key] = values[operands[0]] * values[operands[1]]
                else:
                    known[key] = self._function(op, [values[each] for each in operands])
                values.append(known[key])
            return values

        return evaluate

    def _is_far(self, access: Access) -> bool:
        """Whether these are strips of a large matrix. The processor does not see the next one coming."""
        spans = (self.statement.sizes[axis] * access.strides[axis] for axis in self.inner)
        return self.along in self.outer and access.strides[-1] == 1 and max(spans, default=0) > _IN_CACHE

    def _function(self, op: str, operands: list[Lanes]) -> Lanes:
        if op in _SHORT:
            return _SHORT[op](*operands)
        module, kind = self.builder.module, operands[0].value.type
        if (name := f"{op}.{kind.count}") not in module.globals:
            function = _internal(module, name, kind, [kind] * len(operands), op not in _BY_LIBRARY)
            builder = ir.IRBuilder(function.append_basic_block())
            x, *others = (Lanes(builder, each) for each in function.args)
            builder.ret((x.by_library(f"{op}f", *others) if op in _BY_LIBRARY else getattr(elementary, op)(x)).value)
        return operands[0].like(self.builder.call(module.globals[name], [each.value for each in operands]))

    def _offset(self, access: Access, block: Block) -> Any:
        offset = INT(access.offset)
        for axis, (start, _) in block.items():
            if start is not None and access.moves_with(axis):
                stride = (
                    self.arguments[3 * access.pointer + 1] if axis == access.row_axis else INT(access.strides[axis])
                )
                offset = self.builder.add(offset, self.builder.mul(start, stride))
        return offset

    def _base(self, access: Access, block: Block, time: Any) -> Any:
        pointer, _, by_step = self.arguments[3 * access.pointer :][:3]
        pointer = pointer if time is None else self.builder.gep(pointer, [self.builder.mul(time, by_step)])
        return self.builder.gep(pointer, [self._offset(access, block)])

    def _address(self, access: Access, base: Any, point: Point) -> Any:
        if access.row_axis is not None and point[access.row_axis]:
            base = self.builder.gep(
                base, [self.builder.mul(INT(point[access.row_axis]), self.arguments[3 * access.pointer + 1])]
            )
        offset = sum(map(operator.mul, point, access.strides))
        return self.builder.gep(base, [INT(offset)]) if offset else base

    def _position(self, access: Access, block: Block, point: Point, width: int) -> Lanes:
        first = self._repeated(self.builder.sitofp(self._offset(access, block), FLOAT), width)
        offset = sum(map(operator.mul, point, access.strides))
        return first + first.value.type([float(offset + lane * access.strides[-1]) for lane in range(width)])

    def _is_contiguous(self, access: Access, axis: int | None) -> bool:
        return axis is not None and access.strides[axis] == 1

    def _load(self, access: Access, base: Any, point: Point, axis: int | None, count: int, width: int) -> Lanes:
        """`count` numbers along an axis. The other lanes hold no more than copies."""
        builder = self.builder
        if count > 1 and self._is_contiguous(access, axis):
            address = builder.bitcast(self._address(access, base, point), ir.VectorType(FLOAT, count).as_pointer())
            part = Lanes(builder, builder.load(address, align=4))
            return self._shuffled(part, part, [lane if lane < count else None for lane in range(width)])
        vector = self._repeated(builder.load(self._address(access, base, point)), width)
        for lane in range(1, count if axis is not None and access.moves_with(axis) else 1):
            number = builder.load(self._address(access, base, _moved(point, axis, lane)))
            vector = vector.like(builder.insert_element(vector.value, number, INT32(lane)))
        return vector

    def _repeated(self, number: Any, width: int) -> Lanes:
        empty = ir.VectorType(FLOAT, width)(ir.Undefined)
        first = self.builder.insert_element(empty, number, INT32(0))
        return Lanes(self.builder, self.builder.shuffle_vector(first, empty, ir.VectorType(INT32, width)(None)))

    def _shuffled(self, first: Lanes, second: Lanes, lanes: Sequence[int | None]) -> Lanes:
        if list(lanes) == list(range(first.value.type.count)):
            return first
        mask = ir.VectorType(INT32, len(lanes))([each or 0 for each in lanes])
        return first.like(self.builder.shuffle_vector(first.value, second.value, mask))


def _moved(point: Point, axis: int | None, by: int) -> Point:
    return tuple(at + by * (each == axis) for each, at in enumerate(point))
