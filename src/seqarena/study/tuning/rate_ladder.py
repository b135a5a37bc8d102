"""The default search of the learning rate, as pure decisions on validation scores.

Rates stand on a ladder whose rungs are a factor of about 3 apart. Each trial has the schedule of a full run, and is
paused after a quarter of it. The two best then go on, once both their neighbours have been tried. While fewer than two
rates have left the plateau, their scores say little, so all go on for another quarter.
"""

from collections.abc import Callable, Generator
from typing import NamedTuple

from seqarena.study.tuning.search import Round

QUARTERS = 4
BUDGET = 3 * QUARTERS
"""As much as three full runs, which is what the default seeds cost."""

_FINALISTS = 2
_FURTHEST_RUNG = 6


class Reading(NamedTuple):
    """Lower is better."""

    on_plateau: bool
    score: float
    loss: float


def rate_at(rung: int, centre: float) -> float:
    """From 0.01, the ladder is 0.001, 0.003, 0.01, 0.03, 0.1."""
    return float(f"{centre * 10.0 ** (rung // 2) * 3 ** (rung % 2):.2g}")


def climb(centre: float, read: Callable[[int, float], Reading | None]) -> Generator[Round, None, int | None]:
    """Returns the best rung, if any ran. `read` says how a rung stood at a share of its budget, unless it diverged."""
    alive, quarter, spent = [-1, 0, 1], 1, dict[int, int]()
    while True:
        yield {rung: {"train.lr": rate_at(rung, centre)} for rung in alive}, quarter / QUARTERS
        readings = {rung: read(rung, quarter / QUARTERS) for rung in alive}
        spent |= dict.fromkeys(alive, quarter)
        ranked = [rung for _, _, rung in sorted((found, abs(r), r) for r, found in readings.items() if found)]
        learning = [rung for rung in ranked if (found := readings[rung]) and not found.on_plateau]
        left = BUDGET - sum(spent.values())
        if not ranked:
            if min(alive) == -_FURTHEST_RUNG:
                return None
            alive = [min(alive) - 1]
            continue
        # The best rate is never left at an edge, even where that takes more than the budget.
        leaders = learning[: _FINALISTS if left >= quarter + _FINALISTS and quarter < QUARTERS else 1]
        beyond = (rung + side for rung in leaders for side in (1, -1))
        if (further := next((r for r in beyond if r not in spent and abs(r) <= _FURTHEST_RUNG), None)) is not None:
            alive = [*ranked, further]
            continue
        if len(learning) >= _FINALISTS:
            alive, more = ranked[:_FINALISTS], min(QUARTERS - quarter, left // _FINALISTS)
        else:
            alive, more = ranked[: max(left, 0)], min(QUARTERS - quarter, 1)
        if len(alive) < 2 or more < 1:
            return ranked[0]
        quarter += more
