"""What a split really was, so that generated or partial data never passes for the official set."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Origin = Literal["official", "generated", "subset", "modified", "own"]


class Provenance(BaseModel):
    model_config = ConfigDict(frozen=True)

    origin: Origin
    """`subset` falls short of the official count; `modified` exceeds it, or has other content; `own` is a user's."""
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
