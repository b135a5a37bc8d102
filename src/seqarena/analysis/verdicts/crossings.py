"""Whether two entrants changed places late in training, so that another budget might reverse their verdict."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean

from seqarena.analysis.row import Row
from seqarena.analysis.verdicts.decision import MIN_SEEDS
from seqarena.metrics.sampling_error import ALPHA, difference
from seqarena.runs.record import RunRecord

_LATE = 0.5  # of the budget
_SLACK = 0.01  # under a budget in seconds, no two runs validate at quite the same moment


@dataclass(frozen=True)
class _Curve:
    shares: list[float]
    """Of the budget, at each validation."""
    best: list[tuple[float, bool]]
    """What would have been selected by then: its score, signed so that higher is better, and if it is at chance."""

    @classmethod
    def of(cls, record: RunRecord) -> "_Curve":
        history, metric = record.history, record.scoring.metric
        shares = [entry.step / (record.steps or 1) if entry.progress is None else entry.progress for entry in history]
        scores = ((record.scoring.sign * entry.result.metrics[metric], entry.result.at_chance) for entry in history)
        return cls(shares, list(accumulate(scores, max)))

    def at(self, share: float) -> tuple[float, bool] | None:
        passed = bisect_right(self.shares, share + _SLACK)
        return self.best[passed - 1] if passed else None


Curves = dict[int, _Curve]


def curves(row: Row) -> Curves:
    """By seed."""
    return {record.spec.seed: _Curve.of(record) for record in row.records if record.result and record.history}


def last_lead(leader: Curves, trailer: Curves, decided: bool) -> float | None:
    """The latest share of the budget, in its second half, at which `trailer` clearly led on validation."""
    if min(len(leader), len(trailer)) < MIN_SEEDS:
        return None
    ahead, behind = ({seed: curve.best[-1][0] for seed, curve in own.items()} for own in (leader, trailer))
    final = difference(ahead, behind)
    # Models that tie change places all the time.
    if final.mean <= 0 or not (decided or final.p_value <= ALPHA):
        return None
    late = [share for share in next(iter(trailer.values())).shares[:-1] if share >= _LATE - _SLACK]
    return next((share for share in reversed(late) if _leads(trailer, leader, share, decided)), None)


def _leads(ours: Curves, theirs: Curves, share: float, decided: bool) -> bool:
    ahead, behind = ({seed: best for seed, curve in own.items() if (best := curve.at(share))} for own in (ours, theirs))
    if len(ahead) < len(ours) or len(behind) < len(theirs) or all(at_chance for _, at_chance in ahead.values()):
        return False
    a, b = ({seed: score for seed, (score, _) in own.items()} for own in (ahead, behind))
    if fmean(a.values()) <= fmean(b.values()):
        return False
    on_every_seed = a.keys() == b.keys() and all(a[seed] > b[seed] for seed in a)
    return (decided and on_every_seed) or difference(a, b).p_value <= ALPHA
