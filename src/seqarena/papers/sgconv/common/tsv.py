"""Tab-separated files in which a quote is an ordinary character, unless every field of a line is quoted."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from seqarena.datasets.io.reading import DataError, as_text, open_bytes, reading


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and fields. Blank lines are passed over."""
    with reading(path), open_bytes(path) as file:
        for number, line in enumerate(as_text(file), 1):
            if line.isspace():
                continue
            fields = line.removesuffix("\n").split("\t")
            while len(fields) > len(columns) and not fields[-1].strip():
                fields.pop()
            if len(fields) != len(columns):
                expected = f"{len(columns)} ({', '.join(columns)})"
                raise DataError(path, f"line {number:,} has {len(fields)} tab-separated fields instead of {expected}")
            if all(len(field) > 1 and field[0] == field[-1] == '"' for field in fields):
                fields = [field[1:-1].replace('""', '"') for field in fields]  # even the label: a CSV writer's doing
            yield number, fields


def read_label(path: Path | str, number: int, text: str, classes: int) -> int:
    """A whole number, which may be written as 1.0."""
    try:
        return range(classes).index(float(text))  # type: ignore[arg-type]
    except ValueError:
        raise DataError(path, f"line {number:,} has the label '{text[:20]}', not one of 0 to {classes - 1}") from None
