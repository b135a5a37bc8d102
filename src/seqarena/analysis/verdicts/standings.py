"""A table's pairwise verdicts as a ranking with ties.

Ties are not transitive, so a rank is a range: the places that the decided pairs leave open to an entrant.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from seqarena.analysis.results_table import Row
from seqarena.analysis.verdicts.decision import MIN_SEEDS, UNDECIDED

if TYPE_CHECKING:
    from seqarena.analysis.verdicts.ranking import Ranking


@dataclass(frozen=True)
class Standing:
    """One entrant's place. Its rivals are given by label, the best mean first."""

    row: Row
    ranks: tuple[int, int] | None
    """The best and the worst place that it may hold. None with too few finished seeds to be tested."""
    better_than: list[str]
    worse_than: list[str]
    tied_with: list[str]
    """Those against which the verdict is undecided, which does not make them equal."""
    not_comparable_with: list[str]
    top: bool
    """Whether it is the best or one of its ties, which tables set in bold."""

    @property
    def rank(self) -> str:
        """As in "1" or "2–4"."""
        return "–".join(map(str, dict.fromkeys(self.ranks))) if self.ranks else "–"


def standings(ranking: "Ranking") -> list[Standing]:
    """The best mean first. Nobody is on top unless that one can be, or its rivals would win by default."""
    rows = ranking.table.rows
    verdicts: dict[tuple[str, str], str] = {}
    for pair in ranking.pairs:
        verdict = "tied" if pair.test_result.verdict in UNDECIDED else pair.test_result.verdict
        verdicts[pair.model.label, pair.rival.label] = verdict
        verdicts[pair.rival.label, pair.model.label] = {"better": "worse", "worse": "better"}.get(verdict, verdict)
    tested = [row.label for row in rows if len(row.sample.scores) >= MIN_SEEDS]
    found: list[Standing] = []
    for row in rows:
        beats, beaten_by, ties, unequal = (
            [rival for rival in tested if row.label in tested and verdicts.get((row.label, rival)) == verdict]
            for verdict in ("better", "worse", "tied", "not comparable")
        )
        ranks = (1 + len(beaten_by), len(tested) - len(beats)) if row.label in tested else None
        sound = bool(row.sample.learned) and not row.crashed and not unequal
        top = bool(beats or ties) and not beaten_by and sound and (not found or found[0].top)
        found.append(Standing(row, ranks, beats, beaten_by, ties, unequal, top))
    return found
