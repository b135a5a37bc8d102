"""Tables that can stand alone in a paper: the best and its ties are bold, and notes say what a reader must know."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from seqarena.analysis.analysis import Analysis
from seqarena.analysis.digits import Digits, format_column
from seqarena.analysis.fairness import audit
from seqarena.analysis.formatting import (
    DIVERGED_MARK,
    MISSING,
    about_cuts,
    about_marks,
    digits_for,
    format_score,
    format_value,
    join_names,
    not_shown,
    ranking_metric,
    subtitle,
    title,
)
from seqarena.analysis.miscounts import MISCOUNTED, is_miscounted
from seqarena.analysis.results_table import ResultsTable, group_by, varied_keys
from seqarena.analysis.suites import Overview, SuiteAverage
from seqarena.analysis.sweeps import Sweep
from seqarena.analysis.verdicts.decision import MIN_SEEDS
from seqarena.analysis.verdicts.pair_wording import p_text
from seqarena.analysis.verdicts.ranking import Ranking
from seqarena.metrics.sampling_error import Estimate
from seqarena.reporting.blocks import TextTable
from seqarena.reporting.detail_tables import set_tables
from seqarena.reporting.names import name_of, names_of, naming
from seqarena.reporting.scaling import scaling_tables
from seqarena.reporting.score_table import score_table
from seqarena.runs.breakdown import RECALL
from seqarena.runs.folder import slug

_MAX_METRICS = 3  # in a task's table; "Every set" has them all
_MAX_LISTED = 8  # models in a ranking whose ties are all named; more would not fit on a page
_UNEQUAL_MARK = "*"
BOLD = (
    "Bold: the best mean, even if that is the trivial baseline's, and the next ones for as long as they lie close to "
    "it and no model was shown to beat them. That is not equality."
)
_NEVER_BOLD = (
    f"Never bold: a model that stayed at chance, has failed runs or fewer than {MIN_SEEDS} seeds, or met another on "
    "unequal terms. Nor is any mean behind it."
)
_RANKS = (
    "A rank is the range of places that the verdicts leave open: behind every model that is better, and ahead of every "
    "one that is worse. A tie is an undecided pair, so two models that tie with a third may still differ."
)


def paper_tables(analysis: Analysis) -> dict[str, TextTable]:
    """By the name of its file."""
    found = {"results": results} if (results := models_by_task(analysis)) else {}
    for overview in analysis.overviews:
        if overview.mean_ranks:
            cells = overview_table(overview)
            remarks = [*overview.notes, *cells.notes, *_on_hidden(overview.tables)]
            found[f"across-{overview.suite or 'all-tasks'}"] = replace(cells, notes=remarks)
    for study in analysis.scalings:
        found |= {f"{study.sweep.id}-{name}": table for name, table in scaling_tables(study).items()}
    for sweep in analysis.sweeps:
        cells = models_by_value(analysis, sweep)
        found[sweep.id] = replace(cells, notes=[f"{sweep.title}: {cells.caption}.", *cells.notes])
    for table in analysis.tables:
        scores = task_table(analysis.ranking(table))
        found[table.id] = replace(scores, notes=[_about(table), *scores.notes])
        for index, cells in enumerate(set_tables(table), 1):
            remarks = [_about(table), f"{cells.caption}. Scores are means over the seeds.", *cells.notes]
            remarks += _on_hidden([table])
            found[f"{table.id}-detail-{index}"] = replace(cells, notes=remarks)
    for ranking in analysis.rankings:
        table, cells = ranking.table, ranking_table(ranking)
        name = f"{table.id}-ranking" + f"-{slug(table.further_set)}" * bool(table.further_set)
        found[name] = replace(cells, notes=[_about(table), *_notes({table.task: ranking}), _RANKS])
    return found


def models_by_task(analysis: Analysis) -> TextTable | None:
    """A column for each table outside a sweep, and one for each verdict on a further set."""
    columns: dict[str, ResultsTable] = {}
    for tables in group_by((each.task, each) for each in analysis.tables if each.point is None).values():
        for table, name in zip(tables, _column_names(tables), strict=True):
            columns[name] = table
            views = (ranking.table for ranking in analysis.rankings if ranking.table.id == table.id)
            columns |= {f"{name}, {_where(view)}": view for view in views if view.further_set}
    if not columns:
        return None
    return replace(_by_model(analysis, columns), subheader=["", *map(ranking_metric, columns.values())])


def _where(view: ResultsTable) -> str:
    return "recall tokens" if view.further_set == RECALL else f"at {view.further_set}"


def models_by_value(analysis: Analysis, sweep: Sweep) -> TextTable:
    cells = _by_model(analysis, {f"{sweep.field}={value}": table for value, table in sweep.points.items()})
    caption = f"{ranking_metric(sweep.first)} at each value of {sweep.field}"
    header = ["model", *map(format_value, sweep.points)]
    return replace(cells, caption=caption, header=header)


def task_table(ranking: Ranking, most_metrics: int = _MAX_METRICS) -> TextTable:
    table = ranking.table
    cells = score_table(table, most_metrics, _bold_rows(ranking))
    remarks = [*cells.notes, *_on_bold([ranking]), *filter(None, [not_shown(table, ranking.unbeaten)])]
    return replace(cells, notes=remarks)


def ranking_table(ranking: Ranking) -> TextTable:
    table, places = ranking.table, ranking.standings
    names, (scores, baseline) = names_of(table.rows), _scores(ranking)

    def listed(labels: Sequence[str]) -> str:
        return naming(
            join_names(labels, 2 if len(places) > _MAX_LISTED else _MAX_LISTED),
            (names.get(label, label) for label in labels),
        )

    columns = {
        "model": [names[place.row.label] for place in places],
        "rank": [place.rank for place in places],
        ranking_metric(table): list(scores.values()),
        "ties with": [listed(place.tied_with) for place in places],
        "not comparable with": [listed(place.not_comparable_with) for place in places],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    return TextTable.of_columns(
        f"Ranking by {table.metric} on {table.set_name}",
        columns,
        footer=["baseline", "", baseline, *[""] * (len(columns) - 3)] if ranking.baseline_is_top else None,
        text_columns=tuple(range(3, len(columns))),
        bold=frozenset((index, 2) for index in _bold_rows(ranking)),
        notes=[_RANKS, *_on_bold([ranking]), *_on_marks([ranking]), *about_cuts(scores.values())],
    )


def pair_table(ranking: Ranking, collapsed: bool) -> TextTable:
    pairs = ranking.pairs
    digits = Digits.fitting(
        Estimate(pair.difference, pair.interval and (pair.interval[1] - pair.interval[0]) / 2)
        for pair in pairs
        if pair.difference is not None
    )
    if digits_for(ranking.table.rows, ranking.table.metric).is_share:
        digits = digits.of_shares()

    def signed(*values: float | None) -> str:
        return " to ".join(digits.number(value, "+") for value in values if value is not None) or MISSING

    columns: dict[str, list[str]] = {
        "verdict": [naming(pair.claim, map(name_of, pair.rows)) for pair in pairs],
        "difference": [signed(pair.difference) for pair in pairs],
        "95% interval": [signed(*pair.interval or ()) for pair in pairs],
        "corrected p": [_p_cell(pair.test_result.p_value) for pair in pairs],
        "paper's order": [pair.agreement or "" for pair in pairs],
        "remark": [pair.remark for pair in pairs],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    words = (0, len(columns) - 1) if "remark" in columns else (0,)
    caption = f"Every pair, by {ranking.table.metric} on {ranking.table.set_name}"
    return TextTable.of_columns(caption, columns, text_columns=words, collapsed=collapsed)


def _p_cell(value: float | None) -> str:
    text = p_text(value)
    return f"{float(text):.3f}" if text[0].isdigit() else text


def overview_table(overview: Overview) -> TextTable:
    ranks, diverged = overview.mean_ranks, overview.diverged

    def cells(mean: SuiteAverage) -> list[str]:
        texts = format_column([mean.estimates[label] for label in ranks])
        return [
            text + DIVERGED_MARK * (label in mean.diverged) if mean.estimates[label] else "diverged"
            for label, text in zip(ranks, texts, strict=True)
        ]

    names = names_of(row for table in overview.tables for row in table.rows)
    averages = {mean.name: cells(mean) for mean in overview.averages}
    columns = {"model": [names[label] for label in ranks]} | averages
    if len(ranks) > 1:
        columns["mean rank"] = [f"{rank:.2f}" + DIVERGED_MARK * (label in diverged) for label, rank in ranks.items()]
    return TextTable.of_columns("", columns, notes=about_cuts(cell for own in averages.values() for cell in own))


def _about(table: ResultsTable) -> str:
    return f"{title(table)}: {subtitle(table)}."


def _column_names(tables: Sequence[ResultsTable]) -> list[str]:
    """Of one task's tables: its name, with what sets each apart."""
    facts = [t.first.scoring.protocol | {"split": t.set_name, "limit": t.first.spec.limit} for t in tables]
    varied = varied_keys(facts)[:2]
    names = [
        ", ".join([table.task, *(f"{key}={own[key]}" for key in varied if own.get(key) is not None)])
        for table, own in zip(tables, facts, strict=True)
    ]
    return names if len(set(names)) == len(names) else [table.id for table in tables]


