"""Tells running text from data that is only saved as text, under a name such as .txt or .dat."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from seqarena.datasets.io.text_file import TextFile
from seqarena.own_data.tables.formats.csv_dialect import IsKnownName, is_numeric
from seqarena.own_data.tables.table import key_of

_FEWEST_LINES = 5
_MOSTLY = 0.9
_JSON = re.compile(r'\s*(\{\s*"[^"]*"\s*:|\[\s*[\[{]\s*["\d-])')
_QUOTED = re.compile(r'"[^"]*"')


def is_prose(path: Path, known: IsKnownName, by_content: bool) -> bool:
    lines = [line for line in TextFile(path).start(65_536).split("\n")[:200] if line.strip()]
    if not lines:
        return True
    headed = any(sum(known(key_of(cell)) for cell in lines[0].split(mark)) > 1 for mark in "\t,;")
    numeric = sum(is_numeric(line.replace(";", " ")) for line in lines) >= 0.8 * len(lines)
    tabbed = all("\t" in line.strip() for line in lines)
    return not (headed or numeric or tabbed or (by_content and _looks_like_data(lines)))


def _looks_like_data(lines: Sequence[str]) -> bool:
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
