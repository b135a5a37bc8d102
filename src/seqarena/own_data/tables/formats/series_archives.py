"""The formats of the time-series archives: .ts and ARFF (UCR and UEA), .tsf (Monash), and M4's folders."""

import io
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from seqarena.datasets.io.formats import IN_PYTHON
from seqarena.datasets.io.reading import DataError
from seqarena.own_data.tables.cells.labels import texts
from seqarena.own_data.tables.cells.numbers import holds_numbers, numbers
from seqarena.own_data.tables.in_memory import ReadTable
from seqarena.own_data.tables.table import Cells, Declared, Table, whole_text
from seqarena.utils.errors import InputError, describe

Header = list[list[str]]
Lines = list[tuple[int, str]]
Parts = Sequence[tuple[str, Table]]


def _sections(path: Path) -> tuple[Header, Lines]:
    """The words of each line before @data, and the numbered lines after it."""
    stripped = enumerate(map(str.strip, whole_text(path).split("\n")), 1)
    lines = [(number, line) for number, line in stripped if line and line[0] not in "#%"]
    start = next((place for place, (_, line) in enumerate(lines) if line.lower() == "@data"), len(lines))
    if start + 1 >= len(lines):
        raise DataError(path, "it has no series after a line @data", "Write it again.")
    return [[(words := line.split())[0].lower(), *words[1:]] for _, line in lines[:start]], lines[start + 1 :]


def _series(path: Path, line: int, text: str) -> Float64[ndarray, " step"]:
    try:
        return np.array(text.replace("?", "nan").split(","), np.float64)
    except ValueError as error:
        raise InputError(f"{path}, line {line:,}: {error}. Give numbers between commas, and ? for a gap.") from None


def open_ts(path: Path) -> Table:
    header, lines = _sections(path)
    true = {name for name, *values in header if values and values[0].lower() == "true"}
    if "@timestamps" in true:
        raise InputError(f"{path} is a .ts file with time stamps, which seqarena does not read. {IN_PYTHON}")
    target = "label" if "@classlabel" in true else "target" if "@targetlabel" in true else None
    sequences, targets = list[ndarray](), list[str | None]()
    for number, line in lines:
        fields = line.split(":")
        if target:
            targets.append(None if (own := fields.pop().strip()) == "?" else own)
        channels = [_series(path, number, text) for text in fields]
        if len(set(map(len, channels))) != 1 or len(channels) != (sequences[0].shape[1] if sequences else len(fields)):
            fix = "Give every sequence all its channels, each of the same length."
            raise InputError(f"{path}, line {number:,}: the sequence is cut off or irregular. {fix}")
        sequences.append(np.stack(channels, axis=1))
    cells: dict[str, Cells] = {"values": sequences, **({target: targets} if target else {})}
    goal = {"label": "classification", "target": "regression"}.get(target or "")
    return ReadTable(path, cells, Declared(target, goal, channels="last"), [number for number, _ in lines])


def _by_step(
    names: Sequence[str], series: Sequence[Float64[ndarray, " _step"]], firsts: Iterable[int]
) -> dict[str, Cells]:
    """A row for each step. Those of each series count from its entry in `firsts`."""
    return {
        "series_id": [name for name, own in zip(names, series, strict=True) for _ in range(len(own))],
        "step": np.concatenate([first + np.arange(len(own)) for first, own in zip(firsts, series, strict=True)]),
        "value": np.concatenate(series),
    }


def open_tsf(path: Path) -> Table:
    """Its series are cut in time, each by itself where their lengths differ."""
    header, lines = _sections(path)
    count = sum(words[0] == "@attribute" for words in header)
    names, series = [], []
    for number, line in lines:
        *attributes, text = line.split(":")
        if len(attributes) != count:
            raise InputError(f"{path}, line {number:,}: it needs {count} attributes and then the series. Correct it.")
        names.append(attributes[0].strip() if attributes else "")
        series.append(_series(path, number, text))
    if len(set(names)) < len(names) or not all(names):
        names = [f"{name} {place}".strip() for place, name in enumerate(names, 1)]
    places = np.repeat([number for number, _ in lines], list(map(len, series))).tolist()
    return ReadTable(path, _by_step(names, series, [0] * len(series)), Declared(forecasts=True), places)