def _by_model(analysis: Analysis, tables: dict[str, ResultsTable]) -> TextTable:
    columns = {name: analysis.ranking(table) for name, table in tables.items()}
    places = [{place.row.label: place for place in ranking.standings} for ranking in columns.values()]
    labels = [label for label in analysis.labels if any(label in own for own in places)]
    names = names_of(row for table in tables.values() for row in table.rows)
    scores, baselines = zip(*map(_scores, columns.values()), strict=True)
    rows = [[names[label], *(own.get(label, MISSING) for own in scores)] for label in labels]
    bold = {(labels.index(label), at) for at, own in enumerate(places, 1) for label in own if own[label].top}
    bold |= {(len(labels), at) for at, ranking in enumerate(columns.values(), 1) if ranking.baseline_is_top}
    footer, remarks = ["baseline", *baselines], list(_notes(columns))
    return TextTable("", ["model", *columns], rows, footer, bold=frozenset(bold), notes=remarks, scores_only=True)


def _scores(ranking: Ranking) -> tuple[dict[str, str], str]:
    """One column: the cells by their labels, and the baseline's."""
    table = ranking.table
    baseline = (table.baseline or {}).get(table.metric)
    digits = digits_for(table.rows, table.metric, baseline)
    cells = {
        place.row.label: format_score(place.row, digits=digits) + _UNEQUAL_MARK * place.unequal
        for place in ranking.standings
    }
    return cells, digits.cell(baseline)


