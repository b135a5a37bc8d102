"""A table's pairwise verdicts as a ranking with ties.

Ties are not transitive, so a rank is a range: the places that the decided pairs leave open to an entrant.
What is bold, in every table and format, is decided here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from seqarena.analysis.results_table import ResultsTable
from seqarena.analysis.row import Row
from seqarena.analysis.verdicts.decision import MIN_SEEDS, UNDECIDED
from seqarena.analysis.verdicts.pair_wording import Pair

_MARGIN = (0.01, 0.1)  # the least and the most, of the best mean's lead over the trivial baseline


@dataclass(frozen=True)
class Standing:
    """One entrant's place. Its rivals are given by label, the best mean first."""

    row: Row
    ranks: tuple[int, int] | None
    """The best and the worst place that it may hold. None with too few seeds to be tested, or if all diverged."""
    better_than: list[str]
    worse_than: list[str]
    tied_with: list[str]
    """Those against which the verdict is undecided, which does not make them equal."""
    not_comparable_with: list[str]
    unequal: bool
    """Whether an advantage, and not a failure, makes it not comparable with one of them."""
    top: bool
    """Whether it is bold: it has the best mean, or follows closely and no rival is better."""

    @property
    def rank(self) -> str:
        """As in "1" or "2–4"."""
        return "–".join(map(str, dict.fromkeys(self.ranks))) if self.ranks else "–"


def standings(table: ResultsTable, pairs: Sequence[Pair]) -> list[Standing]:
    """The best mean first. Nobody is on top unless that one can be, or its rivals would win by default."""
    rows = table.rows
    verdicts: dict[tuple[str, str], str] = {}
    for pair in pairs:
        verdict = "tied" if pair.test_result.verdict in UNDECIDED else pair.test_result.verdict
        verdicts[pair.model.label, pair.rival.label] = verdict
        verdicts[pair.rival.label, pair.model.label] = {"better": "worse", "worse": "better"}.get(verdict, verdict)
    unequal = {row.label for pair in pairs if pair.unasked for row in pair.rows}
    tested = {row.label for row in rows if len(row.sample.scores) >= MIN_SEEDS}
    ranked = {row.label for row in rows if row.label in tested and row.results}
    floor, baseline = _floor(table), _baseline(table)
    found: list[Standing] = []
    for row in rows:
        beats, beaten_by, ties, apart = (
            [rival.label for rival in rows if verdicts.get((row.label, rival.label)) == verdict]
            for verdict in ("better", "worse", "tied", "not comparable")
        )
        ties = [rival for rival in ties if {row.label, rival} <= tested]
        ranks = (1 + len(beaten_by), len(ranked - {*beats})) if row.label in ranked else None
        sound = bool(beats or ties) and bool(row.sample.learned) and not row.crashed and row.label not in unequal
        follows = found[-1].top if found else baseline is None or row.merit > baseline
        top = sound and follows and not beaten_by and row.merit >= floor
        found.append(Standing(row, ranks, beats, beaten_by, ties, apart, row.label in unequal, top))
    return found


def baseline_is_top(table: ResultsTable, places: Sequence[Standing]) -> bool:
    """Whether the baseline is bold: no model has a better mean, or it follows the bold ones as closely as they must."""
    if (baseline := _baseline(table)) is None:
        return False
    ahead = [row for row in table.rows if row.merit > baseline]
    bold = {place.row.label for place in places if place.top}
    return not ahead or (baseline >= _floor(table) and all(row.label in bold for row in ahead))


def _baseline(table: ResultsTable) -> float | None:
    """Signed so that higher is better, as a row's merit is."""
    score = (table.baseline or {}).get(table.metric)
    return None if score is None else table.first.scoring.sign * score


def _floor(table: ResultsTable) -> float:
    """The lowest mean that can be bold: the end of the leader's interval. A follower's own spread earns it nothing.

    The bounds keep a leader's wide spread from lending bold to a far worse mean, and a perfect score from denying it
    to one that is all but perfect.
    """
    leader = table.rows[0]
    if not leader.results or (found := leader.estimate()) is None:
        return float("inf")
    result = next(iter(leader.results.values()))
    lead = abs(found.mean - (result.chance or result.baseline).get(table.metric, found.mean))
    least, most = (share * lead for share in _MARGIN)
    return leader.merit - min(max(found.half_width or 0.0, least), most)
