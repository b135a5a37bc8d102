"""The figures of a report."""

from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from seqarena.analysis.analysis import Analysis
from seqarena.analysis.eval_sets import baselines, graded_sets
from seqarena.analysis.fairness.facts import state_size
from seqarena.analysis.formatting import format_value, join_names
from seqarena.analysis.results_table import ResultsTable, Row, sign
from seqarena.analysis.sweeps import Sweep
from seqarena.reporting import charts
from seqarena.reporting.blocks import RenderedFigure
from seqarena.reporting.charts import Series, chart
from seqarena.reporting.detail_tables import baseline_on, part_names
from seqarena.reporting.rate_figure import has_rate_scores, rate_figure
from seqarena.reporting.state_figure import recall_figure
from seqarena.runs.folder import slug
from seqarena.runs.record import RunRecord, Trace

# Figures take nearly all of a report's time, so a very large folder gets an overview, and its tasks' folders the rest.
MAX_FIGURES = 48
_MANY_RUNS, _FIGURES_OF_MANY_RUNS = 500, 20
_MAX_CURVES = 14
_MIN_INFLUENCE = 1e-6
# The last are the first to be left out.
_KINDS = ("sweep", "recall", "by", "rate", "tuning", "influence", "validation", "loss", "state")


@dataclass(frozen=True)
class _FigureSpec:
    owner: str
    kind: str
    caption: str
    draw: Callable[[], Figure]
    detail: str = ""
    """What tells its files from others of its kind."""


def render_figures(analysis: Analysis, with_pdf: bool) -> tuple[dict[str, list[RenderedFigure]], int]:
    """By the id of their table or sweep; and how many were left out."""
    labels = analysis.labels
    specs = [_sweep_spec(sweep, labels) for sweep in analysis.sweeps if any(t.results for t in sweep.points.values())]
    for sweep in (sweep for sweep in analysis.sweeps if not sweep.field.startswith("task.")):
        specs += _recall_specs(sweep.id, list(sweep.points.values()), labels)
    specs += [spec for table in analysis.tables for spec in _table_figures(table, labels)]
    most = MAX_FIGURES if len(analysis.records) <= _MANY_RUNS else _FIGURES_OF_MANY_RUNS
    found: dict[str, list[RenderedFigure]] = {}
    with charts.styled():
        for each in sorted(specs, key=lambda each: _KINDS.index(each.kind))[:most]:
            name = each.owner if each.kind == "sweep" else f"{each.owner}-{slug(f'{each.kind} {each.detail}')}"
            found.setdefault(each.owner, []).append(charts.render(name, each.caption, each.draw(), with_pdf))
    return found, max(len(specs) - most, 0)


def _styles(all_labels: Sequence[str], own: Sequence[str]) -> Sequence[str]:
    """A label keeps its style across the report, as long as there are enough to go round."""
    return all_labels if len(all_labels) <= charts.STYLES else own


def _table_figures(table: ResultsTable, all_labels: Sequence[str]) -> Iterator[_FigureSpec]:
    rows, metric = table.rows[:_MAX_CURVES], table.metric
    labels = _styles(all_labels, [row.label for row in rows])
    cut = f" (the {_MAX_CURVES} best models)" * (len(table.rows) > _MAX_CURVES)

    def by_seed(points: Callable[[RunRecord], charts.Points]) -> list[Series]:
        lines = {row.label: [line for record in row.records if (line := points(record))] for row in rows}
        return [Series(label, own) for label, own in lines.items() if own]

    for index, (key, names) in enumerate(graded_sets(table).items()):
        if len(names) > 1 and min(names) > 0 and (curves := by_seed(partial(_on_sets, names=names))):
            draw = partial(_graded_figure, curves, labels, table, key)
            yield _FigureSpec(table.id, "by", f"By {key}, one line for each seed{cut}", draw, f"{key} {index or ''}")
    if steps := {int(step): f"step={step}" for step in part_names(table, "step")}:
        draw = partial(_steps_figure, by_seed(partial(_on_parts, names=steps)), labels, table, steps)
        yield _FigureSpec(table.id, "by", f"By the step ahead, one line for each seed{cut}", draw, "step")
    if (point := table.first.setup.sweep) is None or point.field.startswith("task."):  # or the sweep draws it
        yield from _recall_specs(table.id, [table], all_labels)
    if searched := [row for row in rows if has_rate_scores(row)]:
        caption = f"Best validation score at each learning rate that was tried{cut}"
        yield _FigureSpec(table.id, "rate", caption, partial(rate_figure, searched, labels, metric))
    if curves := list(_tuning_curves(table, rows)):
        caption = f"Expected best validation score after so many trials, taken in random order{cut}"
        if any(trial.diverged for row in rows if row.tuning for trial in row.tuning.trials):
            caption += ". A trial that diverged counts as the worst"
        yield _FigureSpec(table.id, "tuning", caption, partial(_line_figure, curves, labels, "trials", metric))
    if curves := by_seed(_influence_by_distance):
        caption = f"Influence of earlier inputs, as a share of the strongest; less is drawn as {_MIN_INFLUENCE:g}{cut}"
        yield _FigureSpec(table.id, "influence", caption, partial(_influence_figure, curves, labels))
    if curves := by_seed(lambda record: {v.step: v.result.metrics[metric] for v in record.history}):
        baseline = next(record.history[0].result.baseline for record in table.records if record.history).get(metric)
        draw = partial(_line_figure, curves, labels, "step", metric, baseline)
        yield _FigureSpec(table.id, "validation", f"Validation, one line for each seed{cut}", draw)
    if curves := by_seed(lambda record: {v.step: v.train_loss for v in record.history if v.train_loss is not None}):
        caption = f"Training loss, averaged between validations{cut}"
        yield _FigureSpec(table.id, "loss", caption, partial(_line_figure, curves, labels, "step", "loss"))
    for row in table.rows:
        if record := next((record for record in row.records if record.trace), None):
            assert record.trace is not None
            caption = f"The state of {row.label}, seed {record.spec.seed}, on one example: its most varied channels"
            yield _FigureSpec(table.id, "state", caption, partial(_state_figure, record.trace), record.id)


