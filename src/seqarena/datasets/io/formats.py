"""Tells formats other than plain tables by name. Those without a reader are refused: many would pass for text."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from seqarena.datasets.io.reading import open_bytes
from seqarena.datasets.io.text_file import wrap_read_errors
from seqarena.utils.errors import InputError

TAGGED_WORDS, FASTA, ARFF = "a CoNLL file of tagged words", "a FASTA file", "an ARFF file"
TS, TSF = "a .ts file of time series", "a .tsf file of time series"
MATLAB, WORKBOOK = "a MATLAB file", "a workbook"
IN_PYTHON = "Save it as CSV or NumPy arrays, or read it in a task in Python (docs/own-data/tasks.md)."
FASTA_SUFFIXES = {".fasta", ".fa", ".fna", ".faa"}
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_HEAD = 65_536

_BY_MAGIC = {
    b"MATLAB 5.0 MAT": MATLAB,
    b"MATLAB 7.3 MAT": "a MATLAB file of version 7.3",
    b"\x89HDF": "an HDF5 or NetCDF file",
    b"CDF\x01": "a NetCDF file",
    b"CDF\x02": "a NetCDF file",
    b"ARROW1\0": "an Arrow or Feather file",
    b"SQLite format 3\0": "an SQLite database",
    b"\xd0\xcf\x11\xe0": "an Office file",
    b"%PDF-": "a PDF document",
    b"{\\rtf": "an RTF document",
    b"MThd\0": "a MIDI file",
    b"\x89PNG": "a PNG picture",
    b"\xff\xd8\xff": "a JPEG picture",
    b"fLaC": "a FLAC recording",
    b"OggS\0": "an Ogg recording",
    b"BZh91AY": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
}
_BINARY_BY_SUFFIX = {
    **dict.fromkeys(WORKBOOK_SUFFIXES, WORKBOOK),
    **dict.fromkeys((".rds", ".rda", ".rdata"), "an R data file"),
    **dict.fromkeys((".edf", ".bdf"), "an EDF recording"),
    ".docx": "a Word document",
    ".mat": MATLAB,
    ".mp3": "an MP3 recording",
    ".dta": "a Stata file",
    ".sas7bdat": "a SAS file",
}
_COMMENTS = r"\A(?:[#%;].*\n|[ \t]*\n)*[ \t]*"
_BY_CONTENT = {
    _COMMENTS + r"(?i:@(?:problemname|timestamps|univariate)\b)": TS,
    _COMMENTS + r"(?i:(?:@.*\n)*@(?:frequency|horizon|equallength)\b)": TSF,
    _COMMENTS + r"(?i:@(?:relation|attribute)\s)": ARFF,
    r"\A(?:;.*\n|[ \t]*\n)*>.*\n(?:[ \t]*[A-Za-z*.-]+[ \t]*(?:\n+|\Z))+(?:>|\Z)": FASTA,
    r"\A@.*\n[A-Za-z.]+\n\+.*\n": "a FASTQ file",
    r"\ALOCUS {2,}\S+ +\d+ (?:bp|aa)": "a GenBank file",
    r"\A##fileformat=VCF": "a VCF file",
    r"\A%%MatrixMarket": "a Matrix Market file",
    r"\A(?:[-+\d.,]+(?: +(?:qid|\d+):[-+\d.eE]+)+ *\n){2}": "a LIBSVM file",
    r"\A(?:__label__.*\n){2}": "a fastText file of labelled texts",
    r"\A\s*<\?xml\s": "an XML file",
    r"\A(?:-DOCSTART-|(?:#.*\n)*1\t(?:[^\t\n]*\t){8}[^\t\n]*\n2\t.*\n(?:\d.*\n)*\n(?:#|1\t))": TAGGED_WORDS,
}
_TEXT_BY_SUFFIX = {
    **dict.fromkeys(FASTA_SUFFIXES, FASTA),
    **dict.fromkeys((".conll", ".conllu", ".iob", ".iob2"), TAGGED_WORDS),
    ".arff": ARFF,
    ".tsf": TSF,
}
_SPAN_TAG = re.compile(r"O|([BIESLU])(?:[-_]\S+)?")
_MOSTLY = 0.9
_FEWEST_SENTENCES, _LONGEST_SENTENCE, _LONGEST_WORD = 3, 100, 12  # the last two on average


def unpacked_name(name: str) -> str:
    return re.sub(r"(?i)(?<=.)\.(gz|zstd?)$", "", name)


def suffix_of(path: Path) -> str:
    return Path(unpacked_name(path.name.lower())).suffix


def _binary_format(path: Path, head: bytes) -> str | None:
    """By its content first: some programs save plain CSV under a workbook's name."""
    named = next((name for magic, name in _BY_MAGIC.items() if head.startswith(magic)), None)
    if head[257:262] == b"ustar" and b"\0" in head[:257]:
        return "a tar archive"
    is_container = head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    by_suffix = _BINARY_BY_SUFFIX.get(suffix_of(path)) if b"\0" in head else None
    return (WORKBOOK if is_container else named) if by_suffix == WORKBOOK else named or by_suffix


