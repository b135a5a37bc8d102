"""FASTA files of DNA, RNA or proteins."""

import re
from pathlib import Path

from seqarena.own_data.tables.in_memory import ReadTable
from seqarena.own_data.tables.table import Declared, Table, whole_text
from seqarena.utils.errors import InputError

_STRAY = re.compile(r"[^A-Z*.-]")


def open_fasta(path: Path) -> Table:
    """In capitals, since small letters only mark repeats."""
    found: list[tuple[int, str, list[str]]] = []
    for number, line in enumerate(whole_text(path).split("\n"), 1):
        if (line := line.strip()).startswith(">"):
            found.append((number, line[1:], []))
        elif line and not line.startswith(";"):
            if not found or _STRAY.search(symbols := "".join(line.upper().split())):
                fix = "In a FASTA file, each sequence is letters under a line that starts with >."
                raise InputError(f"{path}, line {number:,}: it is not part of a sequence. {fix}")
            found[-1][2].append(symbols)
    if empty := next((number for number, _, lines in found if not lines), 0 if found else 1):
        raise InputError(f"{path}, line {empty:,}: no sequence follows. Add it, or delete the line.")
    names, _, descriptions = map(
        list, zip(*(" ".join(line.split()).partition(" ") for _, line, _ in found), strict=True)
    )
    cells = {"id": names, "description": descriptions, "sequence": ["".join(lines) for _, _, lines in found]}
    return ReadTable(path, cells, Declared(), [number for number, _, _ in found])
