"""Hugging Face's Parquet copies, read a few rows at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from seqarena.datasets.io.reading import BLOCK_BYTES, DataError, reading
from seqarena.utils.errors import describe


def is_parquet(name: Path | str) -> bool:
    return str(name).endswith(".parquet")


def read_column(paths: Sequence[Path], column: str, rows: int = 4096) -> Iterator[Any]:
    import pyarrow.parquet  # listing the tasks starts sooner without it

    for path in paths:
        with reading(path):
            try:
                with pyarrow.parquet.ParquetFile(path, buffer_size=BLOCK_BYTES) as file:
                    if column not in file.schema_arrow.names:
                        raise ValueError(f"it has no column '{column}', only {', '.join(file.schema_arrow.names)}")
                    for batch in file.iter_batches(rows, columns=[column]):
                        yield from batch.column(0).to_pylist()
            except pyarrow.ArrowException as error:
                raise ValueError(describe(error)) from error


def numbered_rows(paths: Sequence[Path], *columns: str, rows: int = 4096) -> Iterator[tuple[int, tuple[Any, ...]]]:
    return enumerate(zip(*(read_column(paths, column, rows) for column in columns), strict=True), 1)


def read_strings(paths: Sequence[Path], rows: int = 4096) -> Iterator[str]:
    for path in paths:
        for value in read_column([path], "text", rows):
            if not isinstance(value, str):
                raise DataError(path, "its column 'text' has a row that is not text")
            yield value
