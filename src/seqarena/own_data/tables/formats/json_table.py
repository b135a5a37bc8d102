"""JSON and JSON Lines."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from seqarena.datasets.io.reading import DataError
from seqarena.datasets.io.text_file import TextFile
from seqarena.own_data.tables.column_names import SPLIT_NAMES
from seqarena.own_data.tables.formats.csv_dialect import IsKnownName
from seqarena.own_data.tables.table import Cells, Chunk, Table, key_of, listed, shown
from seqarena.utils.errors import InputError

MAX_DOCUMENT = 256_000_000  # characters
SOLE_COLUMN = "values"
_ROWS = 65_536


def parse(text: str, path: Path, line: int = 1) -> Any:
    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """JSON keeps the last of equal keys, which would drop a row where the keys are ids."""
        if len(found := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise DataError(path, f"an object has the key {shown(key)} more than once", "Give each key or id once.")
        return found

    try:
        return json.loads(text, object_pairs_hook=without_duplicates)
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{path}, line {line:,}: it is nested too deeply. Give a flat object for each row.") from None
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "A number is too long").removesuffix(" at")
        fix = "Write it with a JSON library: double quotes, no comments or code fences, and no comma at an end."
        raise InputError(f"{path}, line {line:,}: it is not valid JSON ({cause}). {fix}") from None


class Records(Table):
    """Rows are objects, or else the cells of a single column."""

    def __init__(self, path: Path, first: Sequence[Any]) -> None:
        self.headed = isinstance(first[0], dict)
        objects = (record for record in first if isinstance(record, dict))
        super().__init__(path, list(dict.fromkeys(chain.from_iterable(objects))) if self.headed else [SOLE_COLUMN])

    def chunk(self, places: Sequence[int], records: list[Any], columns: Sequence[str]) -> Chunk:
        if not self.headed:
            return Chunk(self, places, {SOLE_COLUMN: records})
        try:
            cells = {column: list(map(dict.get, records, repeat(self.names_in_file[column]))) for column in columns}
        except TypeError:
            row = next(row for row, record in enumerate(records) if not isinstance(record, dict))
            where = Chunk(self, places, {}).where(row)
            raise InputError(f"{where}: it is not an object, as the first row is. Give every row its names.") from None
        return Chunk(self, places, cells)


class JsonLines(Records):
    def __init__(self, file: TextFile) -> None:
        self.file = file
        super().__init__(file.path, next(self._parts())[1])

    def _parts(self) -> Iterator[tuple[Sequence[int], list[Any]]]:
        for first, block in self.file.blocks():
            places: Sequence[int] = range(first, first + block.count("\n"))
            try:  # a block at a time is twice as fast
                records = json.loads("[" + block[:-1].replace("\n", ",") + "]")
            except (ValueError, RecursionError):
                records = []
            if len(records) != len(places):
                lines = {place: line for place, line in enumerate(block.split("\n"), first) if line.strip()}
                places, records = list(lines), [parse(line, self.file.path, place) for place, line in lines.items()]
            if records:
                yield places, records

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        return (self.chunk(places, records, columns) for places, records in self._parts())


class JsonDocument(Records):
    unit = "record"

    def __init__(self, file: TextFile, known: IsKnownName) -> None:
        text = file.whole(MAX_DOCUMENT, "Write it as JSON Lines, which has none.")
        document = parse(text, file.path)
        entries = document.items() if isinstance(document, dict) else ()
        if len(splits := [key for key, own in entries if key.lower() in SPLIT_NAMES and isinstance(own, list)]) > 1:
            fix = "Save each as a file of its own, such as train.json and test.json, in one folder."
            raise DataError(file.path, f"it holds several splits ({listed(splits)})", fix)
        self.records = _rows(document, file.path, known)
        if not self.records:
            raise DataError(file.path, "it has no rows of data", "Write it again.")
        super().__init__(file.path, self.records[:_ROWS])

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        for start in range(0, len(self.records), _ROWS):
            records = self.records[start : start + _ROWS]
            yield self.chunk(range(start + 1, start + len(records) + 1), records, columns)


def _rows(document: Any, path: Path, known: IsKnownName) -> list[Any]:
    """From a list of rows, an object that wraps one, an object of columns, or a map from ids to rows."""
    if not isinstance(document, dict) or not document:
        return document if isinstance(document, list) else []
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    wrapped = [value for value in lists.values() if value and isinstance(value[0], dict)]
    if len(wrapped) == 1:
        return wrapped[0]
    if {"columns", "data"} <= lists.keys() <= {"columns", "data", "index"}:  # pandas' orient="split"
        header = list(map(str, lists["columns"]))
        if all(isinstance(row, list) and len(row) == len(header) for row in lists["data"]):
            return [dict(zip(header, row, strict=True)) for row in lists["data"]]
    names = [name for name in document if known(key_of(name))]
    if names and all(isinstance(value, dict) for value in document.values()):  # columns as pandas writes them
        index = dict.fromkeys(chain.from_iterable(document.values()))
        return [{name: column.get(row) for name, column in document.items()} for row in index]
    if lists and (names or len(lists) == 1 == len(document)):
        return _zipped(lists, [name for name in names if name in lists] or list(lists), path)
    if names:
        return [document]
    return [{"id": key} | (row if isinstance(row, dict) else {SOLE_COLUMN: row}) for key, row in document.items()]


def _zipped(lists: dict[str, list[Any]], wanted: list[str], path: Path) -> list[dict[str, Cells]]:
    sizes = {name: len(lists[name]) for name in wanted}
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"'{name}' has {size:,}" for name, size in sizes.items())
        raise DataError(path, f"its lists differ in length: {counts}", "Give each one entry for every row.")
    columns = {name: values for name, values in lists.items() if len(values) == sizes[wanted[0]]}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
