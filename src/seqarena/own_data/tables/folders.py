"""What a user's folder holds: the files of each split, and no data file besides, which would be passed over."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from seqarena.core.registry import SPLITS
from seqarena.datasets.io.formats import suffix_of, unpacked_name
from seqarena.datasets.io.text_file import wrap_read_errors
from seqarena.own_data.tables.column_names import SPLIT_NAMES
from seqarena.own_data.tables.table import listed
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError

SplitFiles = dict[str, tuple[Path, ...]]

Stamp = tuple[tuple[str, int, int, int], ...]

_HIDDEN = re.compile(r"\..*|~\$.*|__(macosx|pycache)__|thumbs\.db|desktop\.ini", re.IGNORECASE)
_ABOUT_DATA = re.compile(
    r"(.*[-_. ])?(read_?me|licen[cs]e)(-\w+)?(\.txt|\.md)?|dataset[-_](infos?|dict|metadata)\.json|makefile"
    r"|(copying|copyright|notice|citation|authors|credits|changelog|requirements|(md5|sha\d+|check)sums?)(\.txt)?",
    re.IGNORECASE,
)
_CODE_AND_DOCUMENTS = {
    ".py", ".pyc", ".ipynb", ".sh", ".bat", ".r", ".m", ".jl", ".toml", ".yaml", ".yml", ".cfg", ".ini", ".lock",
    ".log", ".md5", ".sha256", ".md", ".rst", ".tex", ".bib", ".cff", ".names", ".pdf", ".html", ".doc", ".docx",
    ".png", ".jpg", ".jpeg", ".svg",
}  # fmt: skip
_MARKS_OF_TOOLS = ("pyvenv.cfg", "budgets", "report.html", "*/*/.lock", "*/*/record.json")
_PART_MARKS = re.compile(
    r"(?<![a-z])(part|shard|chunk|of)(?![a-z])|(?<![a-z\d])[a-u](?![a-z\d])|(?<![v(\d])\d+|[-_. ]"
)  # not x and y, v2 or (1), which mark other columns, versions and copies


def visible(folder: Path) -> list[Path]:
    """Less what systems and tools leave behind, such as .DS_Store and __MACOSX."""
    with wrap_read_errors(folder):
        return sorted(entry for entry in folder.iterdir() if not _HIDDEN.fullmatch(entry.name))


def splits_in(name: str, strict: bool = True) -> set[str]:
    """Those that a name speaks of: in words of their own, or else as train2, TrainData and testset do."""
    whole = {SPLIT_NAMES[word] for word in re.split(r"[\W_]+", name.lower()) if word in SPLIT_NAMES}
    if whole or not strict:
        return whole
    words = (re.sub("(set|data)$", "", word.lower()) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    return {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}


def split_of(name: str, strict: bool = True) -> str | None:
    return splits.pop() if len(splits := splits_in(name, strict)) == 1 else None


def is_data(file: Path, suffixes: Collection[str] = ()) -> bool:
    """Any file but code and what describes the data. `suffixes` are those of the files that are read."""
    suffix = suffix_of(file)
    return not _ABOUT_DATA.fullmatch(file.name) and (suffix in suffixes or suffix not in _CODE_AND_DOCUMENTS)


def named_by_split(folder: Path, suffixes: Collection[str], strict: bool) -> SplitFiles:
    """Such as train.csv and test.csv. Empty unless training and another split have some."""
    found: dict[str, list[Path]] = {}
    for file in sorted(visible(folder), key=lambda file: in_order_of_numbers(Path(file.name))):
        is_read = suffix_of(file) in suffixes and (not strict or (not file.is_dir() and is_data(file, suffixes)))
        if is_read and (split := split_of(file.name, strict)):
            found.setdefault(split, []).append(file)
    if "train" not in found or len(found) < 2 or (not strict and any(len(files) > 1 for files in found.values())):
        return {}
    return {split: tuple(found[split]) for split in SPLITS if split in found}


def split_files(folder: Path, suffixes: Collection[str], strict: bool, twins: Collection[Path] = ()) -> SplitFiles:
    """The same, if they are all the data that it holds. `twins` hold the same data in other formats."""
    found = named_by_split(folder, suffixes, strict)
    for split, files in found.items():
        require_parts(folder, split, [file.name for file in files])
    if found:
        fix = "Name each after its split, in the format of the others, or move it out of the folder."
        require_all_read(folder, [file for files in found.values() for file in files], strict, fix, twins)
    return found


def require_parts(folder: Path, split: str, names: Sequence[str]) -> None:
    """Parts differ in a number or a letter. train and train_clean may as well be two versions of one."""
    unpacked = {unpacked_name(name.lower()) for name in names}
    if len(unpacked) < len(names) or len({_PART_MARKS.sub("", name) for name in unpacked}) > 1:
        raise InputError(
            f"In {folder}, any of {listed(names)} could be the {split} split. Keep one there, or if they are its "
            f"parts, number them, as in {split}_1 and {split}_2."
        )


def require_all_read(
    folder: Path, read: Collection[Path], strict: bool, fix: str, besides: Collection[Path] = ()
) -> None:
    known, suffixes = {*read, *besides}, set(map(suffix_of, read))
    unread = [file for file in data_files(folder, suffixes) if file not in known]
    refuse_unread(folder, [file.relative_to(folder).as_posix() for file in unread], strict, fix)


def refuse_unread(path: Path, names: Sequence[str], strict: bool, fix: str) -> None:
    """`names` are the data in `path` that is not read. Stored runs were trained without it, and still open."""
    if names and strict:
        raise InputError(f"{path} holds data that would not be read: {listed(names, 6)}. {fix}")
    if names:
        _warn_once(f"As in an earlier seqarena, some data in {path} is not read: {listed(names, 6)}.")


_warn_once = lru_cache(maxsize=4)(warn)


def data_files(folder: Path, suffixes: Collection[str]) -> Iterator[Path]:
    return (file for file in all_files(folder) if is_data(file, suffixes))


def all_files(folder: Path) -> Iterator[Path]:
    for entry in visible(folder):
        if not entry.is_dir():
            yield entry
        elif not (is_of_a_tool(entry) or folder.resolve().is_relative_to(entry.resolve())):  # a link may lead back
            yield from all_files(entry)


def is_of_a_tool(folder: Path) -> bool:
    """Whether it holds runs or a Python environment."""
    return folder.name == "runs" or any(any(folder.glob(mark)) for mark in _MARKS_OF_TOOLS)


def in_order_of_numbers(file: Path) -> str:
    """train, train2, train10."""
    stem = Path(unpacked_name(file.as_posix().lower())).with_suffix("").as_posix()
    return re.sub(r"\d+", lambda number: number[0].zfill(20), stem)


def stamp_of(files: Iterable[Path]) -> Stamp:
    """Changes whenever the files do, so that a notebook never goes on with an older copy."""

    def one(file: Path) -> tuple[str, int, int, int]:
        with wrap_read_errors(file):
            status = file.stat()
        return str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return tuple(map(one, files))
