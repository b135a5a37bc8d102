"""Tables that are made of a list of rows: a file that was read whole, or some rows of another table."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path

from jaxtyping import Bool
from numpy import ndarray

from seqarena.own_data.tables.table import Cells, Chunk, Declared, Table


class ReadTable(Table):
    def __init__(
        self, path: Path, cells: Mapping[str, Cells], declared: Declared, lines: Sequence[int] | None = None
    ) -> None:
        super().__init__(path, list(cells))
        self._cells, self.declared = dict(zip(self.columns, cells.values(), strict=True)), declared
        self._places = lines or range(1, len(self._cells[self.columns[0]]) + 1)
        self.unit = "line" if lines else "row"

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        if self._places:
            yield Chunk(self, self._places, {column: self._cells[column] for column in columns})


class SomeRows(Table):
    def __init__(self, table: Table, kept: Bool[ndarray, " row"]) -> None:
        super().__init__(table.path, table.columns)
        self.headed, self.declared, self._table, self._kept = table.headed, table.declared, table, kept
        self.merges_spellings = table.merges_spellings

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        start = 0
        for chunk in self._table.chunks(columns):
            kept = self._kept[start : (start := start + len(chunk.places))]
            if kept.any():
                cells = {
                    name: own[kept] if isinstance(own, ndarray) else list(compress(own, kept))
                    for name, own in chunk.cells.items()
                }
                yield Chunk(chunk.table, list(compress(chunk.places, kept)), cells)