def _recall_specs(owner: str, tables: Sequence[ResultsTable], all_labels: Sequence[str]) -> Iterator[_FigureSpec]:
    """The tables are all of one protocol."""
    found = scores_by_size(tables)
    shown = dict(islice(((label, own) for label, own in found.items() if own), _MAX_CURVES))
    if len({size for own in shown.values() for size in own}) > 1:
        absent = join_names(label for label in found if label not in shown)
        caption = "Against the size of the state after one example: the mean, and a dot for each seed"
        draw = partial(recall_figure, shown, _styles(all_labels, list(shown)), tables[0])
        yield _FigureSpec(owner, "recall", caption + f". Not drawn: {absent}" * bool(absent) + _undrawn(tables), draw)


def scores_by_size(tables: Sequence[ResultsTable]) -> dict[str, dict[int, list[float]]]:
    """For each label, its seeds' scores at each size in rising order. Empty for one that has no size above zero."""
    found: dict[str, dict[int, list[float]]] = {}
    for table in tables:
        for row in table.rows_as_entered:
            own = found.setdefault(row.label, {})
            if (size := state_size(row)) and (scores := row.plotted):
                own.setdefault(size, []).extend(scores.values())
    return {label: dict(sorted(own.items())) for label, own in found.items()}


def _undrawn(tables: Sequence[ResultsTable]) -> str:
    names = join_names(dict.fromkeys(row.label for table in tables for row in table.rows if row.mishap))
    return f". There is no point where runs diverged or failed: {names}" * bool(names)


def _line_figure(curves: list[Series], labels: Sequence[str], x: str, y: str, baseline: float | None = None) -> Figure:
    with chart(curves, labels, x, y) as (figure, axes, legend):
        if baseline is not None:
            legend["baseline"] = axes.axhline(baseline, color="0.3", ls=":", lw=1.2)
    return figure


def _on_sets(record: RunRecord, names: dict[int, str]) -> charts.Points:
    found = {value: record.results.get(name) for value, name in names.items()}
    return {value: result.metrics[record.scoring.metric] for value, result in found.items() if result}


def _on_parts(record: RunRecord, names: dict[int, str]) -> charts.Points:
    parts, metric = record.result.parts if record.result else {}, record.scoring.metric
    return {x: parts[name].metrics[metric] for x, name in names.items() if name in parts}


def _steps_figure(curves: list[Series], labels: Sequence[str], table: ResultsTable, names: dict[int, str]) -> Figure:
    with chart(curves, labels, "steps ahead", table.metric) as (figure, axes, legend):
        scores = [baseline_on(table, name, table.metric) or np.nan for name in names.values()]
        (legend["baseline"],) = axes.plot(list(names), scores, color="0.3", ls=":", lw=1.2)
    return figure


def _graded_figure(curves: list[Series], labels: Sequence[str], table: ResultsTable, key: str) -> Figure:
    with chart(curves, labels, key, table.metric) as (figure, axes, legend):
        ticks = sorted({value for curve in curves for line in curve.lines for value in line})
        charts.logarithmic_ticks(axes, ticks)
        if (trained := table.first.scoring.training_range.get(key)) is not None:
            left = min(trained, ticks[0]) / 2
            legend["training range"] = axes.axvspan(left, trained, color="0.88", lw=0)
            axes.set(xlim=(left, None))
            if table.first.scoring.higher_is_better:  # a share, unlike an error
                axes.set(yscale="linear", ylim=(-0.04, 1.04))
        if any((trivial := baselines(table, key)).values()):
            (legend["baseline"],) = axes.plot(list(trivial), list(trivial.values()), color="0.3", ls=":", lw=1.2)
    return figure


