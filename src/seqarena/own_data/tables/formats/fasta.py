"""FASTA files of DNA, RNA or proteins."""

import re
from pathlib import Path
from typing import NamedTuple

from seqarena.datasets.io.text_file import TextFile
from seqarena.utils.errors import InputError

MAX_CHARACTERS = 500_000_000
_STRAY = re.compile(r"[^A-Z*.-]")


class Record(NamedTuple):
    line: int
    name: str
    description: str
    sequence: str


def read_fasta(path: Path) -> list[Record]:
    """In capitals, since small letters only mark repeats."""
    found: list[tuple[int, str, list[str]]] = []
    for number, line in enumerate(TextFile(path).whole(MAX_CHARACTERS, "Give a part of it.").split("\n"), 1):
        if (line := line.strip()).startswith(">"):
            found.append((number, line[1:], []))
        elif line and not line.startswith(";"):
            if not found or _STRAY.search(symbols := "".join(line.upper().split())):
                fix = "In a FASTA file, each sequence is letters under a line that starts with >."
                raise InputError(f"{path}, line {number:,}: it is not part of a sequence. {fix}")
            found[-1][2].append(symbols)
    if empty := next((number for number, _, lines in found if not lines), 0 if found else 1):
        raise InputError(f"{path}, line {empty:,}: no sequence follows. Add it, or delete the line.")
    headers = (" ".join(header.split()).partition(" ") for _, header, _ in found)
    return [
        Record(number, name, description, "".join(lines))
        for (number, _, lines), (name, _, description) in zip(found, headers, strict=True)
    ]