def open_arff(path: Path) -> Table:
    from scipy.io.arff import loadarff  # other formats start sooner without it

    text = whole_text(path)
    if re.search(r"(?im)^\s*(\{|@attribute\s.*\sstring\s*$)", text):
        raise InputError(
            f"{path} is an ARFF file with strings or sparse rows, which seqarena does not read. {IN_PYTHON}"
        )
    try:
        rows, about = loadarff(io.StringIO("".join(f"{line.strip()}\n" for line in text.split("\n"))))
    except Exception as error:  # SciPy raises errors of many kinds on a damaged file
        raise DataError(path, f"it is not a complete ARFF file ({describe(error)})", "Write it again.") from None
    kinds = dict(zip(about.names(), about.types(), strict=True))
    cells = {name: _arff_cells(rows[name], kind) for name, kind in kinds.items()}
    last, kind = list(kinds.items())[-1]
    return ReadTable(path, cells, Declared(last if kind == "nominal" else None, "classification", channels="last"))


def _arff_cells(column: ndarray, kind: str) -> Cells:
    if kind == "relational":  # a row for each channel
        return [np.array(cell.tolist(), np.float64).T for cell in column]
    if kind == "numeric":
        return column
    return [None if word in ("?", "NaT") else word for word in column.astype(str).tolist()]


def _has_named_series(table: Table) -> bool:
    """A column of names, and then such as V2, V3, V4."""
    steps = [re.fullmatch(r"(\D*)\d+", table.keys[column]) for column in table.columns[1:]]
    is_numbered = all(steps) and len({step and step[1] for step in steps}) == 1
    return is_numbered and not holds_numbers(table, table.columns[0])


def _require_every_step(table: Table) -> None:
    for before, after in pairwise(table.columns[1:]):
        first, second = (int(re.sub(r"\D", "", table.keys[column])) for column in (before, after))
        if second != first + 1:
            raise InputError(
                f"In {table.path}, the column {before} is followed by {after}, so the steps of its series are not "
                "all there in order. Give each step its column, or if the columns are no steps, set task.target."
            )


def are_continued(parts: Parts) -> bool:
    """Whether the files have other steps of the same series. Names that repeat are labels."""
    tables = [table for _, table in parts]
    if len({tuple(table.keys.values()) for table in tables}) == 1 or not all(map(_has_named_series, tables)):
        return False
    names = [list(map(str, table.sample(table.columns[0]))) for table in tables]
    later = {name for (split, _), own in zip(parts, names, strict=True) if split != "train" for name in own}
    return len(set(names[0])) == len(names[0]) and not later.isdisjoint(names[0])


def open_continued(folder: Path, parts: Parts) -> Table:
    """As M4 is published: a row for each series, which its row in a later file goes on with.

    Steps count from the end of training, so that all series are cut at one time.
    """
    series: dict[str, dict[str, Float[ndarray, " step"]]] = {}
    for split, table in parts:
        _require_every_step(table)
        name, *steps = table.columns
        for chunk in table.chunks(table.columns):
            values = numbers(steps, missing=()).convert(chunk).values.reshape(len(chunk.places), -1)
            for row, own in enumerate(texts(name).convert(chunk).values):
                if split != "train" and own not in series:
                    cause = f"is '{own}', so the row goes on with no series of the training split"
                    raise chunk.problem(row, name, cause, "Give the files of one set of series.")
                if split in series.setdefault(own, {}):
                    raise chunk.problem(row, name, f"repeats '{own}'", "Give each series one row in each split.")
                if not len(known := np.flatnonzero(~np.isnan(values[row]))):
                    raise InputError(f"{chunk.where(row)}: the series '{own}' has no values. Delete the row.")
                series[own][split] = values[row, : known[-1] + 1].copy()
    joined = [np.concatenate(list(own.values())) for own in series.values()]
    cells = _by_step(list(series), joined, (-len(own["train"]) for own in series.values()))
    cells["split"] = [split for own in series.values() for split, values in own.items() for _ in range(len(values))]
    return ReadTable(folder, cells, Declared(forecasts=True))
