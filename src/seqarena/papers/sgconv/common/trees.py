"""Many small files, read alike from a folder and from the archive that it was unpacked from."""

import re
from collections.abc import Iterator
from pathlib import Path

from seqarena.datasets.io.archives import ARCHIVE_SUFFIXES, blocks, members
from seqarena.datasets.io.reading import reading


def matching_files(source: Path, pattern: str) -> Iterator[tuple[re.Match[str], str, bytes]]:
    """Each file whose path ends in `pattern`: the match, what to call the file in a message, and its content.

    `source` is a folder, an archive, or such a file itself.
    """
    # No hidden files: macOS leaves a ._NAME beside each file that it copies or packs.
    ending = re.compile(rf"(?:^|/)(?!.*/\.[^/]*$){pattern}$")
    if source.is_dir() or source.suffix not in ARCHIVE_SUFFIXES:
        for path in _walk(source) if source.is_dir() else [source]:
            if match := ending.search(path.as_posix()):
                with reading(path):
                    content = path.read_bytes()
                yield match, str(path), content
        return
    for name, file in members(source):
        if match := ending.search(name):
            yield match, f"{name} in {source}", b"".join(blocks(source, file))


def _walk(folder: Path) -> Iterator[Path]:
    """Unlike rglob, it follows links to folders and does not pass over a folder that it may not read."""
    with reading(folder):
        entries = sorted(folder.iterdir())
    for entry in entries:
        if not entry.is_dir():
            yield entry
        elif not (entry.is_symlink() and folder.resolve().is_relative_to(entry.resolve())):
            yield from _walk(entry)
