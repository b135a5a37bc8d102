"""The scaling study on the manual's page of results, in the words of its own report."""

from functools import cache
from pathlib import Path

from kept_records import kept
from kept_results import processors
from markdown_tables import names, table

from seqarena.analysis.analysis import analyse
from seqarena.analysis.formatting import format_estimate
from seqarena.analysis.scaling import wording
from seqarena.analysis.scaling.study import ScalingStudy, Series
from seqarena.reporting import charts
from seqarena.reporting.scaling import headline_contests, savings_table
from seqarena.reporting.scaling_charts import scaling_charts


@cache
def _study() -> ScalingStudy:
    (study,) = analyse(kept("scaling")["enwik8"].records).scalings
    return study


def section() -> str:
    def cells(series: Series) -> list[str]:
        curve = series.curves["flops"]
        losses = (f"{point.loss:.3f}" for point in curve.points)
        return [names([series.label]), *losses, format_estimate(curve.exponent), f"{wording.miss(curve):+.1%}"]

    study, entry = _study(), kept("scaling")["enwik8"]
    sizes = (f"{size / 1000:g}k" for size in study.reference.rows)
    losses = table(["Bits per byte at", *sizes, "Exponent", "Miss of the largest"], map(cells, study.series))
    claims = "".join(f"- {wording.claim(each)} {wording.about_trend(each)}\n" for each in headline_contests(study))
    reference = study.reference.label
    savings = [[cell.replace("*", r"\*") for cell in row] for row in savings_table(study).rows if row[1] == reference]
    header = [f"Times less than `{reference}`", "Compute", *map(str.capitalize, study.costs[1:])]
    factors = table(header, ([names(row[:1]), *row[2:-1]] for row in savings))
    fit, _ = wording.about_fit(study) or ("", False)
    remarks = " ".join([fit, wording.about_rates(study), wording.about_range(study), *wording.cautions(study)])
    return "\n".join([f"`{entry.command}`\n", claims, f"{remarks}\n", losses, factors, processors(entry.records)])


def write_figures(folder: Path) -> None:
    with charts.styled():
        for caption, chart, name in scaling_charts(_study(), len(_study().series)):
            svg = charts.render(name, caption, charts.draw(chart)).svg
            (folder / f"scaling-{name}.svg").write_text(svg, encoding="utf-8")
