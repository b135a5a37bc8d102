"""The default search of the learning rate: whole runs at rates a factor of about 3 apart.

No trial is cut short. The rate that leads early is often not the one that ends best, least of all for a slow starter.
"""

from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from seqarena.core.budget import Budget
from seqarena.runs.record import RunRecord
from seqarena.runs.setup import Tuning
from seqarena.study.planning.planner import Plan
from seqarena.study.request import Request
from seqarena.study.tuning.search import Round, Search

_FIRST_RUNGS, _FURTHEST_RUNG = (-1, 0, 1), 6
AGAIN = 100  # added to a rung, for its trial with a second seed
_LEAST_LEAD = 0.01  # of a trial's gain over the trivial baseline
_CENTRE_FOR_SGD = 1.0
_SMALL_SIZES = 2  # of a scaling study


class Reading(NamedTuple):
    """Of a trial's best validation. Lower is better."""

    at_chance: bool
    score: float
    loss: float
    trivial: float
    saturates: bool = False
    """As an accuracy does, which near its ceiling cannot tell rates apart."""


def rate_at(rung: int, centre: float) -> float:
    """From 0.01, they are 0.001, 0.003, 0.01, 0.03, 0.1."""
    return float(f"{centre * 10.0 ** (rung // 2) * 3 ** (rung % 2):.2g}")


def bracket(read: Callable[[int], Reading | None]) -> Generator[list[int], None, int | None]:
    """Yields the trials to run, and returns the best rung. `read` gives None for one that diverged."""
    readings: dict[int, Reading | None] = {}
    due = list(_FIRST_RUNGS)
    while True:
        yield due
        readings |= {rung: read(rung) for rung in due}
        ranked = sorted((found, abs(rung), rung) for rung, found in readings.items() if found)
        if not ranked:
            best, further = None, min(readings) - 1
        else:
            found, _, best = ranked[0]
            side = (best == max(readings)) - (best == min(readings))
            if not side or not _leads(found, readings[best - side]):
                return (yield from _steadiest(best, read))
            further = best + side
        if abs(further) > _FURTHEST_RUNG:
            return best
        due = [further]


def _leads(edge: Reading, neighbour: Reading | None) -> bool:
    """By enough that the next rate may be better still. Scores at chance, or all but equal, point nowhere."""
    if neighbour is None:
        return True
    return not edge.at_chance and neighbour.score - edge.score > _LEAST_LEAD * (edge.trivial - edge.score)


def _steadiest(best: int, read: Callable[[int], Reading | None]) -> Generator[list[int], None, int]:
    """A rate above the preset's may lose seeds that its trial did not. So it must lead, and still with a second."""
    top = read(best)
    if top is None or not top.saturates or top.at_chance:
        return best
    for rung in range(best, 0, -1):
        own, below = read(rung), read(rung - 1)
        if own is None or not _leads(own, below):
            continue
        yield [rung + AGAIN]
        second = read(rung + AGAIN)
        if _leads(own._replace(score=(own.score + (second.score if second else own.trivial)) / 2), below):
            return rung
    return min(best, 0)


class RateSearch(Search):
    """Its trials are numbered by their rungs, plus `AGAIN` for a second seed."""

    kind = "rate"

    def __init__(self, plan: Plan, centre: float | None = None) -> None:
        space = {"train.lr": "whole runs, at steps of 3 from the preset's rate, as far as the scores lead"}
        super().__init__(plan, space, len(_FIRST_RUNGS))
        self._centre = centre or (_CENTRE_FOR_SGD if plan.recipe.optimizer == "sgd" else plan.recipe.lr)

    def rounds(self) -> Iterator[Round]:
        rounds = bracket(lambda rung: _read(self.runs[rung].record))
        try:
            while True:
                yield {number: {"train.lr": self.rate(number)} for number in next(rounds)}
        except StopIteration as end:
            self.best = end.value

    def name(self, number: int) -> str:
        return f"rate {self.rate(number):g}" + " again" * self.is_repeat(number)

    def is_repeat(self, number: int) -> bool:
        return number > _FURTHEST_RUNG

    def rate(self, number: int) -> float:
        return rate_at(number - AGAIN * self.is_repeat(number), self._centre)


def is_searched(plan: Plan, request: Request) -> bool:
    if request.sizes:
        sizes = [*request.sizes[:_SMALL_SIZES], *[request.sizes[-1]] * request.checks_rate]
        is_due = plan.setup.sweep is not None and plan.setup.sweep.value in sizes
    else:
        is_due = request.compares and plan.entrant.preset != "paper"
    by_default = is_due and request.trials is None
    return bool(by_default and Budget.of(plan.recipe).amount and "train.lr" not in plan.entrant.overrides)


def is_todays_search(tuning: Tuning | None, plan: Plan) -> bool:
    """Whether a stored search began with the rates that this plan's would."""
    search = RateSearch(plan)
    if tuning is None or (tuning.kind, tuning.space) != (search.kind, search.space) or tuning.failure:
        return False
    return all(values in [trial.values for trial in tuning.trials] for values in next(search.rounds()).values())


def _read(record: RunRecord) -> Reading | None:
    if (result := record.result) is None:
        return None
    metric, sign = record.scoring.metric, -record.scoring.sign
    # Where the metric ties on a plateau, the training loss is the first to move.
    loss = record.history[-1].train_loss if result.at_chance else None
    trivial = (result.chance or result.baseline)[metric]
    saturates = record.scoring.higher_is_better
    return Reading(result.at_chance, sign * result.metrics[metric], loss or result.loss, sign * trivial, saturates)
