"""Opens a table by what it holds, whatever its name ends in."""

import json
from pathlib import Path

from seqarena.datasets.io.formats import ARFF, FASTA, MATLAB, TS, TSF, WORKBOOK, known_format, suffix_of
from seqarena.datasets.io.reading import BLOCK_BYTES, DataError
from seqarena.datasets.io.text_file import TextFile, wrap_read_errors
from seqarena.own_data.tables.folders import refuse_unread
from seqarena.own_data.tables.formats.arrays import Parquet, open_matlab, open_npy, open_npz
from seqarena.own_data.tables.formats.csv_dialect import IsKnownName
from seqarena.own_data.tables.formats.csv_table import CsvTable
from seqarena.own_data.tables.formats.fasta import open_fasta
from seqarena.own_data.tables.formats.json_table import JsonDocument, JsonLines
from seqarena.own_data.tables.formats.series_archives import open_arff, open_ts, open_tsf
from seqarena.own_data.tables.formats.workbooks import Sheet
from seqarena.own_data.tables.table import Table

_LINES = {".jsonl", ".ndjson"}
TABLE_SUFFIXES = {*_LINES, ".csv", ".tsv", ".tab", ".json", ".npy", ".npz", ".parquet", ".pq"}
SAVE_AS_TABLE = "Save it as CSV, JSON Lines or NumPy arrays."
_READERS = {TS: open_ts, TSF: open_tsf, ARFF: open_arff, FASTA: open_fasta, MATLAB: open_matlab}
READ_FORMATS = {*_READERS, WORKBOOK}


def open_table(path: Path, known: IsKnownName, strict: bool = True) -> Table:
    """`known` tells the names that the caller looks for, by which a header is told from a title."""
    return whole(_open(path, known), strict)


def whole(table: Table, strict: bool) -> Table:
    fix = "Join it to the rest, or save what is meant as a file of its own; or one for each split, as train and test."
    refuse_unread(table.path, table.unread, strict, fix)
    return table


def _open(path: Path, known: IsKnownName) -> Table:
    with wrap_read_errors(path):
        if not path.is_file():
            cause = "it is a folder" if path.is_dir() else "it is a pipe or device" if path.exists() else "no such file"
            raise DataError(path, cause, "Give the path of a file, from the folder you run in.")
        with path.open("rb") as file:
            magic = file.read(6)
    if (name := known_format(path)) in _READERS:
        return _READERS[name](path)
    if name == WORKBOOK:
        table = CsvTable(sheet := Sheet(path), known)
        table.unread = sheet.unread
        return table
    if magic == b"\x93NUMPY":
        return open_npy(path)
    if magic.startswith(b"PK\x03\x04"):
        return open_npz(path)
    if magic.startswith(b"PAR1") and not magic[4:].isalnum():
        return Parquet(path)
    if magic[:1] == b"\x80" and magic[1:2] < b"\x06":
        raise DataError(path, "it is a pickle, which is not safe to load", SAVE_AS_TABLE)
    text, suffix = TextFile(path), suffix_of(path)
    start = text.start(BLOCK_BYTES).lstrip()
    if not start:
        raise DataError(path, "it is empty", "Write it again.")
    if suffix not in {*_LINES, ".json"} and not start.startswith(('{"', "{\n", "[{", "[\n")):
        return CsvTable(text, known)
    return JsonLines(text) if _has_lines(start, suffix) else JsonDocument(text, known)


def _has_lines(start: str, suffix: str) -> bool:
    first, end, rest = start.partition("\n")
    if not end or not rest.strip():  # a lone line may be one row, or a whole table
        return suffix in _LINES and start[0] != "["
    try:
        json.loads(first)
    except (ValueError, RecursionError):
        return suffix in _LINES and first.strip() != "{" and start[0] != "["
    return True
