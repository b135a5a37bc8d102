"""Which figures a report has, and what each shows."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Literal

from seqarena.analysis.analysis import Analysis
from seqarena.analysis.eval_sets import baselines, graded_sets
from seqarena.analysis.fairness.facts import state_size
from seqarena.analysis.formatting import about_marks, format_value, join_names
from seqarena.analysis.results_table import ResultsTable
from seqarena.analysis.row import Row
from seqarena.analysis.sweeps import Sweep
from seqarena.metrics.limits import SHARE, limits_of
from seqarena.reporting import seed_curves
from seqarena.reporting.audit_tables import RATE, by_rate
from seqarena.reporting.blocks import RenderedFigure
from seqarena.reporting.breakdown_tables import position_curves, trained_up_to
from seqarena.reporting.detail_tables import baseline_on, part_names
from seqarena.reporting.line_chart import LineChart, Points, Search, Series
from seqarena.reporting.names import name_of, names_of
from seqarena.reporting.scaling_charts import scaling_charts
from seqarena.runs.folder import slug
from seqarena.runs.record import RunRecord, Trace
from seqarena.utils.hashing import fingerprint

# Figures take nearly all of a report's time, so a very large folder gets an overview, and its tasks' folders the rest.
MAX_FIGURES = 48
_MANY_RUNS, _FIGURES_OF_MANY_RUNS = 500, 20
_MAX_CURVES = 21
_STYLES = 28  # seven colours, each with four dashes
_MIN_INFLUENCE = 1e-6
# The last are the first to be left out.
_KINDS = ("scaling", "sweep", "recall", "by", "rate", "tuning", "influence", "validation", "loss", "state")


@dataclass(frozen=True)
class FigureSpec:
    kind: str
    caption: str
    content: LineChart | Trace
    detail: str = ""
    """What tells its files from others of its kind."""

    def rendered(self, name: str, with_pdf: bool = False, earlier_page: str = "") -> RenderedFigure:
        """Its SVG bears a hash of all that decides its look, so one that `earlier_page` holds is not drawn again."""
        opening = f'<svg id="figure-{fingerprint(_drawing_code(), repr(self.content))}"'
        if same := re.search(rf"(?s){opening}.*?</svg>\n", earlier_page):
            return RenderedFigure(name, self.caption, same[0])
        from seqarena.reporting import charts  # slow to import

        with charts.styled():
            drawn = charts.render(name, self.caption, charts.draw(self.content), with_pdf)
        return replace(drawn, svg=drawn.svg.replace("<svg", opening, 1))


@cache
def _drawing_code() -> str:
    """By its source, since seqarena's version number stays the same between releases."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return fingerprint(metadata.version("matplotlib"), *(source.read_bytes() for source in sources))


def render_figures(
    analysis: Analysis, with_pdf: bool = False, earlier_page: str = ""
) -> tuple[dict[str, list[RenderedFigure]], int]:
    """By the id of their table or sweep; and how many were left out."""
    specs = [
        (study.sweep.id, FigureSpec("scaling", *chart))
        for study in analysis.scalings
        for chart in scaling_charts(study, _MAX_CURVES)
    ]
    sweeps = (sweep for sweep in analysis.sweeps if not analysis.scaling(sweep))
    specs += [(sweep.id, spec) for sweep in sweeps for spec in _of_sweep(sweep, analysis.labels)]
    specs += [(table.id, spec) for table in analysis.tables for spec in _of_table(table, analysis.labels)]
    most = MAX_FIGURES if len(analysis.records) <= _MANY_RUNS else _FIGURES_OF_MANY_RUNS
    found: dict[str, list[RenderedFigure]] = {}
    for owner, spec in sorted(specs, key=lambda each: _KINDS.index(each[1].kind))[:most]:
        name = owner if spec.kind == "sweep" else f"{owner}-{slug(f'{spec.kind} {spec.detail}')}"
        found.setdefault(owner, []).append(spec.rendered(name, with_pdf, earlier_page))
    return found, max(len(specs) - most, 0)


def _styles(all_labels: Sequence[str], own: Sequence[str]) -> Sequence[str]:
    """A label keeps its style across the report, as long as there are enough to go round."""
    return all_labels if len(all_labels) <= _STYLES else own