def _bold_rows(ranking: Ranking) -> list[int]:
    """The baseline's follows the last model's."""
    tops = [*(place.top for place in ranking.standings), ranking.baseline_is_top]
    return [index for index, top in enumerate(tops) if top]


def _notes(columns: dict[str, Ranking]) -> Iterator[str]:
    rankings = list(columns.values())
    rows = [row for ranking in rankings for row in ranking.table.rows]
    seeds = [len(row.scores()) for row in rows if row.results] or [0]
    if max(seeds) > 1:
        count = " to ".join(map(str, sorted({min(seeds), max(seeds)})))
        alone = all(row.counts_seeds_alone for row in rows if row.results)
        error = "across seeds alone" if alone else "of the seeds and the test set's sampling error together"
        yield f"Mean of {count} seeds ± 95% interval, {error}."
    elif max(seeds):
        yield "Each score is that of one seed."
    yield from about_cuts(cell for ranking in rankings for cell in _scores(ranking)[0].values())
    yield from _on_bold(rankings)
    yield from _on_marks(rankings)
    yield from _on_hidden(ranking.table for ranking in rankings)
    caveats = group_by((text, name) for name, ranking in columns.items() for text in _caveats(ranking))
    for text, names in caveats.items():
        yield f"{text}." if len(names) == len(columns) else f"{text} (on {'; '.join(names)})."


def _on_bold(rankings: Sequence[Ranking]) -> Iterator[str]:
    if any(map(_bold_rows, rankings)):
        yield BOLD
    if any(ranking.pairs and not _bold_rows(ranking) for ranking in rankings):
        yield _NEVER_BOLD


def _on_marks(rankings: Sequence[Ranking]) -> Iterator[str]:
    places = [place for ranking in rankings for place in ranking.standings]
    yield from about_marks([place.row for place in places])
    if any(place.unequal for place in places):
        yield f"{_UNEQUAL_MARK} Not comparable with another model: the one that leads had an advantage."


def _on_hidden(tables: Iterable[ResultsTable]) -> Iterator[str]:
    if hidden := sorted({row.label for table in tables for row in table.hidden}):
        yield f"Not shown, and not ranked: {join_names(hidden)}."


def _caveats(ranking: Ranking) -> Iterator[str]:
    table, spec = ranking.table, ranking.table.first.spec
    if table.is_partial:
        yield "PARTIAL: only the first examples were scored"
    if any(map(is_miscounted, table.records)):
        yield f"{MISCOUNTED.capitalize()}: `seqarena eval` gives the right ones"
    if spec.split != "test":
        yield f"Scored on the {spec.split} split"
    marked = (data.origin for row in table.rows for data in row.data.values())
    yield from (f"The data is marked {origin}" for origin in dict.fromkeys(marked) if origin != "official")
    if any(row.counts_seeds_alone and len(row.sample.scores) > 1 for row in table.rows):
        yield "Records lack the test set's error, so their intervals and verdicts may be too sure"
    if topics := audit.unequal(table.rows):
        yield f"The models differ in {join_names(topics)}"
    yield from (f"{label}, which is not shown, has a better mean than any that is" for label in table.hidden_ahead)
    if ranking.unbeaten and not table.hidden_ahead:
        yield "The best model that is shown does not beat all that are not"
