"""What a scaling study may claim, in words."""

from collections.abc import Iterator
from typing import Literal

from seqarena.analysis.fairness.confounds import requested_differences
from seqarena.analysis.formatting import join_names
from seqarena.analysis.results_table import group_by
from seqarena.analysis.scaling.curves import FEWEST_POINTS, Curve
from seqarena.analysis.scaling.savings import Factor
from seqarena.analysis.scaling.study import Contest, ScalingStudy, Series, scaling_of
from seqarena.core.equal_cost import about_equal
from seqarena.metrics.sampling_error import ALPHA

Verdict = Literal["better", "worse", "no detectable difference", "not comparable", "no common loss"]
Trend = Literal["grows", "shrinks", "reverses", "gains", "loses", "no detectable change"]

TOLERANCE = 0.02
"""Of the loss, within which a fit counts as having predicted the largest size."""
_NOUNS = {"flops": "compute", "parameters": "parameters", "seconds": "training time"}
_ENDLESS = 1000


def verdict(contest: Contest) -> Verdict:
    if contest.saving is None:
        return "no common loss"
    if contest.p_value > ALPHA:
        return "no detectable difference"
    return "not comparable" if _obstacle(contest) else "better" if contest.saving.mean.value > 1 else "worse"


def trend(contest: Contest) -> Trend | None:
    """Of the gap; or where there is none on average, of the model against its rival. None if it cannot be told."""
    if contest.saving is None or (growth := contest.saving.growth) is None or _obstacle(contest):
        return None
    if contest.growth_p_value > ALPHA:
        return "no detectable change"
    first, last = contest.saving.first, contest.saving.last
    if max(first.p_value, last.p_value) <= ALPHA and (first.value > 1) != (last.value > 1):
        return "reverses"
    if contest.p_value > ALPHA:
        return "gains" if growth.value > 1 else "loses"
    return "grows" if (growth.value > 1) == (contest.saving.mean.value > 1) else "shrinks"


def _obstacle(contest: Contest) -> str | None:
    """A point that is missing might have been a bad one, so nobody wins or loses on the rest."""
    for series in (contest.model, contest.rival):
        for size, mishap in series.mishaps.items():
            return f"at {size:,} parameters {series.label} {mishap}"
    unasked = [each.phrase for each in contest.confounds if not each.asked]
    return f"they ran with {join_names(unasked)}" if unasked else None


def claim(contest: Contest) -> str:
    model, rival, noun = contest.model.label, contest.rival.label, _NOUNS[contest.cost]
    if contest.saving is None:
        return _without_common_loss(contest)
    mean, asked = contest.saving.mean, requested_differences(contest.confounds)
    terms = f", {asked}" * bool(asked)
    match verdict(contest):
        case "not comparable":
            return f"{model} and {rival} are not comparable, since {_obstacle(contest)}."
        case "no detectable difference":
            alone = " The verdict is corrected for all pairs; this interval is not." * (not mean.low <= 1 <= mean.high)
            return (
                f"No detectable difference between {model} and {rival}{terms}: for the same loss, {model} needs "
                f"{bounds(_inverse(mean))} times the {noun}.{alone}"
            )
    less = "fewer" if contest.cost == "parameters" else "less"
    how, shown = (less, mean) if mean.value > 1 else ("more", _inverse(mean))
    amount = f"{times(shown)} times {how} {noun}"
    return f"{model} needs {amount} than {rival} for the same loss ({bounds(shown)}){terms}."


def _without_common_loss(contest: Contest) -> str:
    pair = contest.model, contest.rival
    if flat := [each.label for each in pair if not each.curves[contest.cost].falls]:
        cause = f"the loss of {join_names(flat)} does not clearly fall with size"
    else:
        ahead, behind = sorted(pair, key=lambda each: each.curves[contest.cost].y.mean())
        cause = f"even the largest {behind.label} does not reach the loss of the smallest {ahead.label}"
    return f"There is no factor for {contest.model.label} against {contest.rival.label}: {cause}."


def about_trend(contest: Contest) -> str:
    if contest.saving is None or _obstacle(contest):
        return ""
    found, saving, model = trend(contest), contest.saving, contest.model.label
    if found is None:
        return "These sizes cannot tell whether that changes with size."
    ends = f"from {_relative(saving.first)} at the small end to {_relative(saving.last)} at the large"
    return {
        "grows": f"The gap grows with size: {ends}.",
        "shrinks": f"The gap shrinks with size: {ends}.",
        "reverses": f"But the order reverses with size: {ends}.",
        "gains": f"But {model} gains with size: {ends}.",
        "loses": f"But {model} loses ground with size: {ends}.",
        "no detectable change": "No change with size is detectable.",
    }[found]


def _relative(factor: Factor) -> str:
    return f"{times(factor)} times less" if factor.value >= 1 else f"{times(_inverse(factor))} times more"


