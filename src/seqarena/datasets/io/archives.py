"""Taking named files out of zip and tar archives."""

import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from seqarena.datasets.io.reading import BLOCK_BYTES, open_bytes, reading
from seqarena.datasets.prepared import prepare
from seqarena.utils.console import progress
from seqarena.utils.hashing import fingerprint

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".gz")


def members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Each ordinary file's name and content, in the archive's order. Links and devices are passed over."""
    with reading(archive):
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as packed:
                for entry in packed.infolist():
                    if not entry.is_dir():
                        try:
                            file = packed.open(entry)
                        except RuntimeError as error:  # a password, or a compression method that Python lacks
                            raise ValueError(str(error)) from error
                        with file:
                            yield entry.filename.replace("\\", "/"), file
            return
        with open_bytes(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    yield member.name, content
            while stream.read(BLOCK_BYTES):  # gzip's own checksum is at the very end
                pass


def blocks(archive: Path, content: IO[bytes]) -> Iterator[bytes]:
    with reading(archive):
        while block := content.read(BLOCK_BYTES):
            yield block


def unpack(
    cache: Path, data_set: str, archive: Path, names: Sequence[str], innermost: bool = False
) -> tuple[Path, ...] | None:
    """The members whose paths end in `names`, as files in the cache; None if the archive lacks one.

    Of several such members the first is taken, or else the `innermost`.
    The files are named after `names`, never after a member, so an archive has no say in where anything is written.
    """
    targets = {name: PurePosixPath(name).name for name in names}

    def build(folder: Path) -> None:
        depths: dict[str, int] = {}
        with progress(f"Unpacking {archive.name}", None) as bar:
            for member, content in members(archive):
                bar.advance()
                name, depth = next((name for name in names if f"/{member}".endswith(f"/{name}")), ""), member.count("/")
                if name and (name not in depths or (innermost and depth > depths[name])):
                    depths[name] = depth
                    with (folder / targets[name]).open("wb") as file:
                        file.writelines(blocks(archive, content))

    folder = prepare(
        cache, f"{data_set}/{'inner' if innermost else 'unpacked'}-{fingerprint(*names)}", [archive], build
    )
    paths = tuple(folder / target for target in targets.values())
    return paths if all(path.is_file() for path in paths) else None
