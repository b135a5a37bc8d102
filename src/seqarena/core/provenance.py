"""What a split really was, so that generated or partial data never passes for the official set."""

import hashlib
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Origin = Literal["official", "generated", "subset", "modified"]


class Provenance(BaseModel):
    model_config = ConfigDict(frozen=True)

    origin: Origin
    """`official` has the official counts, `subset` falls short of them, and `modified` exceeds them."""
    fingerprint: str
    """A hash of the content, whatever the file's name, place or packing."""
    note: str = ""
    """For a subset or modified data: what was found, beside what was expected."""

    @classmethod
    def counted(cls, fingerprint: str, found: int, official: int, unit: str) -> "Provenance":
        if found == official:
            return cls(origin="official", fingerprint=fingerprint)
        origin: Origin = "subset" if found < official else "modified"
        return cls(origin=origin, fingerprint=fingerprint, note=f"{found:,} {unit}; officially {official:,}")


def fingerprint(*parts: str | bytes | NDArray[np.generic]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype.str}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            content = part.encode() if isinstance(part, str) else part
            digest.update(f"{len(content)}:".encode() + content)
    return digest.hexdigest()[:16]
