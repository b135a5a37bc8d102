"""Copies a user's code to where workers can read it, for those that lack it or find it edited since."""

import re
import shutil
import sys
from pathlib import Path

from seqarena.core.hashing import fingerprint
from seqarena.core.plugins import hybrid_parts
from seqarena.core.source_identity import is_installed, local_sources

_PLUGIN = re.compile(r"(?P<location>.+\.py|[\w.]+):[\w.]+(?:@.+)?")


def ship(reference: str | None, folder: Path) -> tuple[str | None, list[Path]]:
    """The reference to the copies, and the folders that they are imported from; None if no file is the user's."""
    parts = hybrid_parts(reference or "")
    copies = [_ship(part, folder) for part in parts]
    homes = [home for _, home in copies if home]
    return "+".join(moved or part for part, (moved, _) in zip(parts, copies, strict=True)) if homes else None, homes


def _ship(reference: str, folder: Path) -> tuple[str | None, Path | None]:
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
    copies = folder / fingerprint(str(path))
    if not copies.exists():
        for source, root in local_sources(path, path.parents[depth]).items():
            (copies / source.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copies / source.relative_to(root))
    moved = str(copies / path.name) if location.endswith(".py") else location
    return match.string.replace(location, moved, 1), copies
