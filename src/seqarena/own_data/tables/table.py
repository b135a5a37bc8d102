"""What every format of table offers: named columns, read in chunks that know where each row came from."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from jaxtyping import Bool
from numpy import ndarray

from seqarena.datasets.io.reading import DataError
from seqarena.datasets.io.text_file import TextFile
from seqarena.own_data.tables.cells.column import Column
from seqarena.utils.allocator import release_free_blocks
from seqarena.utils.errors import InputError

Cells = list[Any] | ndarray
T = TypeVar("T")

MAX_COLUMNS = 100_000
MAX_CHARACTERS = 500_000_000  # of a file that is read whole
FILL = "Fill it in, or delete the row."
_SAMPLE_ROWS = 1000


def key_of(name: str) -> str:
    """A header without its case, spacing and unit: "True Label (id)" is true_label."""
    plain = re.sub(r"(?<=\S)\s*\([^()]*\)\s*$", "", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", "_", plain.casefold()).strip("_")


def shown(cell: Any) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(name[:40] for name in names[:most]) + f", ... ({len(names):,} in all)" * (len(names) > most)


def span_of(lengths: Iterable[int]) -> str:
    distinct = set(lengths)
    return " to ".join(f"{length:,}" for length in sorted({min(distinct), max(distinct)}))


def keys_in(names: Iterable[str | None]) -> set[str]:
    """Of columns that a user named, alone or with commas between them."""
    return {key_of(part) for name in names if name for part in (name, *name.split(","))}


def whole_text(path: Path) -> str:
    return TextFile(path).whole(MAX_CHARACTERS, "Give a part of it.")


class Unusable(ValueError):
    """What is wrong with a cell, and the fix."""


@dataclass(frozen=True)
class Chunk:
    table: "Table"
    places: Sequence[int]
    """The line, or the record's number, of each row."""
    cells: Mapping[str, Cells]

    def where(self, row: int) -> str:
        return f"{self.table.path}, {self.table.unit} {self.places[row]:,}"

    def problem(self, row: int, column: str, cause: str, fix: str) -> InputError:
        return InputError(f"{self.where(row)}: '{column}' {cause}. {fix}")

    def other_shape(self, row: int, column: str) -> InputError:
        cause = "holds lists of another shape than in the rows before"
        return self.problem(row, column, cause, "Give every row the same shape.")

    def each(self, column: str, convert: Callable[[Any], T]) -> list[T]:
        """Cell by cell, which is slow, but finds the row of one that is unusable."""
        done: list[T] = []
        try:
            for cell in self.cells[column]:
                done.append(convert(cell))
        except Unusable as error:
            raise self.problem(len(done), column, *error.args) from None
        return done


@dataclass(frozen=True)
class ColumnReader:
    columns: Sequence[str]
    convert: Callable[[Chunk], Column]


@dataclass(frozen=True)
class Declared:
    """What a file's format says, which therefore need not be inferred."""

    target: str | None = None
    goal: str | None = None
    """For that target."""
    channels: str | None = None
    forecasts: bool = False
    """Whether its series are meant to be cut in time."""


