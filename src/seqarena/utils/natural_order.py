"""Orders labels as people do: numbers by their size, and then words."""

import math
from collections.abc import Sequence


def as_number(label: str) -> float | None:
    try:
        number = float(label.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def in_natural_order(labels: Sequence[str]) -> list[str]:
    return sorted(labels, key=lambda label: ((number := as_number(label)) is None, number or 0, label))
