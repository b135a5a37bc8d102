"""Copies a user's code to where workers can read it, for those that lack it or find it edited since."""

import re
import shutil
import sys
from pathlib import Path

from seqarena.core.hashing import fingerprint
from seqarena.core.source_identity import is_installed, local_sources

_PLUGIN = re.compile(r"(?:[\w-]+\+)?(?P<location>.+\.py|[\w.]+):[\w.]+(?:@.+)?")


def ship(reference: str | None, folder: Path) -> tuple[str | None, Path | None]:
    """The reference to the copy, and the folder that it is imported from; None for what is no file of the user's."""
    match = _PLUGIN.fullmatch(reference or "")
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
