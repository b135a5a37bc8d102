"""The one rule for names that are spelt almost alike, such as North, NORTH and North.: only the user can tell."""

import unicodedata
from collections.abc import Iterable
from typing import Literal

from seqarena.utils.errors import InputError

Spellings = Literal["ask", "same", "different"]


def plain(name: str) -> str:
    """Without a closing full stop, and without case unless it is a single letter, which may be a symbol."""
    text = unicodedata.normalize("NFKC", name).rstrip(".")
    return text.casefold() if len(text) > 1 else text or name


def spelt_twice(names: Iterable[str], what: str) -> list[str]:
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(plain(name), name)) != name:
            return [f"'{other}' and '{name}' count as two {what}"]
    return []


def require_one_spelling(names: Iterable[str], what: str, where: object, option: str) -> None:
    """They are never merged unasked, since the chords Am and AM are meant to differ. `option` takes the answer."""
    if found := spelt_twice(names, what):
        raise InputError(
            f"In {where}, {found[0]}. If they are one, spell them alike or say so with {option}same. If they are not, "
            f"say so with {option}different."
        )