def _inverse(factor: Factor) -> Factor:
    return Factor(1 / factor.value, 1 / factor.high, 1 / factor.low, factor.p_value)


def times(factor: Factor) -> str:
    return _number(factor.value, factor)


def bounds(factor: Factor) -> str:
    return f"{_number(factor.low, factor)} to {_number(factor.high, factor)}"


def _number(value: float, of: Factor) -> str:
    """A second decimal shows a narrow interval, and on which side of 1 one ends."""
    if not 1 / _ENDLESS < value < _ENDLESS:
        return "0" if value < 1 else f"over {_ENDLESS:,}"
    return f"{value:.{0 if value >= 10 else 2 if of.low < 1.15 or of.high - of.low < 0.3 else 1}f}"


def miss(curve: Curve) -> float:
    """Of the prediction of the largest size."""
    return curve.predicted / curve.points[-1].loss - 1


def about_fit(study: ScalingStudy) -> tuple[str, bool] | None:
    """And whether all passed."""
    misses = {each.label: miss(each.curves["flops"]) for each in study.series if "flops" in each.curves}
    failed = [f"{label} ({value:+.1%})" for label, value in misses.items() if abs(value) > TOLERANCE]
    passed = [label for label, value in misses.items() if abs(value) <= TOLERANCE]
    opening = "Fitted without the largest size, the curve"
    if failed:
        others = f" It does for {join_names(passed)}." * bool(passed)
        return f"{opening} does not predict its loss within {TOLERANCE:.0%} for {join_names(failed)}.{others}", False
    if not passed:
        return None
    worst = max(map(abs, misses.values()))
    return f"{opening} predicts its loss within {TOLERANCE:.0%} for {join_names(passed)} (at worst {worst:.1%}).", True


def about_rates(study: ScalingStudy) -> str:
    carried = [each for each in study.series if any(row.carries_rate for row in each.rows.values())]
    if not carried:
        return "No rate was searched, and a close result can turn on it."
    checks = {each.label: each.check for each in carried if each.check}
    if not checks:
        return "The rate was searched at the two smallest sizes and carried up; --check-rate tests that at the largest."
    kept = [label for label, check in checks.items() if check.best == check.carried]
    others = [
        f"{label} ({check.best:g} for {check.carried:g}, {check.gain:.1%} less loss)"
        if check.gain is not None
        else f"{label} (the carried rate diverged)"
        for label, check in checks.items()
        if label not in kept
    ]
    findings = [f"chose the carried rate for {join_names(kept)}"] * bool(kept)
    findings += [f"preferred another rate for {join_names(others)}. The intervals allow for that"] * bool(others)
    return f"A search at the largest size {', and '.join(findings)}."


def about_range(study: ScalingStudy) -> str:
    rows = [row for each in study.series for row in each.scored.values()]
    sizes, flops = [row.first.counted_parameters for row in rows], [f for row in rows if (f := scaling_of(row).flops)]
    compute = f", and {min(flops):.1e} to {max(flops):.1e} FLOPs" if flops else ""
    return (
        f"Measured from {min(sizes):,} to {max(sizes):,} parameters without embeddings{compute}. Nothing is claimed "
        "beyond that: what wins at one size may lose at a larger."
    )


def cautions(study: ScalingStudy) -> Iterator[str]:
    for series in study.series:
        yield from _cautions_of(series)
    if others := join_names(dict.fromkeys(row.label for row in study.others)):
        yield f"The runs of {others} that another command made are on no curve. The table of each size has them."
    if (passes := max((record.cost.passes or 0 for row in study.rows for record in row.records), default=0)) > 1:
        yield f"The largest runs make {passes:.1f} passes through the text. Repeated text teaches less than new text."
    if "seconds" not in study.costs and any(each.scored for each in study.series):
        yield "The runs had different processors, devices or threads, so their times are not compared."
    elif not about_equal(1, study.time_spread):
        yield (
            f"The machine's speed varied: a size's slowest seed typically took {study.time_spread - 1:.0%} longer than "
            "its fastest. The seconds are the fastest's, and are rough."
        )
    noted = ((text, each.label) for each in study.series for row in each.rows.values() for text in row.first.warnings)
    for text, labels in group_by(noted).items():
        yield f"{join_names(dict.fromkeys(labels))}: {text}."


def _cautions_of(series: Series) -> Iterator[str]:
    for mishap, sizes in group_by((mishap, f"{size:,}") for size, mishap in series.mishaps.items()).items():
        yield f"At {join_names(sizes)} parameters {series.label} {mishap}, so its curve has no point there."
    if len(series.scored) < FEWEST_POINTS:
        yield f"{series.label} has no curve, which takes {FEWEST_POINTS} sizes with a score."
    elif "flops" not in series.curves:
        yield f"The FLOPs of {series.label} cannot be counted, so it is compared by time and parameters alone."
