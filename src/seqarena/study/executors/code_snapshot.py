"""Copies a user's code to where workers can read it, for those that lack it or find it edited since."""

import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from seqarena.plugins.loading import hybrid_parts
from seqarena.plugins.source_hash import is_installed, local_sources
from seqarena.utils.hashing import fingerprint

_PLUGIN = re.compile(r"(?P<location>.+\.py|[\w.]+):[\w.]+(?:@.+)?")
_MOST_BYTES = 2**24


def snapshot_code(reference: str | None, folder: Path, used: Sequence[Path] = ()) -> tuple[str | None, list[Path]]:
    """The reference to the copies, and the folders that they are imported from; None if no file is the user's.

    The files that it was seen to use keep their places relative to it.
    """
    parts = hybrid_parts(reference or "")
    copies = [_ship(part, folder, used) for part in parts]
    homes = [home for _, home in copies if home]
    return "+".join(moved or part for part, (moved, _) in zip(parts, copies, strict=True)) if homes else None, homes


def _ship(reference: str, folder: Path, used: Sequence[Path]) -> tuple[str | None, Path | None]:
    match = _PLUGIN.fullmatch(reference)
    if match is None:
        return None, None
    location = match["location"]
    if location.endswith(".py"):
        path, depth = Path(location), 0
    else:
        path = Path(getattr(sys.modules.get(location), "__file__", None) or "")
        depth = location.count(".") + (path.name == "__init__.py")
    if not path.is_file() or (is_installed(str(path)) and not location.endswith(".py")):
        return None, None
    tree, home = folder / fingerprint(str(path)), path.parents[depth].resolve()
    copies = tree / home.relative_to(home.anchor)
    if not copies.exists():
        sources = local_sources(path, path.parents[depth])
        places = [(source, copies / source.relative_to(root)) for source, root in sources.items()]
        small = (file for file in used if file.is_file() and file.stat().st_size <= _MOST_BYTES)
        for source, copy in [*places, *((file, tree / file.relative_to(file.anchor)) for file in small)]:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
    moved = str(copies / path.name) if location.endswith(".py") else location
    return match.string.replace(location, moved, 1), copies
