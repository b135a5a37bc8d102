"""Sweeps: runs that were trained anew at each value of one field. Each value has its own table and its own ranking.

A grid is a sweep along its first field for each combination of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seqarena.analysis.formatting import sweep_point
from seqarena.analysis.results_table import ResultsTable


@dataclass(frozen=True)
class Sweep:
    field: str
    points: dict[float | str, ResultsTable]

    @property
    def first(self) -> ResultsTable:
        return next(iter(self.points.values()))

    @property
    def id(self) -> str:
        return f"{self.first.id}-sweep"

    @property
    def title(self) -> str:
        point = self.first.point
        fixed = ", ".join(map(sweep_point, point.others if point else ()))
        return f"{self.first.task} across {self.field}" + f", at {fixed}" * bool(fixed)

    @property
    def labels(self) -> list[str]:
        rows = (row for table in self.points.values() for row in table.rows_as_entered)
        return list(dict.fromkeys(row.label for row in rows))


def sweeps(tables: Sequence[ResultsTable]) -> list[Sweep]:
    found: list[tuple[Any, Sweep]] = []
    for table in tables:
        if (point := table.point) is None:
            continue
        key = [*_sweep_key(point.field, table), point.others]
        sweep = next((sweep for other, sweep in found if other == key and point.value not in sweep.points), None)
        if sweep is None:
            found.append((key, sweep := Sweep(point.field, {})))
        sweep.points[point.value] = table
    return [Sweep(sweep.field, _in_order(sweep.points)) for _, sweep in found]


def _sweep_key(field: str, table: ResultsTable) -> Any:
    """What the points of one sweep share."""
    spec = table.first.spec
    protocol = {name: value for name, value in table.first.scoring.protocol.items() if f"task.{name}" != field}
    data = spec.data[spec.split]
    scored = data.origin if field.startswith("task.") else data.fingerprint
    return [field, spec.task.name, spec.task.version, protocol, scored, spec.split, spec.limit, table.metric]


def _in_order(points: dict[float | str, ResultsTable]) -> dict[float | str, ResultsTable]:
    """Numbers rising, and then words as they came."""
    return dict(sorted(points.items(), key=lambda item: float("inf") if isinstance(item[0], str) else item[0]))
