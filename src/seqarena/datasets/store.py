"""Where data sets lie: the user's folder, which is only read, and seqarena's cache."""

import os
import sys
from pathlib import Path

from seqarena.core.errors import InputError


class DataStore:
    """The two folders. Constructing one touches neither."""

    def __init__(self, data_dir: str | os.PathLike[str] | None = None) -> None:
        named = os.environ.get("SEQARENA_DATA") if data_dir is None else data_dir
        self.data_dir = Path(named).expanduser() if named else None
        self.cache = Path(os.environ.get("SEQARENA_CACHE") or _user_cache() / "seqarena").expanduser()

    def find(self, folder: str, names: list[str]) -> Path:
        if self.data_dir is not None:
            if not self.data_dir.is_dir():
                raise InputError(f"The data folder {self.data_dir} does not exist. Check --data-dir or SEQARENA_DATA.")
            for place in (self.data_dir / folder, self.data_dir):
                for name in names:
                    if (place / name).is_file():
                        return place / name
        raise InputError(f"{names[0]} was not found. Put it in DIR/{folder}/ and pass --data-dir DIR.")


def _user_cache() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or "~/AppData/Local")
    if sys.platform == "darwin":
        return Path("~/Library/Caches")
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
