"""How earlier releases read and split a user's data. Their runs and exports are scored again in the same way.

A run stores the number of its rules. Nothing but this file reads that number; the rest asks `by_content` or `strict`.

1. Formats, and the roles of columns, are told by their names alone. A missing value is an error, and nothing is
   searched for copies, marks of missing values, misspelt labels or inputs that give the target away.
2. Has all of that (`by_content`), but tidies running text, takes one file a split, and goes on where 3 stops.
3. Today's (`strict`): it reads text as it stands, knows documents and token ids, and refuses to pass data over or to
   score on too little.
"""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Final, Literal, Self

from numpy import ndarray

from seqarena.core.config import STORED_ONLY, Config
from seqarena.datasets.text.copies import SHORTEST_LINE, Copies
from seqarena.datasets.text.stored_text import Text
from seqarena.own_data.tables.cells.numbers import is_number
from seqarena.own_data.tables.table import Table

RULES: Final = 3
EARLIER_RULES = (2, 1)

_UNASKED_IN_1 = {"extremes": ("ask", "real"), "spellings": ("ask", "different"), "unit": (None, "word")}


class Rules(Config):
    rules: Annotated[Literal[1, 2, 3], STORED_ONLY] = RULES

    @property
    def by_content(self) -> bool:
        return self.rules > 1

    @property
    def strict(self) -> bool:
        return self.rules > 2

    def answered(self) -> Self:
        """A table's fields, with what the first rules took for granted where later ones ask."""
        if self.by_content:
            return self
        answers = {name: then for name, (now, then) in _UNASKED_IN_1.items() if getattr(self, name) == now}
        return self.model_copy(update=answers | {"channels": "last"})


def tidied(text: str) -> str:
    """Normalised, and without blank lines or the blanks at a line's end."""
    return "".join(f"{line}\n" for line in map(str.rstrip, unicodedata.normalize("NFC", text).split("\n")) if line)


def repeated_lines(stored: Text, others: Sequence[Text]) -> Copies:
    """All that counts as a copy in tidied text."""
    lines, *others_lines = ("".join(text.strings()).split("\n") for text in (stored, *others))
    seen = {hash(line) for other in others_lines for line in other if len(line) >= SHORTEST_LINE}
    spans = pairwise(accumulate((len(line) + 1 for line in lines), initial=0))
    return Copies([span for line, span in zip(lines, spans, strict=True) if hash(line) in seen], by_nature=True)


def holds_plain_numbers(table: Table, column: str) -> bool:
    """Under the first rules, NA and a number in brackets count as words."""
    if isinstance(cells := table.sample(column), ndarray):
        return True
    filled = [cell for cell in cells[:50] if cell is not None and (not isinstance(cell, str) or cell.strip())]
    return 2 * sum(is_number(cell) and not str(cell).strip().startswith("(") for cell in filled) >= len(filled)
