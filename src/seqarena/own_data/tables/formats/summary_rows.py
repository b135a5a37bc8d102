"""Finds the rows of a sheet that are no data: units under the header, and totals at the foot."""

import re
from collections.abc import Sequence

from seqarena.own_data.tables.formats.csv_dialect import is_numeric

Columns = Sequence[Sequence[str]]

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_AVERAGE = re.compile(r"(average|mean|overall):?", re.IGNORECASE)
_BRACKETED = re.compile(r"-+|\([^\d()]+\)|\[[^\d\[\],'\"]+\]")
_BASE = (
    r"(?:[kMGmcµμunhd]?(?:m|g|s|W|Wh|V|A|Pa|J|N|Hz|L|l|bar|K|mol)|°\s?[CF]?|[CF]|(?i:deg\w*|units?|pcs|count)|%|pp[mb]"
    r"|h|min|USD|EUR|GBP|[$€£])(?:\^?-?[23²³])?"
)
_UNIT = re.compile(rf"{_BASE}(?:[/·* ]{_BASE})*")
_COMPARED = 100  # rows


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
