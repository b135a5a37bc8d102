"""Finds what occurs twice: examples in two splits, and names in two spellings."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from jaxtyping import Shaped
from numpy import ndarray

from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS

COPIES_LEFT_OUT = {"copies": "left out"}
"""Joins the protocol, so that such a score never shares a table with one that includes them."""


def marked(provenance: Provenance, copies: int) -> Provenance:
    """The fingerprint stays that of the whole split, by which stored runs know their data."""
    note = f"copies of what an earlier split holds are not scored ({copies:,})"
    return provenance.model_copy(update={"note": note}) if copies else provenance


def left_out(copies: int, total: int, split: str, what: str) -> list[str]:
    if not copies:
        return []
    earlier = " or ".join(SPLITS[: SPLITS.index(split)])
    return [
        f"{copies:,} of the {total:,} {split} {what} ({copies / total:.1%}) are duplicates of some in {earlier}, or "
        "overlap them, and are left out of the score"
    ]


class Hashed(ABC):
    hashed: ClassVar[str]
    """What is compared, in the plural."""

    @abstractmethod
    def hashes(self, split: str) -> Shaped[ndarray, " item"]: ...

    def duplicates(self, split: str, trained_on: "Hashed | None" = None) -> list[str]:
        """A warning, if an earlier split has some of this one: of the same data, or of the data `trained_on`."""
        earlier = SPLITS[: SPLITS.index(split)] if trained_on is None else SPLITS[:2]
        if not earlier:
            return []
        own = self.hashes(split)
        repeated = int(np.isin(own, np.concatenate([(trained_on or self).hashes(name) for name in earlier])).sum())
        if not repeated:
            return []
        where = "the data that the weights come from" if trained_on else " or ".join(earlier)
        return [
            f"{repeated:,} of the {len(own):,} {split} {self.hashed} ({repeated / len(own):.1%}) are duplicates of "
            f"some in {where}, which flatters the score"
        ]