def _of_table(table: ResultsTable, all_labels: Sequence[str]) -> Iterator[FigureSpec]:
    rows, metric, scoring = table.rows[:_MAX_CURVES], table.metric, table.first.scoring
    chart = partial(LineChart, labels=_styles(all_labels, [row.label for row in rows]), y_name=metric)
    cut = f" (the {_MAX_CURVES} best models)" * (len(table.rows) > _MAX_CURVES)

    def banded(curves: Sequence[Series]) -> str:
        return _about_bands(curves) + cut

    for index, (key, names) in enumerate(graded_sets(table).items()):
        if len(names) > 1 and (curves := seed_curves.across_sets(table, names, rows)):
            trained, trivial = scoring.training_range.get(key), baselines(table, key)
            content = chart(
                curves,
                x_name=key,
                x_axis="logarithmic" if min(names) > 0 else "counts",
                ticks=sorted({value for curve in curves for value in curve.line}),
                y_axis=_y_axis(metric, curves) if trained is not None else "auto",
                baseline=trivial if any(trivial.values()) else None,
                trained_up_to=trained,
            )
            marked = [row for name in names.values() for row in table.on(name).rows]
            caption = ". ".join([f"By {key}{banded(curves)}", *(note.rstrip(".") for note in about_marks(marked))])
            yield FigureSpec("by", caption + _absent(rows, curves), content, f"{key} {index or ''}")
    if (curves := list(position_curves(table, rows))) and len(ends := sorted({x for c in curves for x in c.line})) > 1:
        content = chart(curves, x_name="position", x_axis="logarithmic", ticks=ends, trained_up_to=trained_up_to(table))
        caption = (
            f"By position in the window, with 95% intervals. A point covers the positions since the one before{cut}"
        )
        yield FigureSpec("by", caption, content, "position")
    if steps := {int(step): f"step={step}" for step in part_names(table, "step")}:
        trivial = {step: baseline_on(table, name, metric) or math.nan for step, name in steps.items()}
        curves = seed_curves.of_finished(rows, partial(_on_parts, names=steps))
        content = chart(curves, x_name="steps ahead", baseline=trivial)
        yield FigureSpec("by", f"By the step ahead{banded(curves)}{_left_out(rows)}", content, "step")
    if (point := table.point) is None or point.field.startswith("task."):  # or the sweep draws it
        yield from _recall([table], all_labels)
    if curves := list(_rate_curves(rows)):
        searches = [curve.search for curve in curves if curve.search]
        rates = sorted({rate for search in searches for rate in (*search.scores, *search.diverged)})
        scores = [score for search in searches for score in search.scores.values()]
        content = chart(curves, x_name="learning rate", x_axis="rates", ticks=rates)
        content = replace(content, y_axis="logarithmic") if 0 < 20 * min(scores) < max(scores) else content
        yield FigureSpec("rate", f"Best validation score at each learning rate that was tried{cut}", content)
    if curves := list(_tuning_curves(table, rows)):
        caption = f"Expected best validation score after so many trials, taken in random order{cut}"
        if any(trial.diverged for row in rows if row.tuning for trial in row.tuning.trials):
            caption += ". A trial that diverged counts as the worst"
        yield FigureSpec("tuning", caption, chart(curves, x_name="trials"))
    if curves := seed_curves.of_finished(rows, _influence_by_distance):
        caption = f"Influence of earlier inputs, as a share of the strongest, with less drawn as {_MIN_INFLUENCE:g}"
        caption += banded(curves) + _left_out(rows)
        content = chart(curves, x_name="positions before the target", y_name="influence")
        yield FigureSpec("influence", caption, replace(content, x_axis="distances", y_axis="logarithmic"))
    if curves := seed_curves.over_training(rows, lambda validation: validation.result.metrics.get(metric)):
        baseline = next(record.history[0].result.baseline for record in table.records if record.history).get(metric)
        content = chart(curves, x_name="step", baseline=baseline)
        yield FigureSpec("validation", f"Validation{banded(curves)}{_about_training(rows, curves)}", content)
    if curves := seed_curves.over_training(rows, lambda validation: validation.train_loss):
        caption = f"Training loss, averaged between validations{banded(curves)}{_about_training(rows, curves)}"
        yield FigureSpec("loss", caption, chart(curves, x_name="step", y_name="loss"))
    for row in table.rows:
        for record, trace in islice(((record, record.trace) for record in row.records if record.trace), 1):
            caption = f"The state of {row.label}, seed {record.spec.seed}, on one example: its most varied channels"
            yield FigureSpec("state", caption, trace, record.id)


def _of_sweep(sweep: Sweep, all_labels: Sequence[str]) -> Iterator[FigureSpec]:
    tables, shown = list(sweep.points.values()), sweep.labels[:_MAX_CURVES]
    numbers = [value for value in sweep.points if not isinstance(value, str)]
    places = numbers if len(numbers) == len(tables) else [float(index) for index in range(len(tables))]
    at, metric = dict(zip(places, tables, strict=True)), sweep.first.metric
    if any(table.results for table in tables):
        rows = [(x, row) for x, table in at.items() for row in table.rows]
        scores = {label: {x: [*row.plotted.values()] for x, row in rows if row.label == label} for label in shown}
        names = names_of(row for _, row in rows)
        curves = [curve for label in shown if (curve := Series.of_seeds(names[label], scores[label])).line]
        content = LineChart(
            curves,
            _styles(all_labels, shown),
            sweep.field,
            metric,
            "logarithmic" if places is numbers and 0 < 4 * places[0] <= places[-1] else "named",
            places,
            list(map(format_value, sweep.points)),
            baseline={x: table.baseline[metric] for x, table in at.items() if table.baseline},
        )
        cut = f" (the first {_MAX_CURVES} models)" * (len(sweep.labels) > _MAX_CURVES)
        caption = f"Trained anew at each value of {sweep.field}{_about_bands(curves)}{cut}"
        yield FigureSpec("sweep", caption + _undrawn(tables), content)
    if not sweep.field.startswith("task."):
        yield from _recall(tables, all_labels)


