"""Each model's validation score against the learning rate."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from seqarena.analysis.results_table import Row
from seqarena.reporting import charts
from seqarena.reporting.audit_tables import RATE, by_rate
from seqarena.reporting.charts import Series, chart

_GREY = "0.3"


def has_rate_scores(row: Row) -> bool:
    tuning = row.tuning
    return tuning is not None and tuning.kind == "rate" and tuning.chosen is not None and not tuning.failure


def rate_figure(rows: Sequence[Row], labels: Sequence[str], metric: str) -> Figure:
    """A solid line joins only scores that were read after as much training as the chosen rate's."""
    searches = {row.label: row.tuning for row in rows if row.tuning}
    chosen = {label: tuning.chosen for label, tuning in searches.items() if tuning.chosen}
    scores, longest = {}, {}
    for label, tuning in searches.items():
        share = chosen[label].share
        scored = [
            (trial.values[RATE], trial.score, trial.share) for trial in by_rate(tuning) if trial.score is not None
        ]
        scores[label] = {rate: score for rate, score, _ in scored}
        longest[label] = {rate: score for rate, score, own in scored if own >= share}
    curves = [Series(label, [points]) for label, points in longest.items()]
    with chart(curves, labels, "learning rate", metric) as (figure, axes, legend):
        for place, (label, tuning) in enumerate(searches.items()):
            style, best = charts.line_style(labels.index(label)), chosen[label].values[RATE]
            axes.plot(*zip(*scores[label].items(), strict=True), ls=":", lw=0.8, color=style["color"], zorder=1)
            axes.plot(best, scores[label][best], marker="o", ms=11, mfc="none", mew=1.2, color=style["color"])
            legend["chosen"] = Line2D([], [], ls="", marker="o", ms=11, mfc="none", color=_GREY)
            if dropped := [point for point in scores[label].items() if point[0] not in longest[label]]:
                axes.plot(*zip(*dropped, strict=True), ls="", ms=4.5, mfc="white", **style)
                legend["dropped early"] = Line2D([], [], ls=":", lw=0.8, marker="o", ms=4.5, mfc="white", color=_GREY)
            if diverged := [trial.values[RATE] for trial in tuning.trials if trial.score is None]:
                heights = [0.97 - 0.04 * place] * len(diverged)  # they have no score, so they stand along the top
                axes.plot(diverged, heights, "x", color=style["color"], transform=axes.get_xaxis_transform())
                legend["diverged"] = Line2D([], [], ls="", marker="x", color=_GREY)
        every = [score for own in scores.values() for score in own.values()]
        if 0 < 20 * min(every) < max(every):
            charts.logarithmic_values(axes)
        rates = sorted({trial.values[RATE] for tuning in searches.values() for trial in tuning.trials})
        charts.logarithmic_ticks(axes, rates, most=6)
        axes.set_xticklabels([f"{tick:.2g}" for tick in axes.get_xticks()])
        axes.set_xlim(rates[0] / 1.4, rates[-1] * 1.4)
    return figure
