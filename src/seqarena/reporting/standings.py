"""A table's verdict: each pair's, in words, and whether a paper's ranking holds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from seqarena.reporting import audit, published
from seqarena.reporting.blocks import Grid
from seqarena.reporting.summary import Row, Table, sign
from seqarena.reporting.wording import NOTHING, counted, listed
from seqarena.study.verdicts import FEWEST_SEEDS, Judgement, family_size, judge, seeds_to_rule_out_luck

MOST_ENTRANTS = 30  # past it, only the leader's pairs are judged
_SMALL_P = 0.001
Agreement = Literal["held", "reversed", "undecided"]


@dataclass(frozen=True)
class Pair:
    model: Row
    rival: Row
    judgement: Judgement
    family: int
    agreement: Agreement | None
    """With the order of their published figures."""

    @property
    def decided(self) -> bool:
        return self.judgement.verdict in ("better", "worse")

    @property
    def difference(self) -> float | None:
        """The model's score less the rival's, in the metric's own direction."""
        found = self.judgement.difference
        return None if found is None else sign(self.model.first) * found.mean + 0.0

    @property
    def interval(self) -> tuple[float, float] | None:
        """None without any spread too, where one of no width would claim too much."""
        found, middle = self.judgement.difference, self.difference
        if found is None or middle is None or not found.half_width:
            return None
        return middle - found.half_width, middle + found.half_width

    @property
    def claim(self) -> str:
        verdict, model, rival = self.judgement.verdict, self.model.label, self.rival.label
        return f"{model} is {verdict} than {rival}." if self.decided else f"{model} against {rival}: {verdict}."

    @property
    def evidence(self) -> str:
        if self.difference is None:
            return self.remark
        parts = [f"Difference in {self.model.first.scoring.metric} {_signed(self.difference)}"]
        if self.interval:
            parts.append(f"95% interval {_span(self.interval)}")
        if (p_value := self.judgement.p_value) is not None:
            parts.append(f"p {'= ' * (p_value >= _SMALL_P)}{_p(p_value)}")
        return f"{', '.join(parts)}. {self.remark}".rstrip()

    @property
    def remark(self) -> str:
        return " ".join(self._remarks())

    def _remarks(self) -> Iterator[str]:
        ground, found = self.judgement.ground, self.judgement.difference
        seeds = [len(row.sample.scores) for row in (self.model, self.rival)]
        leader, trailer = (self.model, self.rival) if found and found.mean > 0 else (self.rival, self.model)
        if ground == "few seeds":
            yield f"They have {seeds[0]} and {counted(seeds[1], 'seed')}."
            return
        if ground == "both at chance":
            yield "Neither did better than chance."
        elif ground == "crashed":
            yield f"Some runs of {leader.label} failed, so the rest may flatter it. Repeat the command."
        elif ground == "failures forgiven":
            yield f"The gap is at least this: here {trailer.label}'s failures count as its worst good run."
        elif ground == "all or nothing" and not self.decided:
            enough = seeds_to_rule_out_luck(self.family)
            yield f"All or nothing can be luck among {self.family} pairs; {enough} seeds would rule that out."
        elif found and found.half_width == 0:
            yield "It is the same on every seed."
        elif not self.decided and self.interval and self.interval[0] * self.interval[1] > 0:
            yield f"It does not survive the correction for {self.family} pairs."
        if found and not found.paired:
            yield "Their seeds differ, so the test is unpaired."


