"""Finds a delimited file's separator and header from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from seqarena.datasets.own.table import key_of

Known = Callable[[str], bool]
"""Whether a header's key is one that the caller looks for."""
Rows = list[tuple[int, list[str]]]

ONE_COLUMN = "\x1f"  # as a separator, since no file holds it
_SEPARATORS = ("\t", ";", ",", "|", " ")
_ANSWERS = {"true", "false", "y", "n"}  # some are also usual names of columns
_SAMPLE_ROWS, _TITLE_ROWS = 200, 30
_FIGURE = re.compile(r"[-+−(\[]*[.,]?\d[-+\d.,:/eETZ\s\])]*|[-+]?(nan|inf)", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    headed: bool
    first_line: int
    """Of the header, or of the data if there is none."""
    skipped_lines: int
    """Those before the data."""
    titled: bool
    merit: tuple[float, ...]


def is_figure(cell: str) -> bool:
    """A number, a date or a list of numbers: what a header rarely is."""
    return _FIGURE.fullmatch(cell.strip()) is not None


def find_layout(lines: Sequence[str], known: Known) -> Layout | None:
    """None if every line is blank."""
    told = re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)
    found = []
    for separator in (told[1],) if told else (*_SEPARATORS, ONE_COLUMN):
        rows = _rows(lines, separator)[bool(told) :]
        if rows and (layout := _layout(rows, separator, known)):
            found.append(layout)
    return max(found, key=lambda layout: layout.merit, default=None)


def _rows(lines: Sequence[str], separator: str) -> Rows:
    """Those that are not blank, each with the line that it starts on."""
    rows, line = [], 1
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    with suppress(csv.Error):  # reading the rows will name the line
        for row in islice(reader, _SAMPLE_ROWS):
            if any(cells := [cell.strip() for cell in row]):
                rows.append((line, cells))
            line = reader.line_num + 1
    return rows


def _layout(rows: Rows, separator: str, known: Known) -> Layout | None:
    def filled(cells: list[str]) -> int:
        return sum(map(bool, cells))

    def is_value(cell: str, place: int) -> bool:
        column = (cells[place].lower() for _, cells in rows if place < len(cells))
        return is_figure(cell) or (cell.lower() in _ANSWERS and sum(other in _ANSWERS for other in column) > 1)

    def recognised(cells: list[str]) -> int:
        return sum(known(key_of(cell)) and not is_value(cell, place) for place, cell in enumerate(cells[:1000]) if cell)

    # Later rows first, so that a tie between a title's shape and the data's goes to the data.
    usual = Counter(filled(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    top = [cells for _, cells in rows[:_TITLE_ROWS]]
    if separator == ONE_COLUMN and any(re.search(r"[\t;,|]", cell) and not is_figure(cell) for (cell, *_) in top[1:]):
        return None
    # A row of nothing but figures is data, so no header lies below it.
    data = next((i for i, cells in enumerate(top) if all(map(is_figure, filter(None, cells)))), len(top))
    names = [recognised(cells) * (filled(cells) >= min(usual, 2)) for cells in top[: data + 1]]
    if max(names):
        start = names.index(max(names))
    else:
        start = next((i for i, cells in enumerate(top) if filled(cells) + (not cells[0]) >= usual), 0)
    (line, header), below = rows[start], [cells for _, cells in rows[start + 1 :]]
    if separator != ONE_COLUMN and len(header) < 2:
        return None
    headed = bool(max(names)) or _is_header(header, below)
    regular = (1 + sum(len(cells) == len(header) for cells in below)) / (1 + len(below))
    if separator == " " and not (regular == 1 and below and all(is_figure(c) for cells in below for c in cells)):
        return None  # spaces separate nothing but numbers
    # With commas, "1,5" under a lone name is a decimal and not two columns under a title.
    lone_name = separator == ONE_COLUMN and headed and all(re.fullmatch(r"-?\d+(,\d+)?", c) for (c, *_) in below)
    merit = (max(names), lone_name, separator != ONE_COLUMN and regular > 0.5, round(regular, 1), -line)
    if not headed:
        if data < start and len(top[data]) == len(header):  # a row with an empty cell is no title
            start, line = data, rows[data][0]
        return Layout(separator, [str(n + 1) for n in range(len(header))], False, line, line - 1, start > 0, merit)
    last = line + sum(cell.count("\n") for cell in header)
    return Layout(separator, [" ".join(cell.split()) for cell in header], True, line, last, start > 0, merit)


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    """For a row in which no name is known."""
    named = [cell for cell in first if cell]
    if len(first) > 1 and named == [str(number) for number in range(len(named))]:
        return len(named) > 2 or not first[0] or any("." in cell for cells in below for cell in cells)  # from pandas
    columns = [[cells[place] for cells in below if place < len(cells)] for place in range(len(first))]
    pairs = list(zip(first, columns, strict=True))
    if any(cell and not is_figure(cell) and 2 * sum(map(is_figure, column)) > len(column) for cell, column in pairs):
        return True
    repeated = any(cell in column for cell, column in pairs if cell)
    return len(first) > 1 and not repeated and not any(map(is_figure, named))
