"""Joins statements that sweep over matrices of one shape, so that each is loaded once for them all."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from seqarena.nn.kernels.fused.elementary import LANES
from seqarena.nn.kernels.scan.statements import Access, Call, Pointer

WIDEST = 8 * LANES
"""A whole row is held in registers."""
_MOST_RESULTS, _MOST_INSTRUCTIONS = 6, 48


class _Touch(NamedTuple):
    pointer: Pointer
    first: int
    last: int
    is_written: bool
    elements: Any
    """The same for two touches of the same element in each turn of the loops. None for a sum, which is ready later."""


def fused(calls: Sequence[Call]) -> list[Call]:
    """Statements change places only where no memory ties them."""
    done, waiting = [], [(each, list(_touches(each))) for each in calls]
    while waiting:
        (group, touches), *waiting = waiting
        later: list[tuple[Call, list[_Touch]]] = []
        for call, own in waiting if _is_a_sweep(group) else ():
            ties = list(_ties(touches, own))
            if any(True for _, others in later for _ in _ties(others, own)):
                later.append((call, own))
            elif _may_join(group, call, ties):
                group, touches = _joined(group, call), touches + own
            elif ties or _is_a_sweep(call):
                later.append((call, own))
            else:
                done.append(call)
        waiting = later if _is_a_sweep(group) else waiting
        done.append(group)
    return done


def _is_a_sweep(call: Call) -> bool:
    sizes, results = call.statement.sizes, call.statement.results
    keeps_outer_axes = all(each.out.moves_with(axis) for each in results for axis in range(len(sizes) - 2))
    return (
        len(sizes) > 1 and sizes[-1] <= WIDEST and sizes[-2] >= 4 and keeps_outer_axes and not call.statement.over_chunk
    )


def _touches(call: Call) -> Iterator[_Touch]:
    statement = call.statement
    loads = [(each[1], False) for each in statement.instructions if each[0] == "load"]
    for access, is_written in [*loads, *((each.out, True) for each in statement.results)]:
        spans = [(size - 1) * stride for size, stride in zip(statement.sizes, access.strides, strict=True)]
        first, last = (access.offset + sum(side(0, each) for each in spans) for side in (min, max))
        is_whole = all(map(access.moves_with, range(len(spans))))
        is_once = not is_written or not any(each.adds for each in statement.results)  # adding terms may overlap
        yield _Touch(
            call.pointers[access.pointer], first, last, is_written, access[1:] if is_whole and is_once else None
        )


def _ties(earlier: list[_Touch], later: list[_Touch]) -> Iterator[tuple[_Touch, _Touch]]:
    for a in earlier:
        for b in later:
            if (a.is_written or b.is_written) and a.pointer == b.pointer and a.first <= b.last and b.first <= a.last:
                yield a, b


def _may_join(group: Call, call: Call, ties: list[tuple[_Touch, _Touch]]) -> bool:
    ours, theirs = group.statement, call.statement
    return (
        ours.sizes == theirs.sizes
        and _is_a_sweep(call)
        and len(ours.results) < _MOST_RESULTS
        and len(ours.instructions) + len(theirs.instructions) <= _MOST_INSTRUCTIONS
        and all(a.elements is not None and a.elements == b.elements for a, b in ties)
    )


def _joined(group: Call, call: Call) -> Call:
    """What the group writes is handed on in registers. The loads of an element come before its stores."""
    pointers, instructions = list(dict.fromkeys(group.pointers + call.pointers)), list(group.statement.instructions)
    written = {each.out: each.value for each in group.statement.results}

    def moved(access: Access) -> Access:
        return access._replace(pointer=pointers.index(call.pointers[access.pointer]))

    places: list[int] = []
    for op, *operands in call.statement.instructions:
        if op == "load" and moved(operands[0]) in written:
            places.append(written[moved(operands[0])])
            continue
        if op not in ("number", "position"):
            operands = [moved(operands[0])] if op == "load" else [places[each] for each in operands]
        if (op, *operands) not in instructions:
            instructions.append((op, *operands))
        places.append(instructions.index((op, *operands)))
    (result,) = call.statement.results
    result = result._replace(out=moved(result.out), value=places[result.value])
    results = (*(each for each in group.statement.results if each.out != result.out), result)
    return Call(group.statement._replace(instructions=tuple(instructions), results=results), tuple(pointers))
