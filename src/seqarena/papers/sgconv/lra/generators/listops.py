"""ListOps with the parameters of Long Range Arena's generator, many trees at once and a level at a time.

The root has depth 1. Above depth 10 a node is an operator with probability 1/4, and otherwise a digit. An operator
has 2 to 10 arguments. Trees whose number of symbols is out of range are dropped.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int64, UInt8
from numpy import ndarray

from seqarena.papers.sgconv.common.examples import Row
from seqarena.papers.sgconv.lra.generators.base import Generated
from seqarena.papers.sgconv.lra.readers.listops import CLOSE, MIN
from seqarena.tasks.base import Indices

_DEPTH, _MOST_ARGUMENTS, _OPERATOR_SHARE = 10, 10, 0.25
_TREES_AT_ONCE = 256


@dataclass(frozen=True)
class _Level:
    """The operators at one depth, and their arguments end to end. Those that are operators form the next level."""

    kinds: Int64[ndarray, " operator"]
    counts: Int64[ndarray, " operator"]
    firsts: Int64[ndarray, " operator"]
    nested: Bool[ndarray, " argument"]
    values: UInt8[ndarray, " argument"]
    widths: Int64[ndarray, " argument"]
    """In symbols. Like `values`, it is filled in for the nested arguments on the way up."""


class GeneratedListOps(Generated[tuple[Row, int]]):
    block_size = 256

    def __init__(self, split: str, size: int, shortest: int, longest: int) -> None:
        """Both bounds are strict."""
        super().__init__(split, size)
        self.shortest, self.longest = shortest, longest

    def draw(self, generator: np.random.Generator, count: int) -> list[tuple[Row, int]]:
        items: list[tuple[Row, int]] = []
        while len(items) < count:
            items += self._some(generator)
        return items[:count]

    def _some(self, generator: np.random.Generator) -> list[tuple[Row, int]]:
        levels = _grow(generator, _TREES_AT_ONCE)
        values, widths = _evaluate(levels)
        symbols, ends = _serialise(levels, widths), widths.cumsum()
        kept = np.flatnonzero((self.shortest < widths) & (widths < self.longest))
        return [(symbols[ends[tree] - widths[tree] : ends[tree]].copy(), int(values[tree])) for tree in kept]

    def present(self, items: Sequence[tuple[Row, int]]) -> tuple[list[Row], Int64[ndarray, " example"]]:
        return [row for row, _ in items], np.array([label for _, label in items], np.int64)

    def lengths(self, indices: Indices) -> Int64[ndarray, "example 1"]:
        return np.array([[len(row)] for row, _ in self.items(indices)], np.int64)


def _grow(generator: np.random.Generator, trees: int) -> list[_Level]:
    """Every root is an operator, since a lone digit would be dropped as too short."""
    levels, operators = [], trees
    for depth in range(2, _DEPTH + 1):
        counts = generator.integers(2, _MOST_ARGUMENTS + 1, operators)
        arguments = int(counts.sum())
        nested = generator.random(arguments, np.float32) < (_OPERATOR_SHARE if depth < _DEPTH else 0)
        kinds, digits = generator.integers(4, size=operators), generator.integers(10, size=arguments, dtype=np.uint8)
        levels.append(_Level(kinds, counts, counts.cumsum() - counts, nested, digits, np.ones(arguments, np.int64)))
        if not (operators := int(nested.sum())):
            break
    return levels


def _evaluate(levels: list[_Level]) -> tuple[Int64[ndarray, " tree"], Int64[ndarray, " tree"]]:
    """Each tree's value and number of symbols."""
    values = widths = np.zeros(0, np.int64)
    for level in reversed(levels):
        level.values[level.nested], level.widths[level.nested] = values, widths
        firsts, counts = level.firsts, level.counts
        # One sort orders every operator's arguments, since the operator's number leads the key.
        tens = np.repeat(np.arange(len(counts), dtype=np.int32) * 10, counts)
        ranked = np.sort(tens + level.values) - tens
        median = (ranked[firsts + (counts - 1) // 2] + ranked[firsts + counts // 2]) // 2
        results = (ranked[firsts], ranked[firsts + counts - 1], median, np.add.reduceat(ranked, firsts) % 10)
        values, widths = np.choose(level.kinds, results), np.add.reduceat(level.widths, firsts) + 2
    return values, widths


def _serialise(levels: list[_Level], widths: Int64[ndarray, " tree"]) -> Row:
    """All the trees, end to end."""
    symbols = np.full(widths.sum(), CLOSE, np.uint8)  # the only places left unwritten are the operators' ends
    starts = widths.cumsum() - widths
    for level in levels:
        symbols[starts] = MIN + level.kinds
        before = level.widths.cumsum() - level.widths
        places = before + np.repeat(starts + 1 - before[level.firsts], level.counts)
        symbols[places] = level.values
        starts = places[level.nested]
    return symbols
