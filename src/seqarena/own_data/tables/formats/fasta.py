"""FASTA files of DNA, RNA or proteins."""

import re
from collections.abc import Iterator
from pathlib import Path

from seqarena.datasets.io.reading import DataError
from seqarena.datasets.io.text_file import TextFile
from seqarena.own_data.tables.in_memory import ReadTable
from seqarena.own_data.tables.table import MAX_CHARACTERS, Declared, Table
from seqarena.utils.errors import InputError

_STRAY = re.compile(r"[^A-Z*.-]")


def fasta_lines(path: Path) -> Iterator[tuple[int, str | None, str]]:
    """Each line's number, and its header or its symbols. Those are in capitals: small letters only mark repeats."""
    waiting, is_first = 1, True  # the line that no symbols have followed yet
    with TextFile(path).open() as file:
        for number, line in enumerate(map(str.strip, file), 1):
            if line.startswith(">"):
                if waiting and not is_first:
                    break
                waiting, is_first = number, False
                yield number, line[1:], ""
            elif line and not line.startswith(";"):
                if is_first or _STRAY.search(symbols := "".join(line.upper().split())):
                    fix = "In a FASTA file, each sequence is letters under a line that starts with >."
                    raise InputError(f"{path}, line {number:,}: it is not part of a sequence. {fix}")
                waiting = 0
                yield number, None, symbols
    if waiting:
        raise InputError(f"{path}, line {waiting:,}: no sequence follows. Add it, or delete the line.")


def open_fasta(path: Path) -> Table:
    found: list[tuple[int, str, list[str]]] = []
    size = 0
    for number, header, symbols in fasta_lines(path):
        if header is not None:
            found.append((number, header, []))
        found[-1][2].append(symbols)
        if (size := size + len(symbols)) > MAX_CHARACTERS:
            raise DataError(path, f"it has more than {MAX_CHARACTERS:,} symbols to classify", "Give a part of it.")
    names, _, descriptions = map(
        list, zip(*(" ".join(line.split()).partition(" ") for _, line, _ in found), strict=True)
    )
    cells = {"id": names, "description": descriptions, "sequence": ["".join(lines) for _, _, lines in found]}
    return ReadTable(path, cells, Declared(), [number for number, _, _ in found])
