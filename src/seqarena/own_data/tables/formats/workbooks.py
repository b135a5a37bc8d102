"""A workbook's sheet, read as the CSV file that it would be saved as, so that titles and totals are handled alike."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from seqarena.datasets.io.reading import DataError
from seqarena.datasets.io.text_file import TextFile
from seqarena.own_data.tables.folders import splits_in
from seqarena.own_data.tables.table import key_of, listed
from seqarena.utils.console import note
from seqarena.utils.errors import describe

_MUCH_LARGER = 10  # than a sheet of notes
_TOP = 30  # rows


class Sheet(TextFile):
    def __init__(self, path: Path) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        self.path = path
        try:
            with path.open("rb") as file:
                book = CalamineWorkbook.from_filelike(file)
            sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
        except CalamineError as error:
            raise DataError(path, f"it is not a complete workbook ({describe(error)})", "Save it again.") from None
        sizes = {name: sheet.height * sheet.width for name, sheet in sheets.items() if sheet.height}
        if not sizes:
            raise DataError(path, "it is empty", "Save it again.")
        name, *others = sorted(sizes, key=sizes.__getitem__, reverse=True)
        if others and sizes[name] < _MUCH_LARGER * sizes[others[0]]:
            fix = "Save the sheet that holds the data as a file of its own."
            raise DataError(path, f"any of the sheets {listed(list(sizes))} could be meant", fix)
        self.unread = [other for other in others if splits_in(other) or _are_alike(sheets[name], sheets[other])]
        if notes := [other for other in others if other not in self.unread]:
            note(f"{path.name}: the sheet '{name}' is read, and not the much smaller {listed(notes)}.")
        margin, text = (sheets[name].start or (0, 0))[0], io.StringIO()
        rows = ([_as_typed(cell) for cell in row] for row in sheets[name].to_python())
        csv.writer(text, lineterminator="\n").writerows(rows)
        self._text = "\n" * margin + text.getvalue()  # so that a line's number is its row's

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        yield io.StringIO(self._text)


def _are_alike(sheet: Any, other: Any) -> bool:
    """Whether they share a header, or have rows of numbers in the same columns."""
    tops = [[row for row in each.to_python(nrows=_TOP) if any(cell != "" for cell in row)] for each in (sheet, other)]
    words, kinds = ([set(map(view, rows)) for rows in tops] for view in (_words, _kinds))
    shares_header = any(len(row) >= min(2, sheet.width) for row in words[0] & words[1])
    return shares_header or any(float in row for row in kinds[0] & kinds[1])


def _words(row: list[Any]) -> frozenset[str]:
    return frozenset(key_of(cell) for cell in row if isinstance(cell, str) and cell.strip())


def _kinds(row: list[Any]) -> tuple[type, ...]:
    return tuple(float if type(cell) is int else type(cell) for cell in row)


def _as_typed(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else " ".join(str(cell).splitlines())
