"""Tables that are made of other things than a file: cells in memory, some rows of a table, or several tables."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path

from jaxtyping import Bool
from numpy import ndarray

from seqarena.own_data.tables.table import Cells, Chunk, Declared, Table
from seqarena.utils.errors import InputError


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


class ConcatenatedTables(Table):
    """The tables of several splits as one, with a column that names each row's split. A split may have several."""

    def __init__(self, path: Path, parts: Sequence[tuple[str, Table]]) -> None:
        first = parts[0][1]
        super().__init__(path, [*(column for column in first.columns if first.keys[column] != "split"), "split"])
        self.parts, self.headed, self.declared = parts, first.headed, first.declared

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        for split, table in self.parts:
            own = {column: self._in_part(split, table, column) for column in columns if column != "split"}
            for chunk in table.chunks(list(own.values()) or table.columns[:1]):
                cells: dict[str, Cells] = {column: chunk.cells[name] for column, name in own.items()}
                yield Chunk(table, chunk.places, cells | {"split": [split] * len(chunk.places)})

    def _in_part(self, split: str, table: Table, column: str) -> str:
        if column not in table.keys and self.keys[column] not in table.keys.values():
            other, first = self.parts[0]
            raise InputError(
                f"The {split} split in {table.path} has no column '{column}' among its {len(table.columns):,}, and the "
                f"{other} split in {first.path} has it among {len(first.columns):,}. Give all splits the same columns."
            )
        return table.named(column, "every split")
