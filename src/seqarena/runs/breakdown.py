"""The names of the sets that say where the loss on running text comes from. Each follows its split's and a slash."""

import re

RECALL, OTHER = "tokens=recall", "tokens=other"


def positions_set(first: int, last: int) -> str:
    return f"positions={first}-{last}"


def positions_in(set_name: str) -> tuple[int, int] | None:
    """The first and the last, counted from 1."""
    found = re.fullmatch(r"\w+/positions=(\d+)-(\d+)", set_name)
    return (int(found[1]), int(found[2])) if found else None


def is_breakdown(set_name: str) -> bool:
    return set_name.partition("/")[2] in (RECALL, OTHER) or positions_in(set_name) is not None
