"""A user's text file as blocks of whole lines."""

import codecs
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from seqarena.datasets.io.reading import BLOCK_BYTES, DataError, open_bytes
from seqarena.utils.console import note
from seqarena.utils.errors import describe

MAX_LINE = 16_000_000  # characters
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise DataError(path, "it is not text in a known encoding", "Save it as UTF-8.") from error
    except (EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(path, "it is cut off or damaged", "Write it again.") from error
    except OSError as error:
        raise DataError(path, error.strerror or describe(error), "Check its path and permissions.") from error


class TextFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with wrap_read_errors(path):
            self.encoding = self._encoding()

    def _encoding(self) -> str:
        with open_bytes(self.path) as file:
            head = file.read(4096)
            if marked := next((name for mark, name in _MARKS.items() if head.startswith(mark)), None):
                return marked
            if head.count(0) > 2 + len(head) // 20:
                even, odd = head[::2].count(0), head[1::2].count(0)
                if min(even, odd) * 10 < max(even, odd):
                    return "utf-16-le" if odd > even else "utf-16-be"
                raise DataError(self.path, "it is not text", "Save it as CSV, JSON Lines, NumPy or Parquet.")
            file.seek(0)
            try:
                for _ in codecs.iterdecode(iter(partial(file.read, BLOCK_BYTES), b""), "utf-8"):
                    pass
            except UnicodeDecodeError:
                note(f"{self.path.name} is not UTF-8, so it is read as Windows-1252.")
                return "cp1252"
        return "utf-8-sig"

    def start(self, characters: int) -> str:
        with wrap_read_errors(self.path), io.TextIOWrapper(open_bytes(self.path), self.encoding) as file:
            return "".join(_at_most(file, characters))

    def whole(self, limit: int, fix: str) -> str:
        text = self.start(limit + 1)
        if len(text) > limit:
            raise DataError(self.path, f"it has more than {limit:,} characters, which is the limit", fix)
        return text

    def blocks(self) -> Iterator[tuple[int, str]]:
        """The number of each block's first line, and its text, which ends in a line end."""
        line = 1
        with wrap_read_errors(self.path), io.TextIOWrapper(open_bytes(self.path), self.encoding) as file:
            while block := file.read(BLOCK_BYTES):
                last = block.rfind("\n") + 1
                block += file.readline(MAX_LINE + 1)
                if len(block) - last > MAX_LINE + 1:
                    number = line + block.count("\n", 0, last)
                    cause = f"line {number:,} has more than {MAX_LINE:,} characters, which is the limit"
                    raise DataError(self.path, cause, "Write one row a line, or save long rows as NumPy arrays.")
                yield line, block if block.endswith("\n") else f"{block}\n"
                line += block.count("\n")


def _at_most(file: io.TextIOBase, characters: int) -> Iterator[str]:
    """In pieces, since one read would first reserve room for all that was asked."""
    while characters and (piece := file.read(min(characters, BLOCK_BYTES))):
        characters -= len(piece)
        yield piece
