"""Files of arrays: NumPy's, MATLAB's up to version 7, and Parquet. Nothing is ever unpickled."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from seqarena.datasets.io.formats import IN_PYTHON
from seqarena.datasets.io.reading import BLOCK_BYTES, DataError
from seqarena.datasets.io.text_file import wrap_read_errors
from seqarena.own_data.tables.column_names import SPLIT_NAMES
from seqarena.own_data.tables.folders import is_data
from seqarena.own_data.tables.formats.json_table import SOLE_COLUMN
from seqarena.own_data.tables.in_memory import ConcatenatedTables
from seqarena.own_data.tables.table import Cells, Chunk, Table, key_of
from seqarena.utils.errors import describe

TARGET_LENGTH = "target_length"
"""An array of this name says how much of each row of the others is not padding."""
_ROWS, _VALUES = 65_536, 1 << 22
_PARQUET_BYTES = 16 << 20
_MAX_COLUMNS = 2000
_ABOUT_ARRAYS = re.compile(r"classes|columns|vocab(ulary)?|.*names|mean|std", re.IGNORECASE)

Loader = Callable[[], ndarray]


class Arrays(Table):
    """Each array is a column, whose first axis counts the rows."""

    unit = "row"

    def __init__(self, path: Path, loaders: Mapping[str, Loader], headed: bool = True) -> None:
        super().__init__(path, list(loaders))
        self.headed, self._loaders = headed, {name: cache(loader) for name, loader in loaders.items()}

    def _array(self, column: str) -> ndarray:
        array = np.atleast_1d(self._loaders[self.names_in_file[column]]())
        if array.dtype.kind not in "biufUSM":
            raise DataError(self.path, f"'{column}' holds {array.dtype}", "Save plain numbers or strings.")
        if not array.size:
            raise self.no_rows()
        return array

    def by_column(self) -> "Arrays":
        """A lone matrix as a table whose columns are known by their numbers, as in a file without a header."""
        array = None if self.headed else self._array(SOLE_COLUMN)
        if array is None or array.ndim != 2 or array.shape[1] > _MAX_COLUMNS:
            return self
        loaders = {str(place + 1): partial(array.T.__getitem__, place) for place in range(array.shape[1])}
        return Arrays(self.path, loaders, headed=False)

    def sample(self, column: str) -> Cells:
        array = self._array(column)
        return _cells(array[: max(1, min(1000, _VALUES // array[0].size))])

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        arrays = {column: self._array(column) for column in columns}
        lengths = self._array(TARGET_LENGTH) if TARGET_LENGTH in self.keys else None
        sizes = {column: len(array) for column, array in arrays.items()}
        sizes |= {} if lengths is None else {TARGET_LENGTH: len(lengths)}
        if len(set(sizes.values())) > 1:
            counts = ", ".join(f"'{name}' has {size:,}" for name, size in sizes.items())
            raise DataError(self.path, f"its arrays differ in their rows: {counts}", "Make the first axis the rows.")
        count, step = sizes[columns[0]], max(1, min(_ROWS, _VALUES // max(a[0].size for a in arrays.values())))
        for start in range(0, count, step):
            cells = {column: _cells(array[start : start + step]) for column, array in arrays.items()}
            for column in columns:
                if lengths is not None and arrays[column].ndim > 1:
                    cells[column] = [row[: int(n)] for row, n in zip(cells[column], lengths[start:], strict=False)]
            yield Chunk(self, range(start + 1, min(start + step, count) + 1), cells)


def _cells(array: ndarray) -> Cells:
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "replace")
    return array.astype(str).tolist() if array.dtype.kind in "UM" else np.asarray(array)


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    try:
        with wrap_read_errors(path):
            yield
    except MemoryError:
        raise DataError(path, "it does not fit in memory", "Save each array as a .npy file of its own.") from None
    except ValueError as error:
        if re.search("pickle|Python objects", str(error)):
            fix = "Save arrays of numbers or strings; write rows of unequal length as JSON Lines."
            raise DataError(path, "it holds Python objects, which are not safe to load", fix) from None
        raise DataError(path, f"it is cut off or damaged ({describe(error)})", "Write it again.") from None


def _load(path: Path, member: str | None = None) -> Any:
    with _loading(path):
        if member is None:
            return np.load(path, mmap_mode="r", allow_pickle=False)
        with np.load(path, allow_pickle=False) as archive:
            return archive[member]


def open_npy(path: Path) -> Table:
    array = _load(path)
    if array.dtype.names:
        return Arrays(path, {name: partial(array.__getitem__, name) for name in array.dtype.names})
    return Arrays(path, {SOLE_COLUMN: lambda: array}, headed=False)


def open_npz(path: Path) -> Table:
    with _loading(path), np.load(path, allow_pickle=False) as archive:
        names = [name for name in archive.zip.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    members = [name.removesuffix(".npy") for name in names if name.endswith(".npy")]
    if not members:
        fix = "Unpack a zip file, give a workbook the ending .xlsx, and save tensors with numpy.savez."
        raise DataError(path, "it is an archive without NumPy arrays, as a spreadsheet or a PyTorch file is", fix)
    table = by_split(path, {name: partial(_load, path, name) for name in members})
    table.unread = [*table.unread, *(name for name in names if not name.endswith(".npy") and is_data(Path(name)))]
    return table


def open_array_files(folder: Path, files: Sequence[Path]) -> Table:
    return by_split(folder, {file.stem: partial(_load, file) for file in files})


def by_split(path: Path, loaders: Mapping[str, Loader]) -> Table:
    """Names such as x_train and y_test make one table of several splits."""
    splits: dict[str, dict[str, str]] = {}
    for name in loaders:
        words = re.split(r"[_\-. ]", name)
        if split := next((word for word in words if word.lower() in SPLIT_NAMES), None):
            column = "_".join(word for word in words if word != split) or SOLE_COLUMN
            splits.setdefault(SPLIT_NAMES[split.lower()], {})[column] = name
    if "train" not in splits or len(splits) == 1:
        return Arrays(path, loaders)
    parts = [(split, Arrays(path, {c: loaders[name] for c, name in own.items()})) for split, own in splits.items()]
    table = ConcatenatedTables(path, parts)
    read = {name for own in splits.values() for column, name in own.items() if key_of(column) in table.keys.values()}
    table.unread = [
        name for name in loaders if name not in read and not _ABOUT_ARRAYS.fullmatch(name) and loaders[name]().size > 1
    ]
    return table


class Parquet(Table):
    unit = "row"

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet  # other formats start sooner without it

        self.path, self._arrow = path, pyarrow
        with self._opened() as file:
            super().__init__(path, file.schema_arrow.names)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            opened = partial(self._arrow.parquet.ParquetFile, buffer_size=BLOCK_BYTES, pre_buffer=False)
            with wrap_read_errors(self.path), opened(self.path) as file:
                yield file
        except self._arrow.ArrowException as error:
            raise DataError(self.path, f"it is cut off or damaged ({describe(error)})", "Write it again.") from None

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        names, start = {column: self.names_in_file[column] for column in columns}, 1
        with self._opened() as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            widest = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
            rows = max(1, min(_ROWS // 8, _PARQUET_BYTES // (widest + 1)))  # a row may be a book
            for batch in filter(len, file.iter_batches(rows, columns=list(names.values()))):
                cells = {column: self._cells(batch.column(name)) for column, name in names.items()}
                yield Chunk(self, range(start, start + len(batch)), cells)
                start += len(batch)

    def _cells(self, array: Any) -> Cells:
        types = self._arrow.types
        if not array.null_count and (types.is_integer(array.type) or types.is_floating(array.type)):
            return array.to_numpy()
        if types.is_timestamp(array.type) or types.is_date(array.type) or types.is_decimal(array.type):
            array = array.cast("string")
        if types.is_binary(array.type) or types.is_large_binary(array.type):
            with suppress(self._arrow.ArrowInvalid):  # some writers do not mark text as such
                array = array.cast("large_string")
        return array.to_pylist()


def _read_matlab(path: Path, function: str) -> Any:
    import scipy.io  # other formats start sooner without it

    try:
        return getattr(scipy.io, function)(path, appendmat=False)
    except Exception as error:  # SciPy raises errors of many kinds on a damaged file
        raise DataError(path, f"it is not a complete MATLAB file ({describe(error)})", "Save it again.") from None


def matlab_cells(path: Path) -> set[str]:
    """The names of its cell arrays."""
    return {name for name, _, own in _read_matlab(path, "whosmat") if own == "cell"}


def open_matlab(path: Path) -> Table:
    """Its variables are read as a .npz file's arrays are. Single values, such as a sampling rate, are no columns."""
    arrays = {}
    for name, value in _read_matlab(path, "loadmat").items():
        if name.startswith("__"):
            continue
        if not isinstance(value, ndarray) or value.dtype.kind not in "biufU":
            raise DataError(path, f"its MATLAB variable '{name}' is not a plain array", IN_PYTHON)
        if value.size > 1:
            arrays[name] = np.char.strip(value) if value.dtype.kind == "U" else value.squeeze()
    if not arrays:
        raise DataError(path, "it holds no arrays", "Save it again.")
    if len(arrays) == 1 and (sole := next(iter(arrays.values()))).ndim > 1:
        return Arrays(path, {SOLE_COLUMN: sole.view}, headed=False)
    return by_split(path, {name: array.view for name, array in arrays.items()})
