"""Delimited files. pyarrow parses a block of plain rows, and `csv`, which knows each row's line, any other."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from seqarena.datasets.io.reading import DataError
from seqarena.datasets.io.text_file import MAX_LINE, TextFile
from seqarena.own_data.tables.formats import csv_dialect
from seqarena.own_data.tables.formats.csv_dialect import ONE_COLUMN, Columns, IsKnownName, is_numeric
from seqarena.own_data.tables.table import Chunk, Table, shown
from seqarena.utils.console import note
from seqarena.utils.errors import InputError

_MAX_ARROW_COLUMNS = 500  # pyarrow's cost for each column makes it ten times slower than `csv` at 20,000
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)


class CsvTable(Table):
    def __init__(self, file: TextFile, known: IsKnownName) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        self.file = file
        _, block = next(file.blocks(), (1, "\n"))
        dialect = csv_dialect.find_dialect(io.StringIO(_FENCE.sub("", block)).readlines(), known)
        if dialect is None:
            raise DataError(file.path, "it is empty", "Write it again.")
        self.dialect, self.headed = dialect, dialect.headed
        names = list(dialect.names)
        while not names[-1]:
            names.pop()
        super().__init__(file.path, names)
        self._noted: set[str] = set()
        if dialect.has_title:
            note(f"{self.path.name}: the table starts on line {dialect.first_line}; what is above is taken as a title.")
        if not dialect.headed:
            note(f"{self.path.name} has no header, so its columns are known by their numbers, from 1.")

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        positions = {column: place for place, column in enumerate(self.columns)}
        for number, ((places, cells), (following, _)) in enumerate(pairwise(chain(self._parsed_blocks(), [((), [])]))):
            self._require_one_header(places, cells)
            kept = self._without_summaries(places, cells, not number, not following)
            if places[kept]:
                yield Chunk(self, places[kept], {column: cells[positions[column]][kept] for column in columns})

    def _parsed_blocks(self) -> Iterator[tuple[Sequence[int], Columns]]:
        rest, start = "", 0
        for line, block in self.file.blocks():
            if line == 1:
                line, block = 1 + self.dialect.skipped_lines, block.split("\n", self.dialect.skipped_lines)[-1]
            if rest:
                line, block = start, rest + block
            block = _FENCE.sub("", block) if block.rstrip().endswith("```") else block
            if (cells := self._parse_plain(block)) is not None:
                places: Sequence[int] = range(line, line + len(cells[0]))
                rest = ""
            else:
                places, cells, rest, start = self._parse_irregular(line, block)
            if len(rest) > MAX_LINE:
                break
            if places:
                yield places, cells
        if rest:
            raise self._problem(start, "a quote opens and never closes", 'Close it, or write it twice ("").')

    def _parse_plain(self, block: str) -> Columns | None:
        """None unless every line is a full row, with quotes only between tabs, where they are ordinary characters."""
        separator, quotes = self.dialect.separator, '"' in block
        names = [str(place) for place in range(len(self.dialect.names))]
        if separator == " " or (separator != "\t" if quotes else len(names) > _MAX_ARROW_COLUMNS):
            return None
        import pyarrow.csv  # other formats start sooner without it

        data = f"\n{block}".encode()  # at the very start, a byte-order mark would be dropped from its cell
        try:
            table = pyarrow.csv.read_csv(
                pyarrow.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(data), use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, "string"), strings_can_be_null=False),
                pyarrow.system_memory_pool(),
            )
        except ValueError:
            return None
        columns = [column.to_pylist() for column in table.columns]
        full = table.num_rows == block.count("\n") and all(map(str.strip, columns[0]))
        if not full or any("".join(column).strip() for column in columns[len(self.columns) :]):
            return None
        return [list(map(_unquoted, column)) for column in columns] if quotes else columns

    def _parse_irregular(self, first: int, block: str) -> tuple[list[int], Columns, str, int]:
        """The rows' lines and cells; and a last row that goes on in the next block, with its line."""
        lines, separator, width = io.StringIO(block).readlines(), self.dialect.separator, len(self.columns)
        if separator == "\t":
            kept = [number for number, line in enumerate(lines) if line.strip()]
            if kept and (cells := self._parse_plain("".join(lines[number] for number in kept))) is not None:
                self._note_blanks(first, next((i for i, number in enumerate(kept) if i != number), None))
                return [first + number for number in kept], cells, "", 0
        source = map(str.strip, lines) if separator == " " else lines
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
        places, flat, done, rest, blank = [], [], 0, "", None
        try:
            for row in reader:
                if "".join(row).strip() or (width == 1 and '"' in lines[done]):
                    if len(row) < width or (len(row) > width and "".join(row[width:]).strip()):
                        raise self._ragged_row(first + done, len(row))
                    places.append(first + done)
                    flat += row[:width]
                    self._note_blanks(first, blank)
                elif blank is None:
                    blank = done
                done = reader.line_num
        except csv.Error as error:
            if "end of data" not in str(error):
                fix = 'Put the whole cell in quotes, and write each quote inside it twice ("").'
                raise self._problem(first + done, "a quoted cell is malformed or too long", fix) from None
            rest = "".join(lines[done:])
        return places, [flat[place::width] for place in range(width)], rest, first + done

    def _note_blanks(self, first: int, offset: int | None) -> None:
        if offset is not None:
            self._note_once("blanks", f"blank rows are passed over, the first on line {first + offset:,}")

    def _problem(self, line: int, cause: str, fix: str) -> InputError:
        return InputError(f"{self.path}, line {line:,}: {cause}. {fix}")

    def _ragged_row(self, line: int, cells: int) -> InputError:
        mark = self.dialect.separator
        separator = {"\t": "a tab", ONE_COLUMN: "a separator"}.get(mark, f"'{mark}'")
        fix = f"Give every row all its cells, and put quotes around any that holds {separator}."
        return self._problem(line, f"it has {cells:,} cells, and the table has {len(self.columns):,} columns", fix)

    def _require_one_header(self, places: Sequence[int], cells: Columns) -> None:
        names = self.dialect.names[: len(self.columns)]
        if self.headed and len(names) > 1 and names[-1] in cells[len(names) - 1] and not is_numeric(names[-1]):
            for place, *row in zip(places, *cells[: len(names)], strict=True):
                if [cell.strip(" \ufeff") for cell in row] == names:
                    raise self._problem(place, "the header comes again, as when files are joined", "Delete that line.")

    def _without_summaries(self, places: Sequence[int], cells: Columns, first: bool, last: bool) -> slice:
        start, end = int(first and csv_dialect.opens_with_units(cells)), len(places)
        if start:
            self._note_once("units", f"line {places[0]:,} is passed over, as a row of units")
        if last and (summary := csv_dialect.closing_summary(cells)):
            word, is_sure = summary
            if not is_sure:
                cause = f"it looks like a summary ({shown(word)}), not a row of data"
                raise self._problem(places[-1], cause, "Delete that line, or move it up if it is data.")
            self._note_once("summary", f"line {places[-1]:,} is passed over, as a summary ({shown(word)})")
            end -= 1
        return slice(start, end)

    def _note_once(self, topic: str, text: str) -> None:
        if topic not in self._noted:
            self._noted.add(topic)
            note(f"{self.path.name}: {text}.")


def _unquoted(cell: str) -> str:
    """Between tabs, a quote is an ordinary character unless it encloses the whole cell."""
    return cell.strip()[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell.strip()) else cell