@dataclass(frozen=True)
class Standing:
    table: Table
    pairs: list[Pair]
    """In the order in which the entrants were named."""

    @property
    def leaders_pairs(self) -> list[Pair]:
        leader = self.table.rows[0]
        return [pair for pair in self.pairs if leader is pair.model or leader is pair.rival]

    @property
    def headline(self) -> str:
        leader, runner_up = self.table.rows[:2]
        if not self.table.results:
            return "No run has finished."
        if all(result.at_chance for result in self.table.results):
            return "No model did better than chance."
        rivals: dict[str, list[str]] = {}
        for pair in self.leaders_pairs:
            other = pair.rival if pair.model is leader else pair.model
            rivals.setdefault("better" if pair.decided else pair.judgement.verdict, []).append(other.label)
        beaten = listed(rivals.get("better", []))
        if rivals.keys() == {"better"}:
            return f"{leader.label} is {'best: better' if len(self.table.rows) > 2 else 'better'} than {beaten}."
        means = [found and found.mean for found in (row.estimate(self.table.metric) for row in (leader, runner_up))]
        lead = f"{leader.label} {'shares' if means[0] == means[1] else 'has'} the best mean"
        if rivals.keys() == {"too few seeds to tell"}:
            return f"Too few seeds to tell. {lead}" + ("." if means[0] == means[1] else ", which may be luck.")
        if len(self.table.rows) == 2:
            return f"No detectable difference between {leader.label} and {runner_up.label}."
        phrases = {
            "better": "it is better than {}",
            "no detectable difference": "there is no detectable difference from {}",
            "too few seeds to tell": "there are too few seeds to tell it from {}",
        }
        found = "; ".join(phrase.format(listed(rivals[key])) for key, phrase in phrases.items() if key in rivals)
        return f"No clear winner. {lead}: {found}."

    @property
    def against_the_paper(self) -> str | None:
        ranked = [pair for pair in self.pairs if pair.agreement]
        if not ranked:
            return None
        figures, direction = published.figures(self.table), sign(self.table.first)

        def best_first(*labels: str) -> list[str]:
            return sorted(labels, key=lambda label: -direction * figures[label].value)

        found: dict[str, list[str]] = {"held": [], "reversed": [], "undecided": []}
        for pair in ranked:
            found[str(pair.agreement)].append(" over ".join(best_first(pair.model.label, pair.rival.label)))
        if found["reversed"]:
            outcome = "does not hold"
        elif found["undecided"]:
            outcome = "holds in part, and is nowhere reversed," if found["held"] else "is undecided"
        else:
            outcome = "holds"
        unlike = any(figure.objections for figure in figures.values())
        where = "in these runs" + ", whose conditions differ from the paper's" * unlike
        details = " ".join(f"{name.capitalize()}: {listed(pairs, 10)}." for name, pairs in found.items() if pairs)
        return f"The paper's ranking ({', then '.join(best_first(*figures)[:10])}) {outcome} {where}. {details}"

    @property
    def cautions(self) -> list[str]:
        found = [finding.text for finding in audit.findings(self.table.rows) if not finding.fair]
        failing = sorted((row for row in self.table.rows if row.sample.failures), key=lambda row: row.place)
        if lost := [f"{row.label} ({len(row.sample.failures)} of {len(row.records)})" for row in failing]:
            found.append(f"Some runs diverged or stayed at chance, and are counted: {listed(lost)}.")
        if few := [row.label for row in self.table.rows if len(row.sample.scores) < FEWEST_SEEDS]:
            whom = "each model" if len(few) == len(self.table.rows) else listed(few)
            found.append(f"A verdict takes at least {FEWEST_SEEDS} finished seeds of {whom}.")
        if len(self.table.rows) > MOST_ENTRANTS:
            found.append(f"Of more than {MOST_ENTRANTS} entrants, only the leader is compared with the others.")
        return found


def standing(table: Table) -> Standing:
    rows = sorted(table.rows, key=lambda row: row.place)
    samples, leader = [row.sample for row in rows], table.rows[0].place
    asked = [pair for pair in combinations(range(len(rows)), 2) if len(rows) <= MOST_ENTRANTS or leader in pair]
    figures = published.figures(table) if published.measures_the_same(table) else {}
    pairs, family = [], family_size(samples)
    for (a, b), judgement in judge(samples, asked).items():
        first, second = (figures.get(rows[index].label) for index in (a, b))
        gap = sign(table.first) * (first.value - second.value) if first and second else 0.0
        pairs.append(Pair(rows[a], rows[b], judgement, family, _agreement(gap, judgement)))
    return Standing(table, pairs)


def pair_grid(found: Standing, folded: bool) -> Grid:
    columns: dict[str, list[str]] = {
        "verdict": [pair.claim for pair in found.pairs],
        "difference": [NOTHING if pair.difference is None else _signed(pair.difference) for pair in found.pairs],
        "95% interval": [_span(pair.interval) if pair.interval else NOTHING for pair in found.pairs],
        "corrected p": [_p(pair.judgement.p_value) for pair in found.pairs],
        "paper's order": [pair.agreement or "" for pair in found.pairs],
        "remark": [pair.remark for pair in found.pairs],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    rows = [list(cells) for cells in zip(*columns.values(), strict=True)]
    prose = (0, len(columns) - 1) if "remark" in columns else (0,)
    caption = f"Every pair, by {found.table.metric} on {found.table.set_name}"
    return Grid(caption, list(columns), rows, prose=prose, folded=folded)


def _agreement(published_gap: float, judgement: Judgement) -> Agreement | None:
    if published_gap == 0:
        return None
    if judgement.verdict not in ("better", "worse"):
        return "undecided"
    return "held" if (judgement.verdict == "better") == (published_gap > 0) else "reversed"


def _signed(value: float) -> str:
    return "0" if value == 0 else f"{value:+,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:+.3g}"


def _span(bounds: tuple[float, float]) -> str:
    return " to ".join(map(_signed, bounds))


def _p(value: float | None) -> str:
    if value is None:
        return NOTHING
    rounded = math.ceil(value * 1000) / 1000  # upwards, so that a near miss does not read as 0.05
    return f"< {_SMALL_P}" if value < _SMALL_P else f"{rounded:g}"
