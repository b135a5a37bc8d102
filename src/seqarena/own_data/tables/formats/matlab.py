"""MATLAB's files up to version 7, whose variables are read as the arrays of a .npz file are."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from seqarena.datasets.io.formats import IN_PYTHON
from seqarena.datasets.io.reading import DataError
from seqarena.own_data.tables.formats.arrays import Arrays, by_split
from seqarena.own_data.tables.formats.json_table import SOLE_COLUMN
from seqarena.own_data.tables.table import Table
from seqarena.utils.errors import describe


def _read(path: Path, function: str) -> Any:
    import scipy.io  # other formats start sooner without it

    try:
        return getattr(scipy.io, function)(path, appendmat=False)
    except Exception as error:  # SciPy raises errors of many kinds on a damaged file
        raise DataError(path, f"it is not a complete MATLAB file ({describe(error)})", "Save it again.") from None


def variable_names(path: Path, kind: str) -> set[str]:
    return {name for name, _, own in _read(path, "whosmat") if own == kind}


def open_matlab(path: Path) -> Table:
    """Single values, such as a sampling rate, are no columns."""
    arrays = {}
    for name, value in _read(path, "loadmat").items():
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