class Table(ABC):
    unit = "line"
    declared = Declared()
    headed = True
    """False where the file names no columns, so that they are known by their numbers."""
    unread: Sequence[str] = ()
    """The file's further sheets, arrays or members that hold data too."""
    merges_spellings = False
    """Whether the user said that its labels such as North and NORTH are one."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        if len(names) > MAX_COLUMNS:
            cause = f"it has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}"
            raise DataError(path, cause, "Save long rows as lists in JSON Lines, or as NumPy arrays.")
        self.path = path
        counts = Counter(names)
        self.columns = [
            name if name and counts[name] == 1 else f"{name or 'unnamed'} (column {number})"
            for number, name in enumerate(names, 1)
        ]
        self.keys = {column: key_of(column) for column in self.columns}
        self.names_in_file = dict(zip(self.columns, names, strict=True))
        self.decimal_marks: dict[str | None, str] = {}
        """Kept for the reader of numbers: each column's, and under None the whole table's."""
        self.late_values: dict[str, list[Any]] = {}
        """Likewise: the first values of the columns whose `sample` has none."""

    @abstractmethod
    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        """Every row once, in order. No chunk is empty."""

    def no_rows(self) -> InputError:
        return DataError(self.path, "it has no rows of data", "Write it again.")

    @cached_property
    def _head(self) -> dict[str, Cells]:
        for chunk in self.chunks(self.columns):
            return {column: cells[:_SAMPLE_ROWS] for column, cells in chunk.cells.items()}
        raise self.no_rows()

    def sample(self, column: str) -> Cells:
        return self._head[column]

    def read(self, readers: Mapping[str, ColumnReader]) -> dict[str, Column]:
        """All in one pass."""
        parts: dict[str, list[Column]] = {name: [] for name in readers}
        for chunk in self.chunks(list(dict.fromkeys(c for reader in readers.values() for c in reader.columns))):
            for name, reader in readers.items():
                part = reader.convert(chunk)
                if parts[name] and part.width != parts[name][0].width:
                    raise chunk.other_shape(0, reader.columns[0])
                parts[name].append(part)
        if not all(parts.values()):
            raise self.no_rows()
        columns = {}
        for name in readers:
            columns[name] = Column.joined(parts.pop(name))
            release_free_blocks()  # its parts leave holes that are too small for the next column
        return columns

    def column(self, reader: ColumnReader, lone: str | None = None) -> Column:
        """With `lone`, which names what a cell holds, a list is an error."""
        found = self.read({"": reader})[""]
        if lone:
            self.refuse(found.sizes > 1, reader.columns[0], "holds a list", f"Give one {lone} in each row.")
        return found

    def as_text(self, column: str) -> list[str]:
        """Its cells as they stand, unchecked."""
        return [str(cell) for chunk in self.chunks([column]) for cell in chunk.cells[column]]

    def locate(self, row: int, column: str) -> tuple[str, Any]:
        """Where a row lies, and its cell. It reads the file again, so that no place has to be kept."""
        for chunk in self.chunks([column]):
            if row < len(chunk.places):
                return chunk.where(row), chunk.cells[column][row]
            row -= len(chunk.places)
        raise DataError(self.path, "it changed while it was read", "Wait until it is written.")

    def problem(self, row: int, column: str, cause: str, fix: str) -> InputError:
        """`cause` may quote the cell as {cell}."""
        where, cell = self.locate(row, column)
        return InputError(f"{where}: '{column}' {cause.replace('{cell}', shown(cell))}. {fix}")

    def refuse(self, wrong: Bool[ndarray, " row"], column: str, cause: str, fix: str) -> None:
        if wrong.any():
            raise self.problem(int(wrong.argmax()), column, cause, fix)

    def repeated(self, row: int, first: int, column: str, fix: str) -> InputError:
        earlier = self.locate(first, column)[0].rpartition(", ")[2]
        return self.problem(row, column, f"repeats {{cell}}, which {earlier} has too", fix)

    def named(self, name: str, option: str) -> str:
        """The column that the user named with `option`."""
        found = [name] if name in self.keys else [c for c, key in self.keys.items() if key == key_of(name)]
        if len(found) != 1:
            cause = "several columns" if found else "no column"
            raise InputError(f"{self.path} has {cause} called '{name}'. Give {option} one of: {listed(self.columns)}.")
        return found[0]

    def all_named(self, names: str | None, option: str) -> list[str]:
        """The same for none, or for several with commas between them."""
        parts = [] if names is None else [names] if names in self.keys else names.split(",")
        return [self.named(part.strip(), option) for part in parts]

    def find(self, names: Sequence[str], option: str, taken: Collection[str | None] = ()) -> str | None:
        """The column with one of these usual names. The first name wins over the others, which are equals."""
        found = [column for column, key in self.keys.items() if key in names and column not in taken]
        found = [column for column in found if self.keys[column] == names[0]] or found
        if len(found) > 1:
            raise InputError(f"In {self.path}, any of {listed(found)} could be meant. Name one with {option}.")
        return found[0] if found else None
