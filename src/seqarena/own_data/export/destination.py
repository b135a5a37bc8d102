"""Where examples or predictions may be written: never over a file of the user's, or into the data."""

import json
import re
import zipfile
from pathlib import Path

from seqarena.datasets.io.text_file import MAX_LINE
from seqarena.own_data.export.writing import ARRAYS, FIRST_LINE_END, LINES
from seqarena.own_data.tables.folders import is_of_a_tool
from seqarena.utils.errors import InputError
from seqarena.utils.files import require_ours, require_writable

_ID = re.compile(r"(train|valid|test)(/[^:]+)?:[0-9a-f]{6}:\d+")
_COMMON = {"id", "set", "target"}
_EXPORTED = {*_COMMON, "input", "input_2", "segments", "positions", "text", "text_2"}
_PREDICTED = {*_COMMON, "prediction", "logits", "probabilities", "log_probability", "words", "characters", "bytes"}
_OF_ARRAYS = {"format_version", "classes", "vocabulary", "length", "length_2", "target_length"}


def require_destination(path: Path, option: str, data: Path | None, overwrite: bool) -> None:
    """`data` is the user's file or folder that the task reads."""
    if path.suffix.lower() not in (*LINES, ARRAYS):
        raise InputError(f"{option} cannot write {path}. End its name in .jsonl for JSON Lines, or .npz for arrays.")
    if path.is_dir():
        raise InputError(f"{option} cannot write {path}, which is a folder. Choose another name.")
    if data is not None and path.exists() and data.exists() and path.samefile(data):
        raise InputError(f"{option} would overwrite {path}, the data itself. Choose another name.")
    if not overwrite:
        if data is not None and _would_change(data.resolve(), path):
            raise InputError(
                f"{option} would change the data in {data}, by writing {path}. Choose a place outside it, or insist "
                "with --overwrite."
            )
        require_ours(path, _is_ours, f"Give {option} another name")
    require_writable(path.parent, f"Give {option} another path.")


def _would_change(data: Path, path: Path) -> bool:
    """A new file counts too, since a folder is read whole. Only a folder of runs is no part of it."""
    folders = [folder for folder in path.resolve().parents if folder.is_relative_to(data)]
    return bool(folders) and not any(map(is_of_a_tool, folders[:-1]))


def _is_ours(path: Path) -> bool:
    """By its columns too, since a user's own predictions have our ids."""
    if path.suffix.lower() == ARRAYS:
        if not zipfile.is_zipfile(path):
            return False
        with zipfile.ZipFile(path) as archive:
            names = {name.removesuffix(".npy") for name in archive.namelist()}
        return "format_version" in names and any(names - _OF_ARRAYS <= ours for ours in (_EXPORTED, _PREDICTED))
    with path.open(encoding="ascii") as file:
        line = file.readline(MAX_LINE)
    if not line.startswith('{"id":"'):
        return False
    row = json.loads(line)
    is_compact = json.dumps(row, separators=(",", ":")) == line.rstrip()
    is_export = {"input", "target"} <= row.keys() <= _EXPORTED
    return is_compact and bool(_ID.fullmatch(row["id"])) and (is_export or line.endswith(FIRST_LINE_END))
