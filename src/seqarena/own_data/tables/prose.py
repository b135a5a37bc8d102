"""Tells running text from data that is only saved as text, under a name such as .txt or .dat."""

import re
from collections import Counter
from collections.abc import Sequence

from seqarena.own_data.tables.formats.csv_dialect import is_numeric

_FEWEST_LINES = 5
_MOSTLY = 0.9
_JSON = re.compile(r'\s*(\{\s*"[^"]*"\s*:|\[\s*[\[{]\s*["\d-])')
_QUOTED = re.compile(r'"[^"]*"')


def looks_like_data(lines: Sequence[str]) -> bool:
    """`lines` are the first that are not blank."""
    text = "\n".join(lines)
    if _JSON.match(text) or sum(map(str.isdigit, text)) > 2 * sum(map(str.isalpha, text)):
        return True
    return len(lines) >= _FEWEST_LINES and any(_has_columns(lines, separator) for separator in "\t;,| ")


def _has_columns(lines: Sequence[str], separator: str) -> bool:
    """Whether lines have the same number of cells, with a column of numbers or of labels."""
    cells = [_QUOTED.sub("_", line).split(None if separator == " " else separator) for line in lines]
    width, count = Counter(map(len, cells)).most_common(1)[0]
    if width < 2 or count < _MOSTLY * len(lines):
        return False
    columns = list(zip(*(row for row in cells if len(row) == width), strict=True))
    numbers = sum(sum(map(is_numeric, column)) >= _MOSTLY * (count - 1) for column in columns)
    if separator == " ":
        return 2 * numbers >= width
    # In prose, a space follows a comma.
    unspaced = not any(cell.startswith(" ") for cell in columns[1])
    return bool(numbers) or (unspaced and any(1 < len(set(column)) <= count / 3 for column in columns))