def _text_format(path: Path, head: bytes) -> str | None:
    # Every mark is in ASCII, so the encoding does not matter. Other characters stay, since a word may have no more.
    text = head.replace(b"\0", b"").decode("ascii", "replace").lstrip("\ufffd")
    start = re.sub("\r\n?", "\n", text)
    named = next((name for pattern, name in _BY_CONTENT.items() if re.match(pattern, start)), None)
    return named or (TAGGED_WORDS if _holds_tagged_words(start) else _TEXT_BY_SUFFIX.get(suffix_of(path)))


def known_format(path: Path) -> str | None:
    if not path.is_file():
        return None
    with wrap_read_errors(path), open_bytes(path) as file:
        head = file.read(_HEAD)
    return _binary_format(path, head) or _text_format(path, head)


def refuse_known_format(path: Path, fix: str, allowed: Collection[str] = ()) -> None:
    if (name := known_format(path)) and name not in allowed:
        fix = "Unpack it, and name the file or the folder." if name.endswith(" archive") else fix
        raise InputError(f"{path} is {name}, which seqarena does not read here. {fix}")


def _holds_tagged_words(start: str) -> bool:
    """CoNLL's layout: a word and its tags on each line, and a blank line after each sentence. `start` may be cut."""
    lines = [line.split() for line in start.strip().split("\n")[:-1] if not line.startswith("# ")]
    rows = [line for line in lines if line]
    sentences = sum(bool(before and not line) for before, line in pairwise(lines))
    if not sentences or len(rows) < 2 * sentences:
        return False  # a table, or one with a blank line after each row
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if width < 2 or count < _MOSTLY * len(rows):
        return False
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    words = next((column for column in columns[:2] if _are_words(column)), None)
    if words is None:
        return False
    tags = columns[columns.index(words) + 1 :]
    if any(map(_are_spans, tags)):
        return True
    is_in_sentences = sentences >= _FEWEST_SENTENCES and len(rows) <= _LONGEST_SENTENCE * (sentences + 1)
    # Tags stand apart by a tab or by their capitals. A verse may be indented by tabs, or be all in capitals.
    has_tabs = sum("\t" in line.strip() for line in start.split("\n")) >= _MOSTLY * len(rows)
    unlike_words = (column for column in tags if has_tabs or "".join(column).isupper() > "".join(words).isupper())
    return is_in_sentences and any(_are_tags(column, words) for column in unlike_words)


def _is_word(cell: str) -> bool:
    return not any(map(str.isdigit, cell))


def _are_words(column: tuple[str, ...]) -> bool:
    return 2 * sum(map(_is_word, column)) > len(column) and sum(map(len, column)) <= _LONGEST_WORD * len(column)


def _are_spans(column: tuple[str, ...]) -> bool:
    """As in O, B-PER and I-PER."""
    matches = [match for cell in column if (match := _SPAN_TAG.fullmatch(cell))]
    return len(matches) >= _MOSTLY * len(column) and any(match[1] and len(match[0]) > 1 for match in matches)


def _are_tags(column: tuple[str, ...], words: tuple[str, ...]) -> bool:
    """Such as parts of speech: a few names that are no words of the text, as the ends of a poem's lines would be."""
    names = set(column)
    is_few = 1 < len(names) <= min(len(set(words)), len(column) / 3)
    return is_few and 2 * len(names.intersection(words)) < len(names) and _are_words(column)
