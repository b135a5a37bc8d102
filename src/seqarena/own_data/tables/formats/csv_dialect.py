"""Finds a delimited file's layout: its separator, its header, and the rows of units or totals that are no data."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from seqarena.own_data.tables.table import key_of

IsKnownName = Callable[[str], bool]
"""Whether a header's key is one that the caller looks for."""
Rows = list[tuple[int, list[str]]]

ONE_COLUMN = "\x1f"  # as a separator, since no file holds it
_SEPARATORS = ("\t", ";", ",", "|", " ")
_BOOLEANS = {"true", "false", "y", "n"}  # some are also usual names of columns
_SAMPLE_ROWS, _TITLE_ROWS = 200, 30
_NUMERIC = re.compile(r"[-+−(\[]*[.,]?\d[-+\d.,:/eETZ\s\])]*|[-+]?(nan|inf)", re.IGNORECASE)
Columns = list[list[str]]
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_AVERAGE = re.compile(r"(average|mean|overall):?", re.IGNORECASE)
_BRACKETED = re.compile(r"-+|\([^\d()]+\)|\[[^\d\[\],'\"]+\]")
_BASE = (
    r"(?:[kMGmcµμunhd]?(?:m|g|s|W|Wh|V|A|Pa|J|N|Hz|L|l|bar|K|mol)|°\s?[CF]?|[CF]|(?i:deg\w*|units?|pcs|count)|%|pp[mb]"
    r"|h|min|USD|EUR|GBP|[$€£])(?:\^?-?[23²³])?"
)
_UNIT = re.compile(rf"{_BASE}(?:[/·* ]{_BASE})*")
_COMPARED = 100  # rows


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str]
    headed: bool
    first_line: int
    """Of the header, or of the data if there is none."""
    skipped_lines: int
    """Those before the data."""
    has_title: bool
    score: tuple[float, ...]


def is_numeric(cell: str) -> bool:
    """A number, a date or a list of numbers: what a header rarely is."""
    return _NUMERIC.fullmatch(cell.strip()) is not None


def find_dialect(lines: Sequence[str], known: IsKnownName) -> Dialect | None:
    """None if every line is blank."""
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)
    found = []
    for separator in (declared[1],) if declared else (*_SEPARATORS, ONE_COLUMN):
        rows = _rows(lines, separator)[bool(declared) :]
        if rows and (dialect := _candidate(rows, separator, known)):
            found.append(dialect)
    if not found and (rows := _rows(lines, ",")) and all(len(cells) == 1 for _, cells in rows):
        return _candidate(rows, ONE_COLUMN, known, are_quoted=True)
    return max(found, key=lambda dialect: dialect.score, default=None)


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