def _recall(tables: Sequence[ResultsTable], all_labels: Sequence[str]) -> Iterator[FigureSpec]:
    """The tables are all of one protocol."""
    scores: dict[str, dict[float, list[float]]] = {}
    for row in (row for table in tables for row in table.rows_as_entered):
        own = scores.setdefault(row.label, {})
        if size := state_size(row):
            own.setdefault(size, []).extend(row.plotted.values())
    names = names_of(row for table in tables for row in table.rows)
    curves = [curve for label, own in scores.items() if (curve := Series.of_seeds(names[label], own)).line]
    curves = curves[:_MAX_CURVES]
    if len({size for curve in curves for size in curve.line}) > 1:
        shown, metric = [curve.label for curve in curves], tables[0].metric
        absent, baseline = join_names(label for label in scores if label not in shown), tables[0].baseline or {}
        caption = f"Against the size of the state after one example{_about_bands(curves)}"
        content = LineChart(curves, _styles(all_labels, shown), "bytes of state", metric, "bytes")
        content = replace(content, y_axis=_y_axis(metric, curves), baseline=baseline.get(metric))
        yield FigureSpec("recall", caption + f". Not drawn: {absent}" * bool(absent) + _undrawn(tables), content)


def _y_axis(metric: str, curves: Sequence[Series]) -> Literal["auto", "shares"]:
    return "shares" if limits_of(metric, (y for curve in curves for y in curve.line.values())) == SHARE else "auto"


def _about_bands(curves: Sequence[Series]) -> str:
    return ": the mean over the seeds, and their range" * any(curve.band for curve in curves)


def _about_training(rows: Sequence[Row], curves: Sequence[Series]) -> str:
    lost = join_names(row.label for row in rows if any(record.result is None for record in row.records))
    uneven = any(len({r.history[-1].step for r in row.records if r.result and r.history}) > 1 for row in rows)
    drawn = ", and is drawn alone as far as it came" * any(curve.lost for curve in curves)
    aligned = ". Seeds of unequal length are aligned by the share of their run, at their mean step" * uneven
    return aligned + f". A seed that diverged or stopped is no part of the mean{drawn}: {lost}" * bool(lost)


def _left_out(rows: Sequence[Row]) -> str:
    names = join_names(row.label for row in rows if any(record.result is None for record in row.records))
    return f". Seeds that diverged or stopped are left out: {names}" * bool(names)


def _absent(rows: Sequence[Row], curves: Sequence[Series]) -> str:
    names = join_names(row.label for row in rows if all(row.label != curve.label for curve in curves))
    return f". Without any score: {names}" * bool(names)


def _undrawn(tables: Sequence[ResultsTable]) -> str:
    names = join_names(dict.fromkeys(row.label for table in tables for row in table.rows if row.mishap))
    return f". There is no point where runs diverged or failed: {names}" * bool(names)


def _on_parts(record: RunRecord, names: dict[int, str]) -> Points:
    parts, metric = record.result.parts if record.result else {}, record.scoring.metric
    return {x: parts[name].metrics[metric] for x, name in names.items() if name in parts}


def _influence_by_distance(record: RunRecord) -> Points:
    found = zip(record.influence.distances, record.influence.shares, strict=True) if record.influence else ()
    return {distance: max(share, _MIN_INFLUENCE) for distance, share in sorted(found)}


def _rate_curves(rows: Sequence[Row]) -> Iterator[Series]:
    """A solid line joins only scores that were read after as much training as the chosen rate's."""
    for row in rows:
        if (tuning := row.tuning) and tuning.kind == "rate" and (chosen := tuning.chosen) and not tuning.failure:
            trials = {trial.values[RATE]: trial for trial in by_rate(tuning) if not trial.is_repeat}
            scores = {rate: trial.score for rate, trial in trials.items() if trial.score is not None}
            longest = {rate: score for rate, score in scores.items() if trials[rate].share >= chosen.share}
            search = Search(scores, chosen.values[RATE], [rate for rate in trials if rate not in scores])
            yield Series(name_of(row), longest, search=search)


def _tuning_curves(table: ResultsTable, rows: Sequence[Row]) -> Iterator[Series]:
    """A diverged trial counts as the worse of the baseline and the worst trial, as a diverged run does."""
    known = [t.score for row in table.rows if row.tuning for t in row.tuning.trials if t.score is not None]
    firsts = [record.history[0].result for record in table.records if record.history]
    known += [own[table.metric] for result in firsts if table.metric in (own := result.chance or result.baseline)]
    for row in rows:
        if row.tuning and row.tuning.kind == "wide" and row.tuning.chosen and not row.failed_search:
            worst = min(known, key=lambda score: table.first.scoring.sign * score)
            scores = [worst if trial.score is None else trial.score for trial in row.tuning.trials]
            yield Series(name_of(row), dict(enumerate(expected_best(scores, table.first.scoring.higher_is_better), 1)))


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
