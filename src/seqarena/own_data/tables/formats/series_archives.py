"""The formats of the time-series archives: .ts and ARFF (UCR and UEA), and .tsf (Monash)."""

import io
import re
from pathlib import Path

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from seqarena.datasets.io.formats import IN_PYTHON
from seqarena.datasets.io.reading import DataError
from seqarena.own_data.tables.in_memory import ReadTable
from seqarena.own_data.tables.table import Cells, Declared, Table, whole_text
from seqarena.utils.errors import InputError, describe

Header = list[list[str]]
Lines = list[tuple[int, str]]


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


def open_tsf(path: Path) -> Table:
    """A row for each step. Its series are cut in time, each by itself where their lengths differ."""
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
    lengths = list(map(len, series))
    cells: dict[str, Cells] = {
        "series_id": [name for name, length in zip(names, lengths, strict=True) for _ in range(length)],
        "step": np.concatenate([np.arange(length) for length in lengths]),
        "value": np.concatenate(series),
    }
    places = np.repeat([number for number, _ in lines], lengths).tolist()
    return ReadTable(path, cells, Declared(forecasts=True), places)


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