def _tuning_curves(table: ResultsTable, rows: Sequence[Row]) -> Iterator[Series]:
    """A diverged trial counts as the worse of the baseline and the worst trial, as a diverged run does."""
    known = [t.score for row in table.rows if row.tuning for t in row.tuning.trials if t.score is not None]
    firsts = [record.history[0].result for record in table.records if record.history]
    baselines = [result.chance or result.baseline for result in firsts]
    known += [baseline[table.metric] for baseline in baselines if table.metric in baseline]
    worst = min(known, key=lambda score: sign(table.first) * score, default=None)
    for row in rows:
        if (
            row.tuning
            and row.tuning.kind == "wide"
            and row.tuning.chosen
            and not row.failed_search
            and worst is not None
        ):
            scores = [worst if trial.score is None else trial.score for trial in row.tuning.trials]
            yield Series(row.label, [dict(enumerate(expected_best(scores, table.first.scoring.higher_is_better), 1))])


def _influence_by_distance(record: RunRecord) -> charts.Points:
    found = zip(record.influence.distances, record.influence.shares, strict=True) if record.influence else ()
    return {distance: max(share, _MIN_INFLUENCE) for distance, share in sorted(found)}


def _influence_figure(curves: list[Series], labels: Sequence[str]) -> Figure:
    with chart(curves, labels, "positions before the target", "influence") as (figure, axes, _):
        charts.logarithmic_values(axes)
        if (furthest := axes.dataLim.x1) > 30:
            axes.set_xscale("symlog", linthresh=1, linscale=0.4)
            ticks = [0, *(10**power for power in range(len(str(int(furthest)))))]
            axes.set_xticks(ticks, map(charts.tick_label, ticks))
            axes.set_xlim(-0.2, 1.2 * furthest)
    return figure


def _sweep_spec(sweep: Sweep, all_labels: Sequence[str]) -> _FigureSpec:
    shown = sweep.labels[:_MAX_CURVES]
    cut = f" (the first {_MAX_CURVES} models)" * (len(sweep.labels) > _MAX_CURVES)
    caption = f"Trained anew at each value of {sweep.field}: the mean, and a dot for each seed{cut}" + _undrawn(
        list(sweep.points.values())
    )
    return _FigureSpec(sweep.id, "sweep", caption, partial(_sweep_figure, sweep, shown, _styles(all_labels, shown)))


def _sweep_figure(sweep: Sweep, shown: Sequence[str], labels: Sequence[str]) -> Figure:
    metric, numbers = sweep.first.metric, [value for value in sweep.points if not isinstance(value, str)]
    numeric = len(numbers) == len(sweep.points)
    places = numbers if numeric else [float(index) for index in range(len(sweep.points))]
    tables = dict(zip(places, sweep.points.values(), strict=True))
    curves = []
    for label in shown:
        scores = {x: row.plotted for x, table in tables.items() for row in table.rows if row.label == label}
        if means := {x: fmean(own.values()) for x, own in scores.items() if own}:
            curves.append(Series(label, [means], [(x, y) for x, own in scores.items() for y in own.values()]))
    with chart(curves, labels, sweep.field, metric) as (figure, axes, legend):
        if baseline := {x: found[metric] for x, table in tables.items() if (found := table.baseline)}:
            (legend["baseline"],) = axes.plot(list(baseline), list(baseline.values()), color="0.3", ls=":", lw=1.2)
        if numeric and 0 < 4 * places[0] <= places[-1]:
            charts.logarithmic_ticks(axes, places)
        else:
            every = -(-len(places) // 8)
            axes.set_xticks(places[::every], [format_value(value) for value in sweep.points][::every])
    return figure


def _state_figure(trace: Trace) -> Figure:
    planes = np.frombuffer(b64decode(trace.values), dtype=np.int8).reshape(trace.shape) / 127
    figure = Figure(figsize=charts.SIZE, layout="constrained")
    grid = figure.subplots(-(-len(planes) // 3), 3, sharex=True, sharey=True, squeeze=False)
    for axes, channel, plane in zip(grid.flat, trace.channels, planes, strict=False):
        image = axes.imshow(plane, cmap="RdBu", vmin=-1, vmax=1, interpolation="none", aspect="auto")
        axes.set_title(f"channel {channel}", fontsize=9)
        axes.grid(False)
    figure.colorbar(image, ax=grid, shrink=0.6, ticks=[-1, 0, 1])
    figure.supxlabel("position", fontsize=10)
    figure.supylabel("step", fontsize=10)
    return figure


def expected_best(scores: Sequence[float], higher_is_better: bool) -> list[float]:
    """For 1, 2, ... trials, the mean over every choice of that many of `scores` of the best among them."""
    ordered, total, curve = sorted(scores, reverse=higher_is_better), len(scores), []
    for trials in range(1, total + 1):
        expected, chance = 0.0, trials / total  # that the score at this place is the best of those chosen
        for place, score in enumerate(ordered[: total - trials + 1]):
            expected += chance * score
            chance *= (total - trials - place) / max(total - 1 - place, 1)
        curve.append(expected)
    return curve
