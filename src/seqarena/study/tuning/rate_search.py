"""The default search of the learning rate: whom it is for, and how it reads a trial that has paused."""

from collections.abc import Iterator

from seqarena.core.budget import Budget
from seqarena.runs.record import RunRecord
from seqarena.runs.setup import Tuning
from seqarena.study.planning.planner import Plan
from seqarena.study.request import Request
from seqarena.study.tuning.rate_ladder import BUDGET, QUARTERS, Reading, climb, rate_at
from seqarena.study.tuning.search import Round, Search

_CENTRE_FOR_SGD = 1.0
_SMALL_SIZES = 2  # of a scaling study


class RateSearch(Search):
    """Its trials are numbered by their rungs."""

    kind = "rate"

    def __init__(self, plan: Plan) -> None:
        space = {"train.lr": "steps of 3 from the preset's rate, as far as the scores lead"}
        super().__init__(plan, space, BUDGET // QUARTERS)
        self._centre = _CENTRE_FOR_SGD if plan.recipe.optimizer == "sgd" else plan.recipe.lr
        self.fixed = {"train.validations": -(-plan.recipe.validations // QUARTERS) * QUARTERS}  # one on each quarter

    def rounds(self) -> Iterator[Round]:
        self.best = yield from climb(self._centre, lambda rung, share: _read(self.runs[rung].record, share))

    def score(self, record: RunRecord, share: float) -> float | None:
        reading = _read(record, share)
        return None if reading is None else -record.scoring.sign * reading.score

    def name(self, number: int) -> str:
        return f"rate {self.rate(number):g}"

    def rate(self, rung: int) -> float:
        return rate_at(rung, self._centre)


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
    first, _ = next(search.rounds())
    return all(values in [trial.values for trial in tuning.trials] for values in first.values())


def _read(record: RunRecord, share: float) -> Reading | None:
    """How a trial stood after this share of its budget, by its best validation until then."""
    end = next((count for count, entry in enumerate(record.history, 1) if (entry.progress or 0) >= share), None)
    if end is None:
        return None
    metric, sign = record.scoring.metric, -record.scoring.sign  # lower is better in a search
    best = min((entry.result for entry in record.history[:end]), key=lambda r: (sign * r.metrics[metric], r.loss))
    # Where the metric ties on a plateau, the training loss is the first to move.
    loss = record.history[end - 1].train_loss if best.at_chance else None
    return Reading(best.at_chance, sign * best.metrics[metric], loss or best.loss)
