"""Keeps copies and overlapping windows on one side of a split, and unscored where they lie on both."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Int64, Shaped
from numpy import ndarray

from seqarena.core.registry import SPLITS
from seqarena.own_data.config import ShareConfig
from seqarena.own_data.splits import splitting
from seqarena.own_data.splits.overlaps import OverlappingWindows, find_windows
from seqarena.own_data.splits.splitting import LEFT_OUT, TEST, TRAIN, VALID, Ordering, Parts, Splits
from seqarena.utils.errors import InputError

_KEEP = "or take all examples as different, with --set task.copies=keep, which flatters the score"
_LONG_CHAIN = 0.1  # of the examples: too many to put into one split
_ENOUGH = 20  # examples


@dataclass(frozen=True)
class RelatedExamples:
    originals: Int64[ndarray, " example"]
    """For each example, the first that has the same input."""
    windows: OverlappingWindows | None = None

    @classmethod
    def of(cls, hashes: Shaped[ndarray, " example"]) -> Self:
        _, first, places = np.unique(hashes, return_index=True, return_inverse=True)
        return cls(first[places])

    @classmethod
    def unrelated(cls, count: int) -> Self:
        return cls(np.arange(count))

    def with_windows(self, values: Shaped[ndarray, "step ..."], lengths: Int64[ndarray, " example"]) -> Self:
        distinct = self.originals == np.arange(len(lengths))
        found = find_windows(values if distinct.all() else values[np.repeat(distinct, lengths)], lengths[distinct])
        return replace(self, windows=found and found.take((np.cumsum(distinct) - 1)[self.originals]))

    def arrange(self, by_chance: Callable[[Int64[ndarray, " family"]], Ordering]) -> Ordering:
        """An ordering in which kin lie side by side. `by_chance` orders one example of each family."""
        families = self.originals if self.windows is None else self.windows.chains
        _, first, places, sizes = np.unique(families, return_index=True, return_inverse=True, return_counts=True)
        ordering = by_chance(first)
        if len(first) == len(places):
            return ordering
        if self.windows is None:
            how = f"{ordering.how}, with copies together"
            originals = self.originals if ordering.kind == "examples" else None
            return Ordering(ordering.keys[places], how, "different examples", ordering.kind, originals)
        keys = (np.argsort(np.argsort(ordering.keys, kind="stable")) / len(first))[places]
        for chain in np.flatnonzero(sizes > _LONG_CHAIN * len(places)):
            starts = self.windows.starts[places == chain]
            keys[places == chain] = (starts - starts.min()) / (np.ptp(starts) + 1)
        return Ordering(keys, "along the series that the examples are overlapping windows of", "different examples")

    def at_random(self, labels: Int64[ndarray, " example"] | None) -> Ordering:
        return self.arrange(lambda first: splitting.at_random(len(first), None if labels is None else labels[first]))

    def assign_splits(self, ordering: Ordering, shares: ShareConfig, given: Parts | None, name: str) -> Splits:
        splits = splitting.assign_splits(ordering, shares, given, name)
        if self.windows is not None and "valid_share" not in splits.shares_unused:
            splits = replace(splits, parts=_with_gaps(splits.parts, self.windows, ordering, given is None, name))
        copies = self.copies(splits.parts)
        require_new_examples(splits.parts, copies, name)
        return splits.leaving_out(copies)

    def copies(self, parts: Parts) -> Bool[ndarray, " example"]:
        """The held-out examples that have kin in an earlier split."""
        found, windows = np.zeros(len(parts), bool), self.windows
        for part in (VALID, TEST):
            earlier = (parts >= TRAIN) & (parts < part)
            seen = windows.overlapping(earlier) if windows else np.isin(self.originals, self.originals[earlier])
            found |= seen & (parts == part)
        return found


def require_new_examples(parts: Parts, copies: Bool[ndarray, " example"], name: str) -> None:
    for part in (VALID, TEST):
        if copies[parts == part].all():
            raise InputError(
                f"In {name}, every example of the {SPLITS[part]} split repeats or overlaps one of "
                f"{' or '.join(SPLITS[:part])}. Give examples that are new, {_KEEP}."
            )


def unscored_where_possible(
    splits: Splits, copies: Bool[ndarray, " example"], strict: bool, name: str, keep: str = _KEEP
) -> Splits:
    """For data that may repeat by nature, as a cycle or strings of few bits do. A split of nothing else stays whole."""
    for part in (VALID, TEST):
        inside = splits.parts == part
        if (new := (inside & ~copies).sum()) < min(_ENOUGH, inside.sum() / 2):
            if new and strict:
                raise InputError(
                    f"In {name}, all but {new} of the {inside.sum():,} examples of the {SPLITS[part]} split repeat "
                    f"those of {' or '.join(SPLITS[:part])}, which leaves too few to score. Give examples that are "
                    f"new, {keep}."
                )
            copies = copies & ~inside
    return splits.leaving_out(copies)


def _with_gaps(parts: Parts, windows: OverlappingWindows, ordering: Ordering, made_test: bool, name: str) -> Parts:
    """Leaves out the windows that reach into a later split. Training pays for it, since it has the most."""
    parts, validated = parts.copy(), int((parts == VALID).sum())
    if made_test and (reaching := windows.overlapping(parts == TEST) & (parts != TEST)).any():
        rest = ~reaching & (parts != TEST)
        parts[reaching] = LEFT_OUT
        if rest.sum() > validated:
            parts[rest] = splitting.cut(ordering, rest, [validated / rest.sum()], name)
    before = (parts == TRAIN).sum()
    parts[windows.overlapping(parts == VALID) & (parts == TRAIN)] = LEFT_OUT
    if not (parts == VALID).any() or (parts == TRAIN).sum() < max(1, min(validated, before)):
        raise InputError(
            f"The examples of {name} are overlapping windows, and too few to fill three splits that share no step. "
            f"Give the series itself with one row a step, {_KEEP}."
        )
    return parts