def _candidate(rows: Rows, separator: str, known: IsKnownName, are_quoted: bool = False) -> Dialect | None:
    def filled(cells: list[str]) -> int:
        return sum(map(bool, cells))

    def is_value(cell: str, place: int) -> bool:
        column = (cells[place].lower() for _, cells in rows if place < len(cells))
        return is_numeric(cell) or (cell.lower() in _BOOLEANS and sum(other in _BOOLEANS for other in column) > 1)

    def recurs(cells: list[str], place: int) -> bool:
        """In another row. The same row again is a header that was repeated."""
        others = (other for _, other in rows if [other[0].lstrip("\ufeff"), *other[1:]] != cells)
        return any(other[place : place + 1] == [cells[place]] for other in others)

    def is_data(cells: list[str], usual: list[int]) -> bool:
        """A word of the data may be one that is looked for, as "gold" is in a file of tagged words."""
        first = rows[0][1]
        if len(cells) < 2 or _heads_numbers(cells, [row for _, row in rows]):
            return False
        if cells is first or len(cells) != len(first):
            return all(recurs(cells, place) for place in usual)
        return any(cell and recurs(cells, place) and recurs(first, place) for place, cell in enumerate(cells[:1000]))

    def recognised(cells: list[str]) -> int:
        usual = [place for place, cell in enumerate(cells[:1000]) if cell and known(key_of(cell))]
        count = sum(not is_value(cells[place], place) for place in usual)
        return 0 if count and is_data(cells, usual) else count

    # Later rows first, so that a tie between a title's shape and the data's goes to the data.
    usual = Counter(filled(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    top = [cells for _, cells in rows[:_TITLE_ROWS]]
    is_whole = separator != ONE_COLUMN or are_quoted
    if not is_whole and any(re.search(r"[\t;,|]", cell) and not is_numeric(cell) for (cell, *_) in top[1:]):
        return None
    # A row of nothing but numbers is data, so no header lies below it.
    data = next((i for i, cells in enumerate(top) if all(map(is_numeric, filter(None, cells)))), len(top))
    names = [recognised(cells) * (filled(cells) >= min(usual, 2)) for cells in top[: data + 1]]
    if max(names):
        start = names.index(max(names))
        following = top[start + 1 : start + 2]
        if following and names[start + 1 :][:1] == [names[start]] and _heads_numbers(following[0], top[start + 2 :]):
            start += 1  # the upper row names groups of columns
    else:
        start = next((i for i, cells in enumerate(top) if filled(cells) + (not cells[0]) >= usual), 0)
    (line, header), below = rows[start], [cells for _, cells in rows[start + 1 :]]
    if separator != ONE_COLUMN and len(header) < 2:
        return None
    headed = bool(max(names)) or _is_header(header, below)
    regular = (1 + sum(len(cells) == len(header) for cells in below)) / (1 + len(below))
    if separator == " " and not (regular == 1 and below and all(is_numeric(c) for cells in below for c in cells)):
        return None  # spaces separate nothing but numbers
    # With commas, "1,5" under a lone name is a decimal and not two columns under a title.
    single_column = separator == ONE_COLUMN and headed and all(re.fullmatch(r"-?\d+(,\d+)?", c) for (c, *_) in below)
    score = (max(names), single_column, separator != ONE_COLUMN and regular > 0.5, round(regular, 1), -line)
    if not headed:
        if data < start and len(top[data]) == len(header):  # a row with an empty cell is no title
            start, line = data, rows[data][0]
        return Dialect(separator, [str(n + 1) for n in range(len(header))], False, line, line - 1, start > 0, score)
    last = line + sum(cell.count("\n") for cell in header)
    return Dialect(separator, [" ".join(cell.split()) for cell in header], True, line, last, start > 0, score)


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    """For a row in which no name is known."""
    named = [cell for cell in first if cell]
    if len(first) > 1 and named == [str(number) for number in range(len(named))]:
        return len(named) > 2 or not first[0] or any("." in cell for cells in below for cell in cells)  # from pandas
    if _heads_numbers(first, below):
        return True
    repeated = any(cell in column for cell, column in _columns(first, below) if cell)
    return len(first) > 1 and not repeated and not any(map(is_numeric, named))


def _columns(first: list[str], below: list[list[str]]) -> Iterator[tuple[str, list[str]]]:
    return ((cell, [cells[place] for cells in below if place < len(cells)]) for place, cell in enumerate(first))


def _heads_numbers(first: list[str], below: list[list[str]]) -> bool:
    """Whether a word stands over a column of numbers."""
    words = ((cell, column) for cell, column in _columns(first, below) if cell and not is_numeric(cell))
    return any(2 * sum(map(is_numeric, column)) > len(column) for _, column in words)


def _is_of_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_numeric, cells[:_COMPARED])) > len(cells[:_COMPARED])


def opens_with_units(cells: Columns) -> bool:
    def bracketed(row: int) -> bool:
        return all(_BRACKETED.fullmatch(cell) for column in cells if (cell := column[row].strip()))

    if len(cells[0]) < 2 or any(is_numeric(column[0]) for column in cells):
        return False
    if bracketed(0):
        if {column[0].strip() for column in cells} <= {"", "-"} and not any(_is_of_numbers(own[1:]) for own in cells):
            return False  # a label, as beside +
        return not any(map(bracketed, range(1, min(len(cells[0]), _COMPARED))))
    above_numbers = [cell for column in cells if (cell := column[0].strip()) and _is_of_numbers(column[1:])]
    units = sum(bool(_UNIT.fullmatch(cell) or _BRACKETED.fullmatch(cell)) for cell in above_numbers)
    return 2 * units >= len(above_numbers) > 0


def closing_summary(cells: Columns) -> tuple[str, bool] | None:
    """The word that marks the last row as a summary, and whether that is sure: "average" may be a label or a text."""
    words = [column for column in cells if column[-1].strip() and not is_numeric(column[-1])]
    if len(cells[0]) < 2 or not len(words) == 1 < len(cells):
        return None
    word = words[0][-1].strip()
    if not (_TOTAL.fullmatch(word) or _AVERAGE.fullmatch(word)) or any(words[0][-1] in column[:-1] for column in cells):
        return None
    others = words[0][:-1]
    is_unlike = _is_of_numbers(others) or any(not column[-1].strip() and column[-2].strip() for column in cells)
    return word, is_unlike or (words[0] is cells[0] and bool(_TOTAL.fullmatch(word)))
